package model

import (
	"cmp"
	"math"

	"github.com/spdopt/spdopt/ops/batch"
	"gonum.org/v1/gonum/floats"
)

// RSVRG is Riemannian stochastic variance-reduced gradient descent. Each epoch begins with a snapshot Y
// and a step along its full gradient G. The other steps follow g(X) − T(g(Y) − G), with the same
// mini-batch at both points and T the parallel transport from Y to X, and count as two mini-batches.
type RSVRG struct {
	Rate, Decay, Bound float64 // as in [RSGD]
	Epoch              int     // steps between full gradients; zero means one pass over the samples
}

// Name returns "rsvrg".
func (RSVRG) Name() string { return "rsvrg" }

// Settings implements [Tunable].
func (o RSVRG) Settings() Settings {
	return scheduleSettings(o.Rate, o.Decay, o.Bound, Settings{"epoch": float64(o.Epoch)})
}

// With implements [Tunable].
func (RSVRG) With(s Settings) Tunable {
	return RSVRG{s["rate"], s["decay"], s["bound"], int(s["epoch"])}
}

// Start implements [Optimizer].
func (o RSVRG) Start(it *Iterate) (Step, error) {
	rate, err := newSchedule(o)
	if err != nil {
		return nil, err
	}
	epoch := it.epoch(o.Epoch)
	snapshot, full, step := it.newPosition(), it.newTangent(), it.newTangent()
	carry := newTransport(it)
	var then Gradient
	return func() error {
		if it.steps%epoch == 0 {
			if err := it.beginEpoch(full); err != nil {
				return err
			}
			copy(snapshot.point.data, it.here.point.data)
			copy(snapshot.factor.Data, it.here.factor.Data)
			snapshot.valid = true
			carry.reset()
			copy(step.data, full.data)
		} else {
			g := it.Gradient()
			it.batchGradient(&then, snapshot)
			floats.Sub(then.frame.data, full.data)
			if !g.Finite() || !then.Finite() || carry.apply(step, then.frame) != nil {
				return it.diverge()
			}
			floats.SubTo(step.data, g.frame.data, step.data)
		}
		floats.Scale(-rate.at(it.steps), step.data)
		if err := rate.move(it, step); err != nil {
			return err
		}
		carry.follow(it.exp)
		return nil
	}, nil
}

// epoch returns the steps between full gradients, given a solver's setting.
func (it *Iterate) epoch(setting int) int {
	return cmp.Or(setting, (it.problem.Samples+it.problem.Batch-1)/it.problem.Batch)
}

// beginEpoch copies the full gradient into dst, unless the run ends here.
func (it *Iterate) beginEpoch(dst tangent) error {
	g := it.FullGradient()
	switch {
	case !g.Finite():
		return it.diverge()
	case it.Tolerance > 0 && it.Converged():
		return Converged
	}
	copy(dst.data, g.frame.data)
	return nil
}

// transport carries tangent vectors from a snapshot to the current point along the geodesic between them,
// which is not the path that the frame took. If that path multiplied the factor by W = PR, with P positive
// definite and R orthogonal, then P alone is the geodesic, and the frames differ by the rotation R.
type transport struct {
	path, a, b batch.Matrices
	values     []float64
}

func newTransport(it *Iterate) *transport {
	return &transport{it.newMatrices(), it.newMatrices(), it.newMatrices(), make([]float64, it.problem.Matrices*it.problem.Dim)}
}

func (t *transport) reset() {
	clear(t.path.Data)
	for k := range t.path.N {
		for i := range t.path.Rows {
			t.path.At(k)[i*t.path.Rows+i] = 1
		}
	}
}

func (t *transport) follow(move batch.Matrices) {
	batch.Mul(t.a, t.path, move)
	t.path, t.a = t.a, t.path
}

func (t *transport) apply(dst, v tangent) error {
	batch.MulSym(t.a, t.path, t.path.T())
	if err := batch.SymEig(t.values, t.b, t.a); err != nil {
		return err
	}
	d := t.path.Rows
	for i, value := range t.values {
		// The largest eigenvalue of each matrix is the last, and is overwritten last.
		t.values[i] = 1 / math.Sqrt(max(value, epsilon*t.values[i/d*d+d-1]))
	}
	batch.Spectral(t.a, t.b, t.values)
	batch.Mul(t.b, t.a, t.path)
	batch.Congruence(dst.Matrices, v.Matrices, t.b)
	copy(dst.Vector, v.Vector)
	return nil
}
