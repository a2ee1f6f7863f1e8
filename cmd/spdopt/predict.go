package main

import (
	"cmp"
	"errors"
	"fmt"

	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/cmd/internal/cli"
	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/memory"
	"github.com/spdopt/spdopt/train/estimate"
)

type predictCmd struct {
	Model       string           `arg:"" help:"A model saved by classify, kmeans, tangent, metric or gmm."`
	Data        string           `arg:"" help:"Matrices, epochs or a table, like those that the model was fitted to."`
	Out         string           `output:"array" placeholder:"FILE" help:"Save the result as .npy or .csv, and do not print it."`
	Chances     probabilityFlags `embed:""`
	Labels      string           `placeholder:"FILE" help:"The true labels, to report the accuracy."`
	LabelColumn string           `placeholder:"NAME" help:"The table's column of labels, which is not a feature. Default: label."`
	Recordings  string           `placeholder:"FILE" help:"For a model that recentres: the recording of each matrix. Default: they are one."`
	Calibration string           `placeholder:"FILE" help:"For a model that recentres: other matrices of the same recording, whose mean is used."`
	Follow      bool             `help:"For a model that recentres: use the mean of the samples so far, as if they came one at a time."`
	Transform   bool             `help:"For a metric: give the transformed rows, not labels."`
	Inverse     bool             `help:"For a tangent space: the data are features, and the result is their matrices."`

	Layout cli.TableFlags `embed:""`
}

func (predictCmd) Help() string {
	return `A classifier or a metric gives labels as they came, k-means gives clusters, a tangent space gives features,
and a mixture gives components and log-densities. A table's columns are matched by name.

Examples:

	spdopt predict mdm.safetensors new.npy --out labels.csv
	spdopt predict metric.safetensors new.csv --transform --out rows.npy
	spdopt predict tangent.safetensors features.npy --inverse --out matrices.npy`
}

func (c predictCmd) Run(env *cli.Env) error {
	if err := cmp.Or(c.Chances.check(), env.HoldSaved(c.Model)); err != nil {
		return err
	}
	model, err := estimate.Load(c.Model)
	if err != nil {
		return err
	}
	if c.Inverse {
		return c.invert(env, model)
	}

	m := model.(estimate.Predictor)
	in, err := c.read(env, m.Takes())
	if err != nil {
		return err
	}
	if err := env.Hold(printingBytes(env, m, in)); err != nil {
		return err
	}
	if t, ok := m.(*estimate.Tangent); ok {
		return c.mapToTangent(env, t, in)
	}

	out, err := m.Apply(env.Context, in)
	if err != nil {
		return c.about(err)
	}
	env.Tell(c.Data, out.Advice...)
	return c.report(env, out, in.Truth)
}

func (c predictCmd) about(err error) error {
	if errors.Is(err, estimate.ErrCalibration) {
		return cli.About(c.Calibration, err)
	}
	return cli.About(c.Data, err)
}

func (c predictCmd) mapToTangent(env *cli.Env, t *estimate.Tangent, in estimate.Input) error {
	if err := c.checkFeatures(); err != nil {
		return err
	}
	out, err := saveFeatures(env, t, in, c.Out, c.about)
	if err != nil {
		return err
	}
	env.Tell(c.Data, out.Advice...)
	return reportFeatures(env, in.Matrices.Forms().N, t.Width())
}

// refuse is an error for the first of the flags that was given, since it would have no effect on this model.
func (c predictCmd) refuse(flags ...string) error {
	given := map[string]bool{
		"labels": c.Labels != "", "label-column": c.LabelColumn != "",
		"recordings": c.Recordings != "", "calibration": c.Calibration != "",
		"follow": c.Follow, "transform": c.Transform, "probabilities": c.Chances.Probabilities != "",
	}
	for _, flag := range flags {
		if given[flag] {
			return fault.Inputf("--%s does not apply to this use of %s; remove it", flag, c.Model)
		}
	}
	return nil
}

