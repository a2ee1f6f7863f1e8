// Package synthetic is the training distribution of the general optimizer: random problems whose least
// loss is known, of many kinds, sizes, conditionings and levels of noise. It holds no data.
//
// The optimizer's steps depend on neither the frame nor the scale of the loss. So each problem is a loss
// in convenient coordinates, read at DMD for a random diagonal D that sets how far I is from the optimum.
package synthetic

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/internal/work"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/tasks"
)

// The size of each family. A size that repeats has more of the problems. The costly ones come first, so that the
// threads finish together.
var (
	steadyDims = []int{64, 32, 24, 16, 12, 8, 8, 5, 3, 2, 1}
	streamDims = []int{12, 5, 2, 1}
)

// Families returns the families, each with the given number of members. Their mini-batches give the noisy gradients,
// and their full losses are scores for train.MetaOptions.FullLoss.
//
// The first [Steady] families have independent mini-batches of one loss. The rest have the streams of stream.go and
// head.go.
func Families(members int, seed uint64) (families []tasks.Family) {
	table := normalTable(seed)
	for k, d := range slices.Concat(steadyDims, streamDims) {
		draw := newProblem
		if k >= Steady {
			draw = newStreamProblem
		}

		f := &family{problems: make([]problem, members), table: table}
		for i := range f.problems {
			f.problems[i] = draw(d, sourceOf(seed, k, i))
		}
		families = append(families, tasks.Family{
			Name: "synthetic", Dim: d, Members: members, Fingerprint: fmt.Sprint(seed, k, len(kinds)),
			Full: func() tasks.Sample { return sample{family: f} },
			Draw: func(key uint64) tasks.Sample { return sample{family: f, key: &key} },
		})
	}
	return append(families, heads(members, seed, len(families)))
}

// Steady counts the families that come first. A checkpoint of format 2 or earlier was trained on those alone.
var Steady = len(steadyDims)

func sourceOf(seed uint64, family, member int) source {
	return source{rand.New(rand.NewPCG(tasks.Key(seed, uint64(family)), tasks.Key(uint64(member))))}
}

// A problem is a loss, a start and a source of noise.
type problem struct {
	loss
	stretch []float64 // the products d_i·d_j, which take M to DMD
	noise   noise
	stream  stream
}

// A loss is one of the kinds in kinds.go.
type loss struct {
	// excess gives the loss above its least value, and sets the gradient, for a mini-batch with the
	// second moment s.moment; that is I for the full loss.
	excess func(s *scratch, grad, m batch.Matrices) float64
	// noiseless says that every mini-batch has the same optimum.
	noiseless bool
	// start, if it is not nil, has the logarithms of the start's eigenvalues.
	start []float64
}

func newProblem(d int, r source) problem {
	p := problem{loss: kinds[r.IntN(len(kinds))](d, r), noise: newNoise(d, r)}
	logs := p.start
	if logs == nil {
		logs = r.start(d)
	}
	p.stretch = stretchOf(logs)
	return p
}

func stretchOf(logs []float64) []float64 {
	d := len(logs)
	stretch := make([]float64, d*d)
	for i := range stretch {
		stretch[i] = math.Exp((logs[i/d] + logs[i%d]) / 2)
	}
	return stretch
}

type family struct {
	problems []problem
	table    []float64
}

// A sample is a mini-batch of a family, or with no key its score.
type sample struct {
	*family
	key   *uint64
	steps []int // of each run so far; nil where there is no time
}

// After implements [tasks.TimedSample].
func (b sample) After(steps []int) tasks.Sample {
	b.steps = steps
	return b
}

// Losses implements [tasks.Sample].
func (b sample) Losses(loss []float64, gradient, x tasks.Point, members []int) {
	memory := work.Borrow()
	defer memory.Release()
	s := newScratch(memory, x.Matrices.Rows)

	for i, k := range members {
		p, step := &b.problems[k], timeless
		if b.steps != nil {
			step = b.steps[i]
		}

		weight := b.drawMoment(s, k, step)
		stretch := p.stream.drifted(s, p.stretch, step)
		floats.MulTo(s.point.Data, x.Matrices.At(i), stretch)

		excess, slope := p.excess(s, s.grad, s.point), weight
		loss[i] = weight * excess
		if b.key == nil {
			loss[i], slope = p.score(excess)
		}

		if grad := gradient.Matrices; grad.Data != nil {
			batch.Symmetrize(s.grad, s.grad)
			floats.Scale(slope, floats.MulTo(grad.At(i), s.grad.Data, stretch))
		}
	}
}

// drawMoment sets a member's mini-batch in s, and returns the weight of its loss.
func (b sample) drawMoment(s *scratch, member, step int) (weight float64) {
	copy(s.moment.Data, s.identity.Data)
	if b.key == nil {
		return 1
	}

	p, key := &b.problems[member], tasks.Key(*b.key, uint64(member))
	s.sign = float64(int(key>>63)*2 - 1)
	p.noise.draw(s.moment, b.table, key, s.sign)
	return p.stream.disturb(s.moment, key, step)
}

// score is an increasing function of the excess loss, with its derivative. The meta-objective is its
// logarithm. Without noise a run gains many more orders of magnitude than with it, and so does one that
// starts far off; those beyond the first few near the optimum count less, or they would drown the rest.
func (p *problem) score(excess float64) (score, slope float64) {
	const rounding, near, far, discount = 1e-12, 1e-2, 1e4, 0.8
	excess = max(excess, 0) + rounding
	score, power := excess*math.Pow(1+excess/far, -discount), 1-discount*excess/(excess+far)
	if p.noiseless || p.noise.samples == 0 {
		score, power = score*math.Pow(1+near/excess, discount), power-discount*near/(excess+near)
	}
	return score, power * score / excess
}

// scratch is the working memory of one evaluation.
type scratch struct {
	identity, moment, point, stretch, grad, a, b, c batch.Matrices
	values                                          []float64
	sign                                            float64 // ±1, at random for each mini-batch
	rows                                            batch.Matrices
}

func newScratch(memory *work.Scratch, d int) *scratch {
	s := &scratch{values: memory.Floats(d), rows: batch.Of(memory.Floats(pairCount(d)*d), 1, pairCount(d), d)}
	for _, m := range []*batch.Matrices{&s.identity, &s.moment, &s.point, &s.stretch, &s.grad, &s.a, &s.b, &s.c} {
		*m = batch.Of(memory.Floats(d*d), 1, d, d)
	}
	clear(s.identity.Data)
	for i := range d {
		s.identity.Data[i*d+i] = 1
	}
	return s
}

// invert sets s.a to the inverse of m and returns log det m. Both are NaN unless m is positive definite.
func (s *scratch) invert(m batch.Matrices) (logDet float64) {
	_ = batch.Cholesky(s.a, m)
	batch.InvertLower(s.b, s.a)
	for i := range m.Rows {
		logDet += 2 * math.Log(s.a.Data[i*m.Rows+i])
	}
	batch.MulSym(s.a, s.b.T(), s.b)
	return logDet
}
