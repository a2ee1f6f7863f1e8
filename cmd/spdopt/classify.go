package main

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/spdopt/spdopt/cmd/internal/cli"
	"github.com/spdopt/spdopt/ops/spd"
	"github.com/spdopt/spdopt/tasks/dataset"
	"github.com/spdopt/spdopt/train/chart"
	"github.com/spdopt/spdopt/train/estimate"
)

type classifyCmd struct {
	Matrices       string               `arg:"" help:"A stack of SPD matrices, of shape (n, d, d); with --epochs, of shape (n, channels, samples)."`
	Labels         string               `placeholder:"FILE" help:"A label for each matrix, unless a .npz file holds them as y or labels."`
	Method         estimate.ClassMethod `default:"nearest-mean" placeholder:"NAME" help:"nearest-mean (the default), lda, kernel, or auto to choose among them."`
	Epochs         estimate.EpochMethod `placeholder:"plain|sample|erp" help:"The data are epochs. Take their covariances: plain, which are shrunk; sample, which are not; or erp for responses that keep time with an event."`
	Geometry       geometryFlags        `embed:""`
	Recenter       recenterFlags        `embed:""`
	Out            string               `output:"" placeholder:"FILE" help:"Save the classifier, for predict."`
	Scoring        scoringFlags         `embed:""`
	TestRecordings string               `group:"Scoring:" placeholder:"FILE" help:"The recording of each test matrix. Default: they are one."`
	Predictions    string               `group:"Scoring:" output:"array" placeholder:"FILE" help:"Save the labels that were scored: each fold's, or the test data's."`
	Probabilities  string               `group:"Scoring:" output:"array" placeholder:"FILE" help:"Save their probabilities, with a column for each class."`
	Plot           string               `group:"Scoring:" output:"" placeholder:"FILE" help:"Draw the confusion matrix, as .svg or .png."`

	Layout cli.TableFlags `embed:""`
}

func (classifyCmd) Help() string {
	return `The accuracy is that on the test data, or else by cross-validation.

Examples:

	spdopt classify train.npy --labels y.npy --method auto --test-data test.npy --test-labels test_y.npy
	spdopt classify C.npy --labels y.csv --recordings session.csv --groups session.csv --out mdm.safetensors
	spdopt classify epochs.npy --labels y.csv --epochs erp --plot confusion.svg`
}

type classifyResult struct {
	Method  estimate.ClassMethod `json:"method"`
	Metric  spd.Metric           `json:"metric"`
	Classes []string             `json:"classes"`
	*evaluationResult
}

// labelled is a file of matrices or epochs with what is known of each.
type labelled struct {
	x                  stack
	labels, recordings []string
}

func (c classifyCmd) Run(env *cli.Env) error {
	if err := c.check(env); err != nil {
		return err
	}
	train, err := c.readLabelled(env, c.Matrices, c.Labels, "--labels", c.Recenter.Recordings)
	if err != nil {
		return err
	}
	test, errTest := c.readTest(env, train)
	folds, errFolds := c.Scoring.folds(env, train.x.N)
	if err := cmp.Or(errTest, errFolds); err != nil {
		return err
	}
	c.warn(env, train, folds.Groups)
	o := c.options()
	o.Recordings, o.Hermitian, o.Groups, o.Seed = train.recordings, train.x.hermitian, folds.Groups, env.Seed
	var e estimate.Evaluation
	if c.Scoring.crossValidates() {
		env.Progress("cross-validating", 0)
		if e, err = o.CrossValidate(env.Context, train.x.Matrices, train.labels, folds); err != nil {
			return cli.About(c.Matrices, err)
		}
	}
	env.Progress("fitting", 0)
	classifier, err := o.Fit(env.Context, train.x.Matrices, train.labels)
	if err != nil {
		return cli.About(c.Matrices, err)
	}
	env.NoteRemoved(c.Matrices, classifier.Removed())
	if c.Scoring.TestData != "" {
		in := estimate.Input{Matrices: test.x.Matrices, Recordings: test.recordings, Probabilities: c.Probabilities != "" || len(classifier.Classes()) == 2}
		out, err := classifier.Apply(env.Context, in)
		if err == nil {
			e, err = estimate.Evaluate(out, test.labels)
		}
		if err != nil {
			return cli.About(c.Scoring.TestData, err)
		}
	}
	if err := cmp.Or(saveTo(c.Out, classifier.Save), c.save(e)); err != nil {
		return err
	}
	return c.report(env, classifier, train.x, e)
}

func (c classifyCmd) check(env *cli.Env) error {
	s := c.Scoring
	switch {
	case c.TestRecordings != "" && (s.TestData == "" || !c.Recenter.on()):
		return spd.Inputf("--test-recordings needs --test-data and --recenter")
	case s.NoEval && c.Predictions+c.Probabilities+c.Plot != "":
		return spd.Inputf("--no-eval leaves nothing for --predictions, --probabilities or --plot to save; remove it or them")
	case c.Method == estimate.ClassAuto: // which has a use for them in any case
		s.Groups = ""
	}
	return cmp.Or(checkPlot(c.Plot), s.check(env))
}