// read returns the samples, with what is asked of them.
func (c predictCmd) read(env *cli.Env, kind estimate.Data) (in estimate.Input, err error) {
	if kind == estimate.DataRows {
		in, err = c.readRows(env)
	} else {
		in, err = c.readMatrices(env, kind == estimate.DataEpochs)
	}
	in.Transform, in.Follow = c.Transform, c.Follow
	in.Probabilities = c.Chances.Probabilities != ""
	return in, err
}

func (c predictCmd) readRows(env *cli.Env) (in estimate.Input, err error) {
	if err := c.refuse("recordings", "calibration", "follow"); err != nil {
		return in, err
	}
	in.Table, err = readLabelledTable(env, c.Data, c.LabelColumn, c.Labels)
	if len(in.Table.Labels.Class) > 0 {
		in.Truth = in.Table.Labels.Strings()
	}
	return in, err
}

func (c predictCmd) readMatrices(env *cli.Env, epochs bool) (in estimate.Input, err error) {
	if err := c.refuse("label-column", "transform"); err != nil {
		return in, err
	}
	x, err := readSamples(env, c.Data, epochs)
	if err != nil {
		return in, err
	}
	in.Matrices = x

	if c.Calibration != "" {
		if in.Calibration, err = readSamples(env, c.Calibration, epochs); err != nil {
			return in, err
		}
	}
	if in.Recordings, err = readNames(env, c.Recordings, x.Len()); err != nil {
		return in, err
	}
	in.Truth, err = readNames(env, c.Labels, x.Len())
	return in, err
}

func (c predictCmd) invert(env *cli.Env, model estimate.Model) error {
	t, ok := model.(*estimate.Tangent)
	if !ok || c.Out == "" {
		return fault.Inputf("--inverse needs a model saved by tangent, and --out")
	}
	if err := c.refuse("labels", "label-column", "recordings", "follow", "transform", "probabilities"); err != nil {
		return err
	}
	t, err := c.calibrated(env, t)
	if err != nil {
		return err
	}
	features, err := c.readFeatures(env)
	if err != nil {
		return err
	}

	x, err := t.Inverse(env.Context, features)
	if err != nil {
		return cli.About(c.Data, err)
	}
	if err := saveStack(c.Out, x, false); err != nil {
		return err
	}
	text := fmt.Sprintf("matrices  %d, of size %d", x.Len(), x.Size())
	return env.Result(map[string]int{"matrices": x.Len(), "dim": x.Size()}, text)
}

func (c predictCmd) calibrated(env *cli.Env, t *estimate.Tangent) (*estimate.Tangent, error) {
	if c.Calibration == "" {
		return t, nil
	}
	earlier, err := env.ReadStack(c.Calibration)
	if err != nil {
		return nil, err
	}
	t, err = t.Calibrate(env.Context, earlier)
	return t, cli.About(c.Calibration, err)
}

// readFeatures takes a list for one row.
func (c predictCmd) readFeatures(env *cli.Env) (*mat.Dense, error) {
	a, _, err := env.Reader().Parts(c.Data)
	if err != nil {
		return nil, err
	}
	if len(a.Shape) != 1 && len(a.Shape) != 2 {
		return nil, fault.Inputf("%s: has shape %v, but features need a row for each matrix", c.Data, a.Shape)
	}
	width := a.Shape[len(a.Shape)-1]
	return mat.NewDense(len(a.Data)/width, width, a.Data), env.Hold(memory.Table(len(a.Data), 1))
}

// printingBytes is the memory of the results while they are printed.
func printingBytes(env *cli.Env, m estimate.Predictor, in estimate.Input) float64 {
	const asText, asJSON = 64, 160 // for each sample
	var n int
	if in.Table.Rows != nil {
		n, _ = in.Table.Rows.Dims()
	} else {
		n = in.Matrices.Forms().N
	}
	if !env.JSON {
		return asText * float64(n)
	}

	need := asJSON * float64(n)
	if classifier, ok := m.(*estimate.Classifier); ok && in.Truth != nil {
		need += confusionBytes(len(classifier.Classes()))
	}
	return need
}
