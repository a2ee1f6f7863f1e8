package main

import (
	"cmp"
	"fmt"
	"math"
	"strconv"

	"github.com/spdopt/spdopt/cmd/internal/cli"
	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/tasks/dataset"
	"github.com/spdopt/spdopt/train/estimate"
)

type metricCmd struct {
	Table       string    `arg:"" help:"A table or an array with a row for each sample."`
	Labels      string    `placeholder:"FILE" help:"A label for each row, unless the table holds them."`
	LabelColumn string    `placeholder:"NAME" help:"The table's column of labels. Default: label."`
	Method      string    `default:"gmml" placeholder:"NAME" help:"gmml (the default), contrastive, mmc, lmnn or itml."`
	Rank        int       `placeholder:"K" help:"Learn a map to K columns, the most telling first. Default: all of them, in no order."`
	Neighbors   int       `default:"5" aliases:"neighbours" help:"The nearest rows that vote on a label."`
	Unscaled    bool      `help:"Do not scale the columns first. The result then depends on their units."`
	T           []float64 `name:"t" placeholder:"X" help:"gmml: t, from 0 to 1, or a list to choose from. Default: by cross-validation."`
	Shrinkage   []float64 `placeholder:"X" help:"gmml: the weight of the identity in both scatter matrices, or a list. Default: by cross-validation."`
	Solver      string    `placeholder:"NAME|WEIGHTS" help:"contrastive: the solver. Default: rlbfgs."`
	Steps       int       `placeholder:"N" help:"contrastive: the steps to take. Default: up to 16, by cross-validation."`

	Pairs pairFlags `embed:""`

	Out         string `group:"Output:" output:"" placeholder:"FILE" help:"Save the model, for predict."`
	Matrix      string `group:"Output:" output:"array" placeholder:"FILE" help:"Save M, as .npy or .csv."`
	Factor      string `group:"Output:" output:"array" placeholder:"FILE" help:"Save L, with M = L'L."`
	Transformed string `group:"Output:" output:"array" placeholder:"FILE" help:"Save L x for each row x."`

	Scoring scoringFlags `embed:""`

	Layout cli.TableFlags `embed:""`
}

func (metricCmd) Help() string {
	return `It learns M for the squared distance (x - y)' M (x - y), and reports the accuracy of nearest neighbours,
and retrieval, under it and under Euclidean distance, on the test data or else by cross-validation.

Examples:

	spdopt metric wine.csv --matrix M.npy --out metric.safetensors
	spdopt metric embeddings.npy --similar same.csv --dissimilar other.csv --transformed rows.npy`
}

type metricResult struct {
	Method estimate.MetricMethod `json:"method"`
	*scoreResult
	Measure            string   `json:"measure,omitempty"`
	Euclidean          *float64 `json:"euclidean_accuracy,omitempty"`
	Retrieval          *float64 `json:"map_at_r,omitempty"`
	EuclideanRetrieval *float64 `json:"euclidean_map_at_r,omitempty"`
	T                  *float64 `json:"t,omitempty"`
	Shrinkage          *float64 `json:"shrinkage,omitempty"`
	Steps              int      `json:"steps,omitempty"`
	Constant           []string `json:"constant_columns"`
}

func (c metricCmd) Run(env *cli.Env) error {
	s := c.Scoring
	if err := s.check(env); err != nil {
		return err
	}
	table, err := readLabelledTable(env, c.Table, c.LabelColumn, c.Labels)
	if err != nil {
		return err
	}

	n, _ := table.Rows.Dims()
	o, errOptions := c.learner(env, n)
	test, errTest := c.readTest(env, table)
	folds, errFolds := s.folds(env, n)
	if err := cmp.Or(errOptions, errTest, errFolds); err != nil {
		return err
	}

	var score estimate.MetricScore
	if s.crossValidates() {
		env.Progress("cross-validating", 0)
		if score, err = o.CrossValidate(env.Context, table, folds); err != nil {
			return cli.About(c.Table, err)
		}
	}

	env.Progress("fitting", 0)
	m, err := o.Fit(env.Context, table)
	if err != nil {
		return cli.About(c.Table, err)
	}
	if s.TestData != "" {
		if score, err = m.Test(env.Context, table, test); err != nil {
			return cli.About(s.TestData, err)
		}
	}

	env.Tell(c.Table, m.Advice()...)
	if err := c.save(m, table); err != nil {
		return err
	}
	return c.report(env, m.Info(), score)
}

