package train

import (
	"context"

	"github.com/spdopt/spdopt/graph"
	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/model/archive"
	"github.com/spdopt/spdopt/tasks"
	"github.com/spdopt/spdopt/train/internal/meta"
)

// MetaOptions are the settings of [Meta]. Zero Iters selects those of [Recipe]. For a [model.Specialist] so does
// every other zero, and the other architectures have the defaults below.
type MetaOptions struct {
	Iters    int     // the number of meta-steps; with [NoSteps] the optimizer comes back untrained
	Unroll   int     // T, the steps that a meta-step differentiates through: 5
	Horizon  int     // τ, the steps after which a problem starts again from I: 100
	Problems int     // m, the problems in a meta-step: 12, and at least one for each family
	Rate     float64 // of Adam, which decays along a cosine: 0.003
	Seed     uint64

	// Longest lets some problems outlive the horizon: one in three that reach it go on to twice the
	// age, and so on while that is at most Longest.
	Longest int

	// NoPool leaves out the experience pool, an ablation of the paper: the problems then start
	// together, and each meta-step goes on from the last.
	NoPool bool

	// FullLoss scores each step by the full loss in place of the next mini-batch's. It suits families
	// whose full loss is cheap.
	FullLoss bool

	// Gap scores each step by its gap to where a long run of the general optimizer ends, and not by its loss,
	// which hardly tells a precise end from a rough one. A [model.Specialist] is always trained so.
	Gap bool

	// FromStart begins every problem at its family's Start, in place of I.
	FromStart bool

	// Nearer is for an optimizer that must suit other starts too. It begins a third of the runs part of the way to
	// their optimum, and trains only a specialist's cells, which leaves its late steps as general's. It needs Gap.
	Nearer bool

	// SecondOrder lets the meta-gradient pass through the gradient in the frame, which it otherwise takes
	// for a constant. That costs two more gradients a step, and shows training what overshooting costs.
	SecondOrder bool

	// GainsOnly trains one factor for each weight matrix, and not its entries. It suits families in which
	// no direction is special, where the entries could learn only noise.
	GainsOnly bool

	// Float32 trains with the matrix cells in single precision. All else stays in double, as does the optimizer
	// that results. [SuitsFloat32] says where that is faster.
	Float32 bool

	// Device is "cpu", which is the default, or an NVIDIA GPU as "cuda" or "cuda:N". A GPU needs the import of package
	// graph/cuda, and families of the three tasks. In a Cluster each rank takes the next GPU of its machine. A run may
	// resume on either kind of device.
	Device string

	// Retraction is [graph.Frame] by default.
	Retraction graph.Retraction

	// Validation has the problems on which whole runs from I choose the weights to keep. If it is nil
	// they are the training families, on other mini-batches. NoValidation keeps the last weights.
	Validation   []tasks.Family
	NoValidation bool

	// Rival, if it is not nil, is run beside the trained optimizer on the validation problems at the end. Unless
	// training has gained on it, it is the result.
	Rival *model.Learned

	// Checkpoint names a file from which the run resumes, if it exists, and to which it saves every few
	// seconds, or every CheckpointEvery meta-steps, and when it ends. A checkpoint of other settings or
	// data is refused, but Iters, Device and Float32 may change.
	Checkpoint      string
	CheckpointEvery int

	// Note is kept in the checkpoint, for [ReadCheckpoint] to give back.
	Note string

	// Cluster shares the work among processes, which all call Meta alike. It changes no result.
	Cluster Cluster

	// OnStep, if it is not nil, is called after each meta-step, counted from 1, with the objective's mean
	// over problems and steps. That is NaN for a meta-step that was skipped.
	OnStep func(step int, objective float64)
}

// A MetaResult is the end of meta-training.
type MetaResult struct {
	Optimizer   *model.Learned // with the weights that validated best, or else the last
	BestStep    int            // the meta-step at which it had them
	Steps       int            // the meta-steps done, those before a resumption included
	ResumedFrom int            // the meta-step at which this call began
	Skipped     int            // the meta-steps that changed nothing, as no gradient was finite
	Interrupted bool           // the context ended before the last meta-step
	Validations []Validation
	Device      string // "cpu", or the GPU's name
	Gain        *Gain  // on the Rival, if there is one
}

// A Gain compares a trained optimizer with its rival. Early and Late are its gap over the rival's, as geometric means,
// after a tenth of the horizon and after all of it. Kept says that it is clearly ahead on the whole, and nowhere
// clearly behind. Its String says all that in a sentence.
type Gain = meta.Gain

// A Validation is the Score of the weights after a meta-step, its Step: the mean, over whole runs and their steps,
// of the logarithm of the full loss, or of its gap to a known optimum. Less is better.
type Validation = meta.Validation

// A Cluster is a group of processes that meta-train together, such as the ranks of an MPI job. [Meta] calls its methods
// from the goroutine that called Meta, and only rank 0 writes files.
//
//	Rank() int // numbers this process, from 0 to Size()-1
//	Size() int
//
//	// Share completes data, which is one part for each rank, in order, of the given lengths. Every
//	// rank calls it with its own part filled in, and has all the others when it returns.
//	Share(data []float64, lengths []int)
type Cluster = meta.Cluster

// NoSteps is the Iters that means none, since zero means the default.
const NoSteps = meta.NoSteps

// Meta trains an optimizer on families of problems by Algorithm 1 of Gao et al.: it draws problems from a
// pool of runs in progress, unrolls the optimizer on them, and follows the gradient of their losses. The
// families share the problems of a meta-step equally. The result does not depend on the number of threads
// or on interruptions. If ctx ends, Meta saves its checkpoint and returns what it has, without an error.
func Meta(ctx context.Context, start *model.Learned, families []tasks.Family, o MetaOptions) (MetaResult, error) {
	r, err := meta.Train(ctx, start, families, meta.Options(o))
	return MetaResult(r), err
}

// CheckDevice returns the error with which [Meta] would refuse the Device: there is none, it has too little memory, or
// something cannot run on it. It touches no file. In a Cluster every rank must call it.
func CheckDevice(start *model.Learned, families []tasks.Family, o MetaOptions) error {
	return meta.CheckDevice(start, families, meta.Options(o))
}

// A Checkpoint is what a file of [MetaOptions.Checkpoint] says about its run.
type Checkpoint struct {
	Architecture model.Architecture // without Rate and Scale

	// Options has the settings that a resumed run must share, and also Iters, Float32 and Note. Files of format 1 lack
	// Iters, Note and Retraction.
	Options MetaOptions

	// Optimizer has the latest weights, and may be given to [Meta] as the start. It is nil but for
	// [model.General] and [model.Specialist].
	Optimizer *model.Learned

	// Families counts those that it trains on. Files before format 3 do not say, and have 0.
	Families int
}

// ReadCheckpoint opens the checkpoint of a run of [Meta].
func ReadCheckpoint(path string) (Checkpoint, error) {
	f, err := archive.Read(path)
	if err != nil {
		return Checkpoint{}, err
	}
	c, err := meta.Describe(f)
	return Checkpoint{c.Architecture, MetaOptions(c.Options), c.Optimizer, c.Families}, err
}
