package cli

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/memory"
	"github.com/spdopt/spdopt/ops/spd"
	"github.com/spdopt/spdopt/tasks"
)

// Task is the flags that choose a task and its data. A command embeds it and calls Load.
type Task struct {
	Name        string   `group:"Task flags:" name:"task" enum:"nearness,clustering,similarity" default:"similarity" help:"nearness, clustering or similarity."`
	Data        string   `group:"Task flags:" placeholder:"FILE" help:"SPD matrices (clustering) or a table (similarity). Default: the built-in textures or digits."`
	Labels      string   `group:"Task flags:" placeholder:"FILE" help:"A label for each sample, unless the data holds them."`
	LabelColumn string   `group:"Task flags:" placeholder:"NAME" help:"The table's column of labels. Default: label."`
	TestData    string   `group:"Task flags:" placeholder:"FILE" help:"Held-out data of the same kind."`
	TestLabels  string   `group:"Task flags:" placeholder:"FILE" help:"A label for each held-out sample."`
	Dim         *int     `group:"Task flags:" placeholder:"D" help:"Nearness: the matrix size, 8 by default. Similarity: the number of principal components; by default 24 of the digits, and your own features as they are."`
	Batch       *int     `group:"Task flags:" placeholder:"N" help:"Samples in a step, over all classes. Default: 256 for nearness, 512 for clustering, 160 for similarity."`
	Kappa       *float64 `group:"Task flags:" placeholder:"X" help:"Nearness: the bound on the condition number, 10 by default."`
	Shrinkage   float64  `group:"Task flags:" placeholder:"X" help:"Clustering: move each matrix this far, from 0 to 1, towards a multiple of the identity. It mends a few singular ones among the rest."`

	Layout TableFlags `embed:""`
}

// NearnessMembers is the number of random problems that an optimizer for nearness is trained on.
const NearnessMembers = 256

// TaskOptions say what a command needs of its task.
type TaskOptions struct {
	// HoldOut asks for held-out problems even without test data: a third of each class, or other
	// nearness problems. They may then have other classes than the training data.
	HoldOut bool
	// Members is the number of nearness problems; 1 by default.
	Members int
}

// The defaults of the task flags.
const (
	defaultNearnessDim = 8
	defaultKappa       = 10
	digitComponents    = 24

	nearnessBatch   = 256
	clusteringBatch = 512
	similarityBatch = 160
)

// TaskData is a loaded task.
type TaskData struct {
	Family  tasks.Family
	HeldOut *tasks.Family // nil if there is no test data and none was asked for
	Space   spd.Subspace  // in which the matrices of clustering lie
	Classes []string      // the labels as they came; for clustering, one for each member
	// Description is the likes of "similarity on digits: 1198 rows of 24 principal components, 10 classes, batch 160".
	Description string
}

// WarnOfUnits says, with a remedy, if the features' units put a good metric far from I. A run from there
// can lose a feature for good, as its gradient fades with its weight.
func (d TaskData) WarnOfUnits(env *Env, remedy string) (warned bool) {
	const far = 1e4
	if d.Family.Name != "similarity" {
		return false
	}
	start := d.Family.Start().Matrices
	for j := range start.Rows {
		if weight := start.Data[j*start.Rows+j]; weight < 1/far || weight > far {
			const text = "feature %d calls for a weight near %.0e, " +
				"and a run from I can end well above the least loss; %s"
			env.Warnf(text, j+1, weight, remedy)
			return true
		}
	}
	return false
}

// Load checks the flags, reads the data and poses the task.
func (t Task) Load(env *Env, o TaskOptions) (TaskData, error) {
	if err := t.check(); err != nil {
		return TaskData{}, err
	}
	switch t.Name {
	case "nearness":
		return t.nearness(env, o)
	case "clustering":
		return t.clustering(env, o)
	}
	return t.similarity(env, o)
}

// A flagUse says where a flag has an effect.
type flagUse struct {
	name  string
	given bool
	tasks []string // of which the first is advised
	needs string   // another flag, if it is missing
}

func (t Task) flagUses() []flagUse {
	withData, needsData := []string{"clustering", "similarity"}, missing(t.Data, "data")
	return []flagUse{
		{"data", t.Data != "", withData, ""},
		{"labels", t.Labels != "", withData, needsData},
		{"label-column", t.LabelColumn != "", []string{"similarity"}, needsData},
		{"test-data", t.TestData != "", withData, needsData},
		{"test-labels", t.TestLabels != "", withData, missing(t.TestData, "test-data")},
		{"header, --separator or --drop", t.Layout.given(), []string{"similarity", "clustering"}, needsData},
		{"shrinkage", t.Shrinkage != 0, []string{"clustering"}, needsData},
		{"dim", t.Dim != nil, []string{"nearness", "similarity"}, ""},
		{"kappa", t.Kappa != nil, []string{"nearness"}, ""},
	}
}

// check refuses flags that would have no effect, or are out of range.
func (t Task) check() error {
	for _, flag := range t.flagUses() {
		switch {
		case !flag.given:
		case !slices.Contains(flag.tasks, t.Name):
			return fault.Inputf("--%s does not apply to the %s task; remove it, or choose --task %s",
				flag.name, t.Name, flag.tasks[0])
		case flag.needs != "":
			return fault.Inputf("--%s needs --%s", flag.name, flag.needs)
		}
	}

	switch {
	case t.Dim != nil && (*t.Dim < 1 || *t.Dim > memory.MaxDim):
		return fault.Inputf("--dim is %d; it must be from 1 to %d", *t.Dim, memory.MaxDim)
	case t.Batch != nil && *t.Batch < 1:
		return fault.Inputf("--batch is %d; it must be 1 or more", *t.Batch)
	case t.Kappa != nil && !(*t.Kappa >= 1 && *t.Kappa <= 1e12):
		return fault.Inputf("--kappa is %g; it must be from 1 to 1e12", *t.Kappa)
	}
	return nil
}

func missing(value, flag string) string {
	if value == "" {
		return flag
	}
	return ""
}

func valueOr[T any](flag *T, otherwise T) T {
	if flag == nil {
		return otherwise
	}
	return *flag
}

func (t Task) nearness(env *Env, o TaskOptions) (data TaskData, err error) {
	n := tasks.NearnessOptions{
		Dim:       valueOr(t.Dim, defaultNearnessDim),
		Members:   cmp.Or(o.Members, 1),
		Batch:     valueOr(t.Batch, nearnessBatch),
		Condition: valueOr(t.Kappa, defaultKappa),
		Seed:      env.Seed,
	}

	// Each of the two families has its matrices, some scratch, 2,560 samples and a batch of them.
	each := memory.Matrices(n.Members+6, n.Dim) + memory.Table(2560, n.Dim) + memory.Table(n.Batch, n.Dim)
	if err := env.CheckMemory(2 * each); err != nil {
		return data, err
	}
	if data.Family, err = tasks.Nearness(n); err != nil {
		return data, err
	}
	data.Description = fmt.Sprintf("nearness: %s of size %d, condition up to %g, batch %d",
		count(n.Members, "problem", "problems"), n.Dim, n.Condition, n.Batch)
	if !o.HoldOut {
		return data, nil
	}

	n.Seed = tasks.Key(env.Seed, 1)
	n.Members = min(n.Members, 4) // tuning the baselines on more would take long
	heldOut, err := tasks.Nearness(n)
	data.HeldOut = &heldOut
	return data, err
}

func count(n int, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return fmt.Sprintf("%d %s", n, many)
}
