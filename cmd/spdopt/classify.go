package main

import (
	"cmp"
	"fmt"

	"github.com/spdopt/spdopt/cmd/internal/cli"
	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/ops/spd"
	"github.com/spdopt/spdopt/tasks/dataset"
	"github.com/spdopt/spdopt/train/chart"
	"github.com/spdopt/spdopt/train/estimate"
)

type classifyCmd struct {
	Matrices       string               `arg:"" help:"A stack of SPD matrices, of shape (n, d, d); with --epochs, of shape (n, channels, samples)."`
	Labels         string               `placeholder:"FILE" help:"A label for each matrix, unless a .npz file holds them as y or labels."`
	Method         estimate.ClassMethod `default:"nearest-mean" placeholder:"NAME" help:"One of: ${classifiers}. The first is the default, and the last chooses among them."`
	Epochs         estimate.EpochMethod `placeholder:"plain|sample|erp|xdawn" help:"The data are epochs. Take their covariances: plain, which are shrunk; sample, which are not; erp for responses that keep time with an event; or xdawn for those on many channels."`
	Filters        int                  `placeholder:"N" help:"With --epochs xdawn: the filters for each class (default: 2)."`
	Geometry       geometryFlags        `embed:""`
	Recenter       recenterFlags        `embed:""`
	Out            string               `output:"" placeholder:"FILE" help:"Save the classifier, for predict."`
	Scoring        scoringFlags         `embed:""`
	TestRecordings string               `group:"Scoring:" placeholder:"FILE" help:"The recording of each test matrix. Default: they are one."`
	Predictions    string               `group:"Scoring:" output:"array" placeholder:"FILE" help:"Save the labels that were scored: each fold's, or the test data's."`
	Chances        probabilityFlags     `embed:"" group:"Scoring:"`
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

// labelled is a file of matrices or epochs, with what is known of each.
type labelled struct {
	x                  spd.Matrices
	labels, recordings []string
}

func (c classifyCmd) Run(env *cli.Env) error {
	if err := c.check(env); err != nil {
		return err
	}
	train, err := c.read(env, c.Matrices, c.Labels, "--labels", c.Recenter.Recordings)
	if err != nil {
		return err
	}
	folds, errFolds := c.Scoring.folds(env, train.x.Len()) // while the samples are still the training ones
	test, errTest := c.readTest(env, train)
	if err := cmp.Or(errTest, errFolds, c.holdConfusion(env, train)); err != nil {
		return err
	}

	o := c.options()
	o.Recordings = train.recordings
	o.Groups, o.Seed = folds.Groups, env.Seed
	var e estimate.Evaluation
	if c.Scoring.crossValidates() {
		env.Progress("cross-validating", 0)
		if e, err = o.CrossValidate(env.Context, train.x, train.labels, folds); err != nil {
			return cli.About(c.Matrices, err)
		}
	}

	env.Progress("fitting", 0)
	classifier, err := o.Fit(env.Context, train.x, train.labels)
	if err != nil {
		return cli.About(c.Matrices, err)
	}
	env.Tell(c.Matrices, append(classifier.Advice(), e.Advice...)...)
	if c.Scoring.TestData != "" {
		if e, err = c.test(env, classifier, test); err != nil {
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
		return fault.Inputf("--test-recordings needs --test-data and --recenter")
	case s.NoEval && c.Predictions+c.Chances.Probabilities+c.Plot != "":
		return fault.Inputf("--no-eval leaves nothing for --predictions, --probabilities or --plot to save; " +
			"remove it or them")
	case c.Method == estimate.ClassAuto: // which has a use for them in any case
		s.Groups = ""
	}
	return cmp.Or(checkPlot(c.Plot), c.Chances.check(), s.check(env))
}

func (c classifyCmd) test(
	env *cli.Env, classifier *estimate.Classifier, in estimate.Input,
) (estimate.Evaluation, error) {
	env.Rename = map[string]string{"recordings": "test-recordings"}
	out, err := classifier.Apply(env.Context, in)
	if err != nil {
		return estimate.Evaluation{}, err
	}
	env.Tell(c.Scoring.TestData, out.Advice...)
	return estimate.Evaluate(out, in.Truth)
}

// holdConfusion counts the memory of the confusion matrix as text or as a plot.
func (c classifyCmd) holdConfusion(env *cli.Env, train labelled) error {
	if c.Scoring.NoEval || !env.JSON && c.Plot == "" {
		return nil
	}
	return env.Hold(confusionBytes(len(dataset.NewLabels(train.labels).Names)))
}

func (c classifyCmd) options() estimate.Classification {
	return estimate.Classification{
		Method: c.Method, Metric: c.Geometry.Metric, Shrinkage: c.Geometry.Shrinkage,
		Recenter: c.Recenter.on(), Epochs: c.Epochs, Filters: c.Filters,
	}
}

func (c classifyCmd) save(e estimate.Evaluation) error {
	if c.Chances.Probabilities != "" && e.Probabilities == nil || c.Plot != "" && e.Confusion == nil {
		return fault.Inputf("%d classes are too many for --probabilities and --plot; leave them out",
			len(e.Labels.Names))
	}
	return cmp.Or(saveLabels(c.Predictions, e.Labels.Strings()), c.Chances.save(e.Output),
		savePlot(c.Plot, chart.Confusion{Classes: e.Labels.Names, Counts: e.Confusion}))
}

func (c classifyCmd) report(
	env *cli.Env, classifier *estimate.Classifier, x spd.Matrices, e estimate.Evaluation,
) error {
	r := classifyResult{Method: classifier.Method(), Metric: c.Geometry.Metric, Classes: classifier.Classes()}
	samples := fmt.Sprintf("%d matrices of size %d", x.Len(), x.Size())
	if c.Epochs != "" {
		samples = fmt.Sprintf("%d epochs of %d channels", x.Len(), x.Size())
	}
	text := fmt.Sprintf("classes    %d, from %s\nmethod     %s\nmetric     %v",
		len(r.Classes), samples, r.Method, r.Metric)
	if !c.Scoring.NoEval {
		r.evaluationResult = evaluationOf(e)
		text += r.lines(r.Classes)
	}
	return env.Result(r, text)
}

// readTest finds every fault of the test data before the fit.
func (c classifyCmd) readTest(env *cli.Env, train labelled) (estimate.Input, error) {
	path := c.Scoring.TestData
	if path == "" {
		return estimate.Input{}, nil
	}
	test, err := c.read(env, path, c.Scoring.TestLabels, "--test-labels", c.TestRecordings)
	if err != nil {
		return estimate.Input{}, err
	}

	in := estimate.Input{
		Matrices:      test.x,
		Truth:         test.labels,
		Recordings:    test.recordings,
		Probabilities: c.Chances.Probabilities != "",
	}
	return in, cli.About(path, c.options().CheckTest(env.Context, train.x, train.labels, in))
}

// read is told the flag that gives the labels, in case there are none.
func (c classifyCmd) read(env *cli.Env, path, labelFile, flag, recordings string) (data labelled, err error) {
	if data.x, err = readSamples(env, path, c.Epochs != ""); err != nil {
		return data, err
	}
	labels, err := env.LabelsOf(path, labelFile, dataset.Labels{}, data.x.Len())
	if err != nil {
		return data, err
	}
	if len(labels.Class) == 0 {
		return data, fault.Inputf("%s: the matrices have no labels; give %s", path, flag)
	}

	data.labels = labels.Strings()
	data.recordings, err = readNames(env, recordings, data.x.Len())
	return data, err
}
