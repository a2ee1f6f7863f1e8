package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spdopt/spdopt/cmd/internal/cli"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/spd"
	"github.com/spdopt/spdopt/train/estimate"
)

type predictCmd struct {
	Model       string `arg:"" help:"A model saved by classify, kmeans, tangent, metric or gmm."`
	Data        string `arg:"" help:"Matrices or a table, like those that the model was fitted to."`
	Out         string `output:"array" placeholder:"FILE" help:"Save the result as .npy or .csv, and do not print it."`
	Labels      string `placeholder:"FILE" help:"The true labels, to report the accuracy."`
	LabelColumn string `placeholder:"NAME" help:"The table's column of labels, which is not a feature. Default: label."`
	Recordings  string `placeholder:"FILE" help:"For a model that recentres: the recording of each matrix. Default: they are one."`
	Calibration string `placeholder:"FILE" help:"For a model that recentres: other matrices of the same recording, whose mean is used."`
	Transform   bool   `help:"For a metric: give the transformed rows, not labels."`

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
	err = c.apply(env, model)
	if remedy, _ := errors.AsType[spd.Remedy](err); remedy.Setting == "shrinkage" {
		return fmt.Errorf("%w when the model is fitted", err)
	}
	return err
}

func (c predictCmd) apply(env *cli.Env, model estimate.Model) error {
	switch m := model.(type) {
	case *estimate.Classifier:
		return c.classifier(env, m)
	case *estimate.Tangent:
		return c.tangent(env, m)
	case *estimate.Mixture:
		return c.mixture(env, m)
	case *estimate.Mahalanobis:
		return c.metric(env, m)
	}
	return fmt.Errorf("%s: cannot apply a model of type %T", c.Model, model)
}

// need adds the printing of the results to what a model needs for n samples.
func (c predictCmd) need(env *cli.Env, model func(n int) float64) cli.Need {
	line := 64.0
	if env.JSON {
		line = 160
	}
	return func(n, _ int) float64 { return model(n) + line*float64(n) }
}

// takes refuses any flag but the named ones and --out, since it would have no effect on this model.
func (c predictCmd) takes(flags ...string) error {
	given := []bool{c.Labels != "", c.LabelColumn != "", c.Recordings != "", c.Calibration != "", c.Transform}
	for i, flag := range []string{"labels", "label-column", "recordings", "calibration", "transform"} {
		if given[i] && !slices.Contains(flags, flag) {
			return spd.Inputf("--%s does not apply to this use of %s; remove it", flag, c.Model)
		}
	}
	return nil
}

func (c predictCmd) needsOut() error {
	if c.Out == "" {
		return spd.Inputf("the result is a table of features; give --out to save it")
	}
	return nil
}

func (c predictCmd) classifier(env *cli.Env, m *estimate.Classifier) error {
	x, err := env.ReadMatrices(c.Data, c.need(env, m.Memory))
	if err = cmp.Or(c.takes("labels", "recordings", "calibration"), err); err != nil {
		return err
	}
	truth, errTruth := readNames(env, c.Labels, x.N)
	recordings, errRecordings := readNames(env, c.Recordings, x.N)
	if err := cmp.Or(errTruth, errRecordings); err != nil {
		return err
	}
	if m, err = calibrated(env, c, m); err != nil {
		return err
	}
	labels, err := m.PredictRecordings(env.Context, x, recordings)
	if err != nil {
		return cli.About(c.Data, err)
	}
	if m.Recentres() && truth != nil && !slices.ContainsFunc(truth, func(label string) bool { return !slices.Contains(m.Classes(), label) }) {
		warnOfImbalance(env, c.Data, labelled{x, truth, recordings}, m.Classes()) // the model does not know its classes' shares
	}
	return c.reportLabels(env, m.Classes(), labels, truth)
}

func (c predictCmd) tangent(env *cli.Env, m *estimate.Tangent) error {
	x, err := env.ReadMatrices(c.Data, c.need(env, m.Memory))
	if err = cmp.Or(c.takes("recordings", "calibration"), c.needsOut(), err); err != nil {
		return err
	}
	recordings, err := readNames(env, c.Recordings, x.N)
	if err != nil {
		return err
	}
	if m, err = calibrated(env, c, m); err != nil {
		return err
	}
	features, err := m.Transform(env.Context, x, recordings)
	if err != nil {
		return cli.About(c.Data, err)
	}
	return reportFeatures(env, c.Out, features)
}

// A recentring model can be given the mean of a recording beforehand.
type recentring[M any] interface {
	Memory(n int) float64
	Calibrate(ctx context.Context, x batch.Matrices) (M, error)
}

// calibrated applies --calibration, if it was given.
func calibrated[M recentring[M]](env *cli.Env, c predictCmd, m M) (M, error) {
	switch {
	case c.Calibration == "":
		return m, nil
	case c.Recordings != "":
		return m, spd.Inputf("a calibration is for one recording; give either --calibration or --recordings")
	}
	earlier, err := env.ReadMatrices(c.Calibration, c.need(env, m.Memory))
	if err != nil {
		return m, err
	}
	m, err = m.Calibrate(env.Context, earlier)
	return m, cli.About(c.Calibration, err)
}

func (c predictCmd) metric(env *cli.Env, m *estimate.Mahalanobis) error {
	classes := m.Info().Classes
	transform, err := c.Transform || classes == nil, c.takes("labels", "label-column")
	if transform {
		err = cmp.Or(c.takes("label-column", "transform"), c.needsOut())
	}
	if err != nil {
		return err
	}
	table, err := readLabelledTable(env, c.Data, c.LabelColumn, c.Labels, c.need(env, m.Memory))
	if err != nil {
		return err
	}
	if transform {
		rows, err := m.Transform(table)
		if err != nil {
			return cli.About(c.Data, err)
		}
		return reportFeatures(env, c.Out, rows)
	}
	labels, err := m.Predict(env.Context, table)
	if err != nil {
		return cli.About(c.Data, err)
	}
	return c.reportLabels(env, classes, labels, table.Labels.Strings())
}

type predictResult struct {
	Rows   int `json:"rows"`
	Labels any `json:"labels"`
	*scoreResult
}

// reportLabels keeps stdout to the labels alone, one on a line, unless they go to a file.
func (c predictCmd) reportLabels(env *cli.Env, classes, labels, truth []string) error {
	if err := saveLabels(c.Out, labels); err != nil {
		return err
	}
	r, text := predictResult{Rows: len(labels), Labels: labels}, fmt.Sprintf("labelled %d samples", len(labels))
	if !slices.ContainsFunc(classes, func(name string) bool {
		n, err := strconv.ParseInt(name, 10, 53)
		return err != nil || strconv.FormatInt(n, 10) != name
	}) {
		r.Labels = json.RawMessage("[" + strings.Join(labels, ",") + "]")
	}
	if len(truth) > 0 {
		r.scoreResult = scoringFlags{NoEval: true}.result(scoreOf(labels, truth))
		env.Notef("%.2f%% (%d of %d) agree with the labels given", 100*r.Accuracy, r.Correct, r.Total)
	}
	if c.Out == "" {
		lines := make([]string, len(labels))
		for i, label := range labels {
			lines[i] = printable(label)
		}
		text = strings.Join(lines, "\n")
	}
	return env.Result(r, text)
}
