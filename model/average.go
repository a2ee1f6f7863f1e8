package model

import (
	"slices"

	"gonum.org/v1/gonum/floats"
)

// Averaged returns o with the mean of the later half of its iterates as its result, which on mini-batches
// averages their noise away (Rakhlin, Shamir and Sridharan, 2012).
// It is a [Tunable] if o is one, with the further setting "average": 1, or 0 to have o back.
//
// The mean is that of the entries, moved onto the space where it falls off it.
func Averaged(o Optimizer) Optimizer {
	switch o := o.(type) {
	case averaged, averagedTunable:
		return o
	case Tunable:
		return averagedTunable{o}
	}
	return averaged{o}
}

type averaged struct{ Optimizer }

func (o averaged) Start(it *Iterate) (Step, error) {
	step, err := o.Optimizer.Start(it)
	return averaging(it, step), err
}

type averagedTunable struct{ Tunable }

func (o averagedTunable) Start(it *Iterate) (Step, error) { return averaged{o.Tunable}.Start(it) }

func (o averagedTunable) Settings() Settings {
	s := o.Tunable.Settings()
	s["average"] = 1
	return s
}

func (o averagedTunable) With(s Settings) Tunable {
	if s["average"] == 0 {
		return o.Tunable.With(s)
	}
	return averagedTunable{o.Tunable.With(s)}
}

// averaging reports the mean after each step.
func averaging(it *Iterate, step Step) Step {
	m := newLateMean(len(it.Here().Value))
	if it.state != nil { // the solver's own state can be saved
		it.keep(&m.sums, &m.counts)
	}

	return func() error {
		if err := step(); err != nil {
			return err
		}
		m.add(it.Here().Value, it.Steps()+1)
		it.report(m.value())
		return nil
	}
}

// stretches is the most that a lateMean has. Each ends past an eighth of the run, so no more cover its later half.
const stretches = 8

// A lateMean is that of about the later half of some points. Early ones may be of a wholly different size, so they must
// be dropped and not just fade. It therefore keeps sums over stretches that grow with the run.
type lateMean struct {
	sums   []float64 // of each stretch, oldest first
	counts []float64 // of the points in each; zero for those not yet begun
	mean   []float64
}

func newLateMean(n int) *lateMean {
	return &lateMean{sums: make([]float64, stretches*n), counts: make([]float64, stretches), mean: make([]float64, n)}
}

func (m *lateMean) sum(stretch int) []float64 { return m.sums[stretch*len(m.mean):][:len(m.mean)] }

// add takes in the point that makes so many in all.
func (m *lateMean) add(x []float64, total int) {
	last := slices.Index(m.counts, 0) - 1
	if last < 0 || int(m.counts[last]) > total/stretches {
		last++
	}
	floats.Add(m.sum(last), x)
	m.counts[last]++

	if 2*floats.Sum(m.counts[1:]) >= float64(total) { // the others cover half of the run
		dropFirst(m.sums, len(x))
		dropFirst(m.counts, 1)
	}
}

// dropFirst shifts the first n numbers out, and zeros in.
func dropFirst(x []float64, n int) {
	copy(x, x[n:])
	clear(x[len(x)-n:])
}

// value is good until the next call.
func (m *lateMean) value() []float64 {
	clear(m.mean)
	count := floats.Sum(m.counts)
	for i := 0; m.counts[i] > 0; i++ {
		floats.AddScaled(m.mean, 1/count, m.sum(i))
	}
	return m.mean
}
