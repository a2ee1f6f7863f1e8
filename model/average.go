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

// averaging reports a mean after each step. Early iterates may be of a wholly different size, so they must be
// dropped and not just fade. It therefore keeps sums over stretches that grow with the run.
func averaging(it *Iterate, step Step) Step {
	const most = 8 // each stretch ends past an eighth of the run, so no more than these cover its later half
	n := len(it.Here().Value)
	sums, steps, mean := make([]float64, most*n), make([]float64, most), make([]float64, n)
	if it.state != nil { // the solver's own state can be saved
		it.keep(&sums, &steps)
	}
	return func() error {
		if err := step(); err != nil {
			return err
		}
		taken, count := it.Steps()+1, slices.Index(steps, 0)
		if count == 0 || int(steps[count-1]) > taken/8 {
			count++
		}
		floats.Add(sums[(count-1)*n:][:n], it.Here().Value)
		steps[count-1]++
		if 2*floats.Sum(steps[1:]) >= float64(taken) {
			clear(sums[copy(sums, sums[n:]):])
			clear(steps[copy(steps, steps[1:]):])
		}
		clear(mean)
		for i, kept := 0, floats.Sum(steps); steps[i] > 0; i++ {
			floats.AddScaled(mean, 1/kept, sums[i*n:][:n])
		}
		it.report(mean)
		return nil
	}
}
