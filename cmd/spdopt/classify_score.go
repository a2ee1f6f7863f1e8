package main

import (
	"cmp"
	"fmt"
	"math"
	"strings"
	"text/tabwriter"

	"gonum.org/v1/gonum/stat"

	"github.com/spdopt/spdopt/cmd/internal/cli"
	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/train/estimate"
)

// scoringFlags say how classify and metric measure accuracy.
type scoringFlags struct {
	TestData   string `group:"Scoring:" placeholder:"FILE" help:"Score on this data, not by cross-validation."`
	TestLabels string `group:"Scoring:" placeholder:"FILE" help:"A label for each test sample."`
	Folds      *int   `group:"Scoring:" placeholder:"K" help:"Folds of cross-validation. Default: 5, or the number of groups if that is less."`
	Groups     string `group:"Scoring:" placeholder:"FILE" help:"A group for each sample, such as its session. A group stays in one fold."`
	NoEval     bool   `group:"Scoring:" help:"Fit only."`
}

func (s scoringFlags) crossValidates() bool { return s.TestData == "" && !s.NoEval }

func (s scoringFlags) check(env *cli.Env) error {
	switch {
	case s.TestLabels != "" && s.TestData == "":
		return fault.Inputf("--test-labels needs --test-data")
	case s.NoEval && s.TestData != "":
		return fault.Inputf("--no-eval leaves --test-data unused; remove one of them")
	case s.NoEval && (s.Folds != nil || s.Groups != ""):
		env.Notef("--no-eval leaves --folds and --groups unused")
	case s.TestData != "" && (s.Folds != nil || s.Groups != ""):
		return fault.Inputf("--folds and --groups are for cross-validation, which --test-data replaces; remove them")
	case s.Folds != nil && *s.Folds < 2:
		return fault.Inputf("--folds is %d; give 2 or more, or --no-eval", *s.Folds)
	}
	return nil
}

func (s scoringFlags) folds(env *cli.Env, n int) (estimate.Folds, error) {
	groups, err := readNames(env, s.Groups, n)
	return estimate.Folds{Count: *cmp.Or(s.Folds, new(0)), Groups: groups, Seed: env.Seed}, err
}

type scoreResult struct {
	Accuracy float64     `json:"accuracy"`
	Correct  int         `json:"correct"`
	Total    int         `json:"total"`
	Folds    cli.Numbers `json:"fold_accuracy,omitempty"`
}

func resultOf(score estimate.Score) *scoreResult {
	if len(score.Folds) == 1 { // which is test data
		score.Folds = nil
	}
	return &scoreResult{score.Accuracy(), score.Correct, score.Total, score.Folds}
}

func (r *scoreResult) describe() string {
	text := fmt.Sprintf("%.2f%% (%d of %d)", 100*r.Accuracy, r.Correct, r.Total)
	if r.Folds == nil {
		return text + " on the test data"
	}
	return fmt.Sprintf("%s over %d folds, standard deviation %.2f", text, len(r.Folds), 100*stat.StdDev(r.Folds, nil))
}

// confusionBytes is the memory of a confusion matrix while it is printed. Past 1,000 classes there is none.
func confusionBytes(classes int) float64 {
	if classes > 1000 {
		return 0
	}
	return 100 * float64(classes*classes)
}

type evaluationResult struct {
	*scoreResult
	Balanced  float64  `json:"balanced_accuracy"`
	Commonest float64  `json:"commonest_accuracy"`
	AUC       *float64 `json:"auc,omitempty"`
	Confusion [][]int  `json:"confusion,omitempty"`
}

func evaluationOf(e estimate.Evaluation) *evaluationResult {
	r := &evaluationResult{resultOf(e.Score), e.BalancedAccuracy, e.Commonest, &e.AUC, e.Confusion}
	if math.IsNaN(e.AUC) {
		r.AUC = nil
	}
	return r
}

// lines shows the confusion matrix too, if it fits a terminal.
func (r *evaluationResult) lines(classes []string) string {
	const mostShown = 8
	var text strings.Builder
	fmt.Fprintf(&text, "\naccuracy   %s", r.describe())
	fmt.Fprintf(&text, "\nbalanced   %.2f%%", 100*r.Balanced)
	fmt.Fprintf(&text, "\nguessing   %.2f%%, by the commonest class", 100*r.Commonest)
	if r.AUC != nil {
		fmt.Fprintf(&text, "\nAUC        %.3f", *r.AUC)
	}
	if len(classes) > mostShown {
		return text.String()
	}

	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprint(table, "\n\ntrue \\ predicted\t")
	for _, name := range classes {
		fmt.Fprintf(table, "%.12s\t", printable(name))
	}
	for k, row := range r.Confusion {
		fmt.Fprintf(table, "\n%.16s\t", printable(classes[k]))
		for _, count := range row {
			fmt.Fprintf(table, "%d\t", count)
		}
	}
	fmt.Fprintln(table) // without which the last cell would not be padded
	_ = table.Flush()   // a Builder never fails
	return text.String()
}
