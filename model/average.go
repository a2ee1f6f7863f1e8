package model

import (
	"slices"

	"gonum.org/v1/gonum/floats"
)

// Averaged returns o with the mean of the later half of its iterates as its result, which on mini-batches
// averages their noise away. It is a [Tunable] if o is one, with the further setting "average": 1, or 0
// to have o back.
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

// A stretch is the sum of the iterates of some consecutive steps.
type stretch struct {
	sum   []float64
	steps int
}

// averaging reports a mean after each step. Early iterates may be of a wholly different size, so they must be
// dropped and not just fade. It therefore keeps sums over stretches that grow with the run.
func averaging(it *Iterate, step Step) Step {
	var (
		stretches []stretch
		kept      int
	)
	mean := make([]float64, len(it.Here().Value))
	return func() error {
		if err := step(); err != nil {
			return err
		}
		taken := it.Steps() + 1
		if len(stretches) == 0 || stretches[len(stretches)-1].steps > taken/8 {
			stretches = append(stretches, stretch{sum: make([]float64, len(mean))})
		}
		last := &stretches[len(stretches)-1]
		floats.Add(last.sum, it.Here().Value)
		last.steps, kept = last.steps+1, kept+1
		if first := stretches[0].steps; 2*(kept-first) >= taken {
			stretches, kept = slices.Delete(stretches, 0, 1), kept-first
		}
		clear(mean)
		for _, s := range stretches {
			floats.AddScaled(mean, 1/float64(kept), s.sum)
		}
		it.Report(it.problem.View(mean))
		return nil
	}
}
