package main

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/spdopt/spdopt/cmd/internal/cli"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/spd"
	"github.com/spdopt/spdopt/train/estimate"
)

type predictCmd struct {
	Model         string `arg:"" help:"A model saved by classify, kmeans, tangent, metric or gmm."`
	Data          string `arg:"" help:"Matrices, epochs or a table, like those that the model was fitted to."`
	Out           string `output:"array" placeholder:"FILE" help:"Save the result as .npy or .csv, and do not print it."`
	Probabilities string `output:"array" placeholder:"FILE" help:"Save each label's probability, with a column for each class or component."`
	Labels        string `placeholder:"FILE" help:"The true labels, to report the accuracy."`
	LabelColumn   string `placeholder:"NAME" help:"The table's column of labels, which is not a feature. Default: label."`
	Recordings    string `placeholder:"FILE" help:"For a model that recentres: the recording of each matrix. Default: they are one."`
	Calibration   string `placeholder:"FILE" help:"For a model that recentres: other matrices of the same recording, whose mean is used."`
	Follow        bool   `help:"For a model that recentres: use the mean of the samples so far, as if they came one at a time."`
	Transform     bool   `help:"For a metric: give the transformed rows, not labels."`

	Layout cli.TableFlags `embed:""`
}

func (predictCmd) Help() string {
	return `A classifier or a metric gives labels as they came, k-means gives clusters, a tangent space gives features,
and a mixture gives components and log-densities. A table's columns are matched by name.

Examples:

	spdopt predict mdm.safetensors new.npy --out labels.csv
	spdopt predict metric.safetensors new.csv --transform --out rows.npy`
}

func (c predictCmd) Run(env *cli.Env) error {
	if err := env.HoldSaved(c.Model); err != nil {
		return err
	}
	model, err := estimate.Load(c.Model)
	if err != nil {
		return err
	}
	m, read := model.(estimate.Predictor), c.readMatrices
	if m.Takes() == estimate.DataRows {
		read = c.readRows
	}
	in, truth, err := read(env, m)
	if err != nil {
		return err
	}
	in.Transform, in.Probabilities = c.Transform, c.Probabilities != "" || truth != nil && len(classesOf(m)) == 2
	out, err := c.apply(env, m, in)
	if remedy, _ := errors.AsType[spd.Remedy](err); remedy.Setting == "shrinkage" {
		err = fmt.Errorf("%w when the model is fitted", err)
	}
	if err != nil {
		return err
	}
	for _, note := range out.Notes {
		env.Warnf("%s: %s", c.Data, note)
	}
	if r, ok := m.(interface{ Recentres() bool }); ok && r.Recentres() && c.Calibration == "" && truth != nil {
		warnOfImbalance(env, c.Data, truth, in.Recordings, out.Labels.Names) // the model does not know its classes' shares
	}
	return c.report(env, out, truth)
}

func classesOf(m estimate.Predictor) []string {
	if c, ok := m.(interface{ Classes() []string }); ok {
		return c.Classes()
	}
	return nil
}

func (c predictCmd) apply(env *cli.Env, m estimate.Predictor, in estimate.Input) (estimate.Output, error) {
	if !c.Follow {
		out, err := m.Apply(env.Context, in)
		if errors.Is(err, estimate.ErrCalibration) {
			return out, cli.About(c.Calibration, err)
		}
		return out, cli.About(c.Data, err)
	}
	follower, err := estimate.Follow(env.Context, m, in.Calibration)
	if err != nil {
		return estimate.Output{}, cli.About(cmp.Or(c.Calibration, c.Model), err)
	}
	out, err := follower.Next(env.Context, in.Matrices)
	return out, cli.About(c.Data, err)
}

// need adds the printing of the results to what a model needs for n samples.
func (c predictCmd) need(env *cli.Env, m estimate.Predictor) cli.Need {
	line := 64.0
	if env.JSON {
		line = 160
	}
	if c.Probabilities != "" || c.Follow {
		line += 8 * float64(len(classesOf(m)))
	}
	return func(n, _ int) float64 { return m.Memory(n) + line*float64(n) }
}

// refuse is an error for the first of the flags that was given, since it would have no effect on this model.
func (c predictCmd) refuse(flags ...string) error {
	given := map[string]bool{
		"labels": c.Labels != "", "label-column": c.LabelColumn != "", "recordings": c.Recordings != "", "calibration": c.Calibration != "",
		"follow": c.Follow, "transform": c.Transform, "probabilities": c.Probabilities != "",
	}
	for _, flag := range flags {
		if given[flag] {
			return spd.Inputf("--%s does not apply to this use of %s; remove it", flag, c.Model)
		}
	}
	return nil
}

func (c predictCmd) readRows(env *cli.Env, m estimate.Predictor) (in estimate.Input, truth []string, err error) {
	if err := c.refuse("recordings", "calibration", "follow"); err != nil {
		return in, nil, err
	}
	if in.Table, err = readLabelledTable(env, c.Data, c.LabelColumn, c.Labels, c.need(env, m)); len(in.Table.Labels.Class) > 0 {
		truth = in.Table.Labels.Strings()
	}
	return in, truth, err
}

func (c predictCmd) readMatrices(env *cli.Env, m estimate.Predictor) (in estimate.Input, truth []string, err error) {
	if c.Recordings != "" && (c.Calibration != "" || c.Follow) {
		return in, nil, spd.Inputf("--calibration and --follow are for one recording; give either those or --recordings")
	}
	if err := c.refuse("label-column", "transform"); err != nil {
		return in, nil, err
	}
	if in.Matrices, err = c.readStack(env, m, c.Data); err == nil && c.Calibration != "" {
		in.Calibration, err = c.readStack(env, m, c.Calibration)
	}
	if err == nil {
		in.Recordings, err = readNames(env, c.Recordings, in.Matrices.N)
	}
	if err == nil {
		truth, err = readNames(env, c.Labels, in.Matrices.N)
	}
	return in, truth, err
}

func (c predictCmd) readStack(env *cli.Env, m estimate.Predictor, path string) (batch.Matrices, error) {
	need := c.need(env, m)
	if m.Takes() == estimate.DataEpochs {
		return readEpochs(env, path, func(n, channels, samples int) float64 {
			return need(n, channels) + estimate.CovariancesMemory(n, channels, samples)
		})
	}
	x, err := geometryFlags{}.read(env, path, need)
	if err == nil {
		x, err = x.like(m.Takes() == estimate.DataHermitian, path)
	}
	return x.Matrices, err
}