func (c metricCmd) learner(env *cli.Env, rows int) (o estimate.MetricLearner, err error) {
	o = estimate.MetricLearner{
		Method: estimate.MetricMethod(c.Method), Neighbors: c.Neighbors, Unscaled: c.Unscaled, Seed: env.Seed,
		T: c.T, Shrinkage: c.Shrinkage, Steps: c.Steps, Rank: c.Rank,
	}
	if c.Neighbors < 1 {
		return o, fault.Inputf("--neighbors is %d; it must be 1 or more", c.Neighbors)
	}
	if c.Solver != "" {
		if o.Optimizer, err = model.Find(c.Solver); err != nil {
			return o, err
		}
	}
	o.Similar, o.Dissimilar, err = c.Pairs.read(env, rows)
	return o, err
}

func (c metricCmd) readTest(env *cli.Env, train dataset.Table) (test dataset.Table, err error) {
	path := c.Scoring.TestData
	if path == "" {
		return test, nil
	}
	if test, err = readLabelledTable(env, path, c.LabelColumn, c.Scoring.TestLabels); err != nil {
		return test, err
	}
	if len(test.Labels.Class) == 0 || len(train.Labels.Class) == 0 {
		return test, fault.Inputf("--test-data needs labels for both tables; give --labels and --test-labels")
	}
	_, errLabels := test.Labels.In(train.Labels.Names)
	test, err = cli.MatchColumns(test, train)
	return test, cli.About(path, cmp.Or(err, errLabels))
}

func readLabelledTable(env *cli.Env, path, column, labelFile string) (dataset.Table, error) {
	t, err := env.ReadTable(path, column)
	if err != nil {
		return t, err
	}
	t.Labels, err = env.LabelsOf(path, labelFile, t.Labels, t.Rows.RawMatrix().Rows)
	return t, err
}

func (c metricCmd) save(m *estimate.Mahalanobis, table dataset.Table) error {
	return cmp.Or(saveTo(c.Out, m.Save), writeArray(c.Matrix, m.Matrix()), writeArray(c.Factor, m.Factor()),
		saveTo(c.Transformed, func(path string) error {
			rows, err := m.Transform(table)
			if err != nil {
				return err
			}
			return writeArray(path, rows)
		}))
}

func (c metricCmd) report(env *cli.Env, info estimate.MetricInfo, score estimate.MetricScore) error {
	r := metricResult{Method: info.Method, Steps: info.Steps, Constant: []string{}}
	text := fmt.Sprintf("method     %s, %d steps", r.Method, r.Steps)
	if r.Method == estimate.MetricGMML {
		r.T, r.Shrinkage = &info.T, &info.Shrinkage
		text = fmt.Sprintf("method     %s, t %g, shrinkage %g", r.Method, info.T, info.Shrinkage)
	}
	for _, j := range info.Constant {
		name := strconv.Itoa(j + 1)
		if info.Columns != nil && info.Columns[j] != "" {
			name = info.Columns[j]
		}
		r.Constant = append(r.Constant, name)
	}
	if c.Scoring.NoEval {
		return env.Result(r, text)
	}

	r.Measure = fmt.Sprintf("%d-NN accuracy", info.Neighbors)
	if info.Classes == nil {
		r.Measure = "how often a similar pair is closer than a dissimilar one"
	}
	r.scoreResult, r.Euclidean = resultOf(score.Learned), new(score.Euclidean.Accuracy())
	text += "\nmeasure    " + r.Measure
	text += "\nlearned    " + r.describe()
	text += "\nEuclidean  " + resultOf(score.Euclidean).describe()

	if !math.IsNaN(score.Retrieval) {
		r.Retrieval, r.EuclideanRetrieval = &score.Retrieval, &score.EuclideanRetrieval
		text += fmt.Sprintf("\nretrieval  MAP@R %.1f%% learned, %.1f%% Euclidean",
			100*score.Retrieval, 100*score.EuclideanRetrieval)
	}
	return env.Result(r, text)
}