func (c classifyCmd) warn(env *cli.Env, train labelled, groups []string) {
	if c.Recenter.on() {
		warnOfImbalance(env, c.Matrices, train.labels, train.recordings, train.labels)
	}
	if c.Epochs == estimate.EpochsPlain && c.Geometry.Shrinkage == 0 {
		if x, amounts, err := estimate.Covariances(env.Context, train.x.Slice(0, 1), estimate.CovarianceOptions{}); err == nil {
			warnOfShrinkage(env, c.Matrices, x, amounts[0], train.x.Cols, "--epochs sample")
		}
	}
	if c.Scoring.crossValidates() {
		c.Scoring.warnOfLoneClasses(env, train.labels, groups)
	}
}

func (c classifyCmd) options() estimate.Classification {
	return estimate.Classification{Method: c.Method, Metric: c.Geometry.Metric, Shrinkage: c.Geometry.Shrinkage, Recenter: c.Recenter.on(), Epochs: c.Epochs}
}

func (c classifyCmd) save(e estimate.Evaluation) error {
	if c.Probabilities != "" && e.Probabilities == nil || c.Plot != "" && e.Confusion == nil {
		return spd.Inputf("%d classes are too many for --probabilities and --plot; leave them out", len(e.Labels.Names))
	}
	return cmp.Or(saveLabels(c.Predictions, e.Labels.Strings()), writeArray(c.Probabilities, e.Probabilities),
		savePlot(c.Plot, chart.Confusion{Classes: e.Labels.Names, Counts: e.Confusion}))
}

func (c classifyCmd) report(env *cli.Env, classifier *estimate.Classifier, x stack, e estimate.Evaluation) error {
	r := classifyResult{Method: classifier.Method(), Metric: c.Geometry.Metric, Classes: classifier.Classes()}
	samples := fmt.Sprintf("%d matrices of size %d", x.N, x.size())
	if c.Epochs != "" {
		samples = fmt.Sprintf("%d epochs of %d channels", x.N, x.Rows)
	}
	text := fmt.Sprintf("classes    %d, from %s\nmethod     %s\nmetric     %v", len(r.Classes), samples, r.Method, r.Metric)
	if !c.Scoring.NoEval {
		r.evaluationResult = evaluationOf(e)
		text += r.lines(r.Classes)
	}
	return env.Result(r, text)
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
	if test.x.size() != train.x.size() && c.Epochs == "" {
		return test, spd.Inputf("%s: the matrices have size %d, but those of %s have size %d", path, test.x.size(), c.Matrices, train.x.size())
	}
	if _, err := dataset.NewLabels(test.labels).In(slices.Compact(slices.Sorted(slices.Values(train.labels)))); err != nil {
		return test, cli.About(cmp.Or(c.Scoring.TestLabels, path), err)
	}
	if c.Recenter.on() {
		warnOfImbalance(env, path, test.labels, test.recordings, train.labels)
	}
	if test.x, err = test.x.like(train.x.hermitian, path); err != nil || c.Epochs != "" {
		return test, err
	}
	shrunk, err := spd.Shrink(test.x.Matrices, c.Geometry.Shrinkage)
	if err == nil {
		_, _, err = spd.Reduce(env.Context, shrunk)
	}
	return test, cli.About(path, err)
}

func (c classifyCmd) readLabelled(env *cli.Env, path, labelFile, flag, recordings string) (l labelled, err error) {
	if c.Epochs == "" {
		l.x, err = c.Geometry.read(env, path, c.options().Memory)
	} else {
		l.x.Matrices, err = readEpochs(env, path, c.epochsMemory(2))
	}
	if err != nil {
		return l, err
	}
	labels, err := env.LabelsOf(path, labelFile, dataset.Labels{}, l.x.N)
	if err != nil {
		return l, err
	}
	if l.labels = labels.Strings(); len(l.labels) == 0 {
		return l, spd.Inputf("%s: the matrices have no labels; give %s", path, flag)
	}
	if c.Epochs != "" {
		if l.x.Rows > l.x.Cols {
			env.Warnf("%s: an epoch has %d channels and only %d samples; if it is the other way round, swap the last two axes", path, l.x.Rows, l.x.Cols)
		}
		if err := env.CheckMemory(c.epochsMemory(len(labels.Names))(l.x.N, l.x.Rows, l.x.Cols)); err != nil {
			return l, err
		}
	}
	l.recordings, err = readNames(env, recordings, l.x.N)
	return l, err
}

func (c classifyCmd) epochsMemory(classes int) func(n, channels, samples int) float64 {
	return func(n, channels, samples int) float64 {
		d := channels
		if c.Epochs == estimate.EpochsERP {
			d *= 1 + classes
		}
		return estimate.CovariancesMemory(n, channels, samples) + c.options().Memory(n, d)
	}
}
