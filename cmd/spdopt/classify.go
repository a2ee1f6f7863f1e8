package main

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/spdopt/spdopt/cmd/internal/cli"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/spd"
	"github.com/spdopt/spdopt/tasks/dataset"
	"github.com/spdopt/spdopt/train/estimate"
)

type classifyCmd struct {
	Matrices       string        `arg:"" help:"A stack of SPD matrices, of shape (n, d, d)."`
	Labels         string        `placeholder:"FILE" help:"A label for each matrix, unless a .npz file holds them as y or labels."`
	Geometry       geometryFlags `embed:""`
	Recenter       recenterFlags `embed:""`
	Out            string        `output:"" placeholder:"FILE" help:"Save the classifier, for predict."`
	Scoring        scoringFlags  `embed:""`
	TestRecordings string        `group:"Scoring:" placeholder:"FILE" help:"The recording of each test matrix. Default: they are one."`

	Layout cli.TableFlags `embed:""`
}

func (classifyCmd) Help() string {
	return `The accuracy is that on the test data, or else by cross-validation.

Examples:

	spdopt classify train.npy --labels y.npy --test-data test.npy --test-labels test_y.npy
	spdopt classify C.npy --labels y.csv --recordings session.csv --groups session.csv --out mdm.safetensors`
}

type classifyResult struct {
	Metric  spd.Metric `json:"metric"`
	Classes []string   `json:"classes"`
	*scoreResult
}

// labelled is a file of matrices with what is known of each.
type labelled struct {
	x                  batch.Matrices
	labels, recordings []string
}

func (c classifyCmd) Run(env *cli.Env) error {
	s := c.Scoring
	if c.TestRecordings != "" && (s.TestData == "" || !c.Recenter.on()) {
		return spd.Inputf("--test-recordings needs --test-data and --recenter")
	}
	if err := s.check(env); err != nil {
		return err
	}
	train, err := c.readLabelled(env, c.Matrices, c.Labels, "--labels", c.Recenter.Recordings)
	if err != nil {
		return err
	}
	test, errTest := c.readTest(env, train)
	folds, errFolds := s.folds(env, train.x.N)
	if err := cmp.Or(errTest, errFolds); err != nil {
		return err
	}
	if c.Recenter.on() {
		warnOfImbalance(env, c.Matrices, train, train.labels)
	}
	o := c.options()
	o.Recordings = train.recordings
	r := classifyResult{Metric: o.Metric}
	if s.crossValidates() {
		score, err := o.CrossValidate(env.Context, train.x, train.labels, folds)
		if err != nil {
			return cli.About(c.Matrices, err)
		}
		r.scoreResult = s.result(score)
	}
	classifier, err := o.Fit(env.Context, train.x, train.labels)
	if err != nil {
		return cli.About(c.Matrices, err)
	}
	env.NoteRemoved(c.Matrices, classifier.Removed())
	if s.TestData != "" {
		predicted, err := classifier.PredictRecordings(env.Context, test.x, test.recordings)
		if err != nil {
			return cli.About(s.TestData, err)
		}
		r.scoreResult = s.result(scoreOf(predicted, test.labels))
	}
	if err := saveTo(c.Out, classifier.Save); err != nil {
		return err
	}
	r.Classes = classifier.Classes()
	text := fmt.Sprintf("classes    %d, from %d matrices of size %d\nmetric     %v", len(r.Classes), train.x.N, train.x.Rows, r.Metric)
	if r.scoreResult != nil {
		text += "\naccuracy   " + r.describe()
	}
	return env.Result(r, text)
}

func (c classifyCmd) options() estimate.NearestMean {
	return estimate.NearestMean{Metric: c.Geometry.Metric, Shrinkage: c.Geometry.Shrinkage, Recenter: c.Recenter.on()}
}

// readTest finds every fault of the test data before the fit.
func (c classifyCmd) readTest(env *cli.Env, train labelled) (test labelled, err error) {
	path := c.Scoring.TestData
	if path == "" {
		return test, nil
	}
	if test, err = c.readLabelled(env, path, c.Scoring.TestLabels, "--test-labels", c.TestRecordings); err != nil {
		return test, err
	}
	if test.x.Rows != train.x.Rows {
		return test, spd.Inputf("%s: the matrices have size %d, but those of %s have size %d", path, test.x.Rows, c.Matrices, train.x.Rows)
	}
	if _, err := dataset.NewLabels(test.labels).In(slices.Compact(slices.Sorted(slices.Values(train.labels)))); err != nil {
		return test, cli.About(cmp.Or(c.Scoring.TestLabels, path), err)
	}
	if c.Recenter.on() {
		warnOfImbalance(env, path, test, train.labels)
	}
	shrunk, err := spd.Shrink(test.x, c.Geometry.Shrinkage)
	if err == nil {
		_, _, err = spd.Reduce(env.Context, shrunk)
	}
	return test, cli.About(path, err)
}

func (c classifyCmd) readLabelled(env *cli.Env, path, labelFile, flag, recordings string) (l labelled, err error) {
	if l.x, err = c.Geometry.read(env, path, c.options().Memory); err != nil {
		return l, err
	}
	labels, err := env.LabelsOf(path, labelFile, dataset.Labels{}, l.x.N)
	if err != nil {
		return l, err
	}
	if l.labels = labels.Strings(); len(l.labels) == 0 {
		return l, spd.Inputf("%s: the matrices have no labels; give %s", path, flag)
	}
	l.recordings, err = readNames(env, recordings, l.x.N)
	return l, err
}
