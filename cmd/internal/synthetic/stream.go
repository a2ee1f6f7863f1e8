package synthetic

import (
	"math"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/tasks"
)

// timeless stands for the step where there is none. Sorted data are then shuffled, and nothing drifts.
const timeless = -1

// A stream has the ways in which the mini-batches of a real loop differ from independent draws. Only the drift moves
// the optimum. The zero value has none of them.
type stream struct {
	rare    float64 // the share of the batches that have data
	flag    bool    // only their first column is rare
	missing float64 // the share that have next to no gradient

	sorted int     // the data are small for so many batches, and then large for as many
	swing  float64 // the share by which they are

	drift []float64 // the amplitudes of the logarithms of the optimum's eigenvalues, and then their phases
	pace  float64   // of the phases
}

// streamKinds are linear in the mini-batch's moment, so that a stream may scale that.
var streamKinds = []func(d int, r source) loss{
	likelihood,
	likelihood,
	inverted(likelihood),
	inverted(likelihood),
	stiffened,
	twoSided,
}

func newStreamProblem(d int, r source) problem {
	p := problem{loss: streamKinds[r.IntN(len(streamKinds))](d, r), noise: newNoise(d, r)}
	p.noise.samples = int(r.logUniform(1, 200))

	logs := r.start(d)
	if r.chance(0.3) { // a warm start
		logs = r.centred(d, r.logUniform(1e-2, 1), 0.1*r.NormFloat64())
	}
	p.stretch = stretchOf(logs)

	s := &p.stream
	switch r.IntN(6) {
	case 0:
		s.rare, s.flag = r.logUniform(0.15, 0.9), r.chance(0.5)
	case 1:
		s.missing = 0.8 * r.Float64()
	case 2:
		s.sorted, s.swing = int(r.logUniform(1, 30)), r.logUniform(0.1, 0.9)
	case 3:
		s.drift, s.pace = r.normal(2, d).Data, r.logUniform(1e-3, 3e-2)
		floats.Scale(math.Pi, s.drift[d:])
	}
	return p
}

// disturb changes the moment of a mini-batch, and returns the weight of its loss.
func (s stream) disturb(moment batch.Matrices, key uint64, step int) (weight float64) {
	luck := float64(tasks.Key(key, 2)>>11) / (1 << 53)

	if s.rare > 0 {
		s.thin(moment, luck < s.rare)
	}
	if s.sorted > 0 && step != timeless {
		floats.Scale(1+s.swing*float64(step/s.sorted%2*2-1), moment.Data)
	}

	if luck < s.missing {
		return 1e-6
	}
	return 1
}

// thin leaves the mean of the moment as it is.
func (s stream) thin(moment batch.Matrices, hasData bool) {
	size, d := 0.0, moment.Rows
	if hasData {
		size = 1 / math.Sqrt(s.rare)
	}

	if !s.flag {
		floats.Scale(size*size, moment.Data)
		return
	}
	for i := range d {
		moment.Data[i] *= size
		moment.Data[i*d] *= size
	}
}

// drifted returns a problem's stretch as it is at a step.
func (s stream) drifted(memory *scratch, stretch []float64, step int) []float64 {
	if s.drift == nil || step == timeless {
		return stretch
	}

	d, roots := len(memory.values), memory.values
	for i, phase := range s.drift[d:] {
		roots[i] = math.Exp(s.drift[i] * (math.Sin(phase+s.pace*float64(step)) - math.Sin(phase)) / 2)
	}
	for i, x := range stretch {
		memory.stretch.Data[i] = x * roots[i/d] * roots[i%d]
	}
	return memory.stretch.Data
}
