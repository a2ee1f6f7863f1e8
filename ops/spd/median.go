package spd

import (
	"cmp"
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/ops/batch"
)

// Median returns the matrix with the least weighted sum of distances to the matrices of x. Unlike the mean,
// it cannot be carried far off by a minority of them. It treats weights and a shared null space as [Mean] does.
//
// The Residual is the length of the weighted sum of the unit vectors towards the matrices, less the weight of
// any that the median coincides with.
func Median(ctx context.Context, x batch.Matrices, o MeanOptions) (MeanResult, error) {
	r, _, err := Of(x, false).centre(ctx, o, true)
	return r, err
}

// A view is a stack as seen from one point, in coordinates that are orthonormal there.
type view struct {
	point     frame          // for a flat metric, a is the point itself
	pulls     batch.Matrices // minus the gradient of half of each squared distance
	distances []float64
	held      float64        // the weight of the matrices that the point coincides with
	stiffness []float64      // each matrix's weight over its distance, or 0 for those
	descent   batch.Matrices // minus the gradient of the sum of the other distances
	cost      float64
	residual  float64
}

// A medianSearch takes Newton steps on the sum of distances. That sum has a corner at each matrix, which steps
// would only creep towards, so the search also tries the nearest matrix itself.
type medianSearch struct {
	metric  Metric
	data    batch.Matrices // Cholesky factors; for a flat metric, the matrices or their logarithms
	weights []float64
	curved  *newton // for the affine-invariant and Stein metrics
	view            // the last one taken
}

func median(ctx context.Context, p pile, o MeanOptions) (MeanResult, error) {
	x, l := p.x, p.l
	o.Weights = p.weights
	r, err := mean(ctx, p, MeanOptions{Metric: o.Metric, Start: o.Start, Tolerance: o.Tolerance, MaxSteps: 20})
	if err != nil || x.N == 1 {
		return r, err
	}
	s, start, matrixAt, err := newMedianSearch(ctx, x, l, batch.Of(r.Matrix.RawSymmetric().Data, 1, x.Rows, x.Rows), o)
	if err == nil {
		r, err = s.run(ctx, start, o)
	}
	if err == nil && o.Metric == Stein {
		r, err = s.tryCorners(ctx, r, o)
	}
	if err != nil {
		return MeanResult{}, err
	}
	matrix, err := matrixAt(s.point.a)
	if s.held > 0 {
		matrix = weightedSum(x.Slice(s.nearest(), s.nearest()+1), []float64{1})
	}
	r.Matrix = matrix.Sym(0)
	return r, err
}

// newMedianSearch also returns the point of the matrix start, and the function that gives a point's matrix.
func newMedianSearch(ctx context.Context, x, l, start batch.Matrices, o MeanOptions) (s *medianSearch, point batch.Matrices, matrixAt func(batch.Matrices) (batch.Matrices, error), err error) {
	s = &medianSearch{metric: o.Metric, data: l, weights: o.Weights}
	s.pulls, s.distances, s.stiffness = like(l), make([]float64, l.N), make([]float64, l.N)
	order := argsort(make([]int, x.Rows))
	if o.Metric == BuresWasserstein {
		order = byFallingVariance(x)
		s.data, err = reordered(ctx, x, l, order)
	}
	if point = like(start); o.Metric.AllowsSingular() && err == nil {
		point, err = anyFactors(ctx, permuted(start, order))
	} else if err == nil {
		err = batch.Cholesky(point, start)
	}
	if err != nil {
		return nil, point, nil, cmp.Or(ctx.Err(), errTooFar)
	}
	matrixAt = func(a batch.Matrices) (batch.Matrices, error) { return permuted(gram(a), argsort(order)), nil }
	switch o.Metric {
	case Euclidean:
		s.data, point = like(x), start
		batch.Symmetrize(s.data, x)
		matrixAt = func(a batch.Matrices) (batch.Matrices, error) { return a, nil }
	case LogEuclidean:
		if s.data, err = logarithms(ctx, l); err == nil {
			point, err = logarithms(ctx, point)
		}
		matrixAt = exponential
	case AffineInvariant, Stein:
		s.curved = newNewton(l, slices.Repeat([]float64{1}, l.N), o.Metric)
		s.curved.pulls = s.pulls
	}
	return s, point, matrixAt, err
}

func (s *medianSearch) run(ctx context.Context, start batch.Matrices, o MeanOptions) (r MeanResult, err error) {
	if err := s.look(ctx, s.frameOf(start)); err != nil {
		return r, err
	}
	tried, stalled := map[int]bool{}, false
	for ; s.residual > o.Tolerance && r.Steps < o.MaxSteps && !stalled; r.Steps++ {
		from, k := s.view, s.nearest()
		step, err := s.direction(ctx, o.Tolerance)
		if err != nil {
			return r, err
		}
		moved := false
		if !tried[k] {
			tried[k] = true
			moved, err = s.try(ctx, from, s.frameOf(s.data.Slice(k, k+1).Clone()))
		}
		for t := 1.0; !moved && err == nil && t > 1e-12; t /= 2 {
			moved, err = s.try(ctx, from, s.along(from.point, step, t))
		}
		if stalled = !moved; stalled && err == nil {
			err = s.look(ctx, from.point)
		}
		if err != nil {
			return r, err
		}
	}
	if math.IsNaN(s.residual) {
		return r, errTooFar
	}
	for i, distance := range s.distances {
		r.Variance += s.weights[i] * distance * distance
	}
	if s.metric == Stein {
		r.Variance /= steinStretch
	}
	r.Residual, r.Converged = s.residual, s.residual <= o.Tolerance || stalled && s.residual < roundingLimit
	return r, nil
}

// tryCorners goes on from a matrix that is better than the end of a run. The Stein distance is concave along its own
// direction, so the matrices can be lower than a stationary point between them. It tries those that pull hardest.
func (s *medianSearch) tryCorners(ctx context.Context, r MeanResult, o MeanOptions) (MeanResult, error) {
	const most = 16
	end, order := s.view, argsort(s.stiffness)
	best := end
	for _, k := range order[max(0, len(order)-most):] {
		if err := s.look(ctx, s.frameOf(s.data.Slice(k, k+1).Clone())); err != nil {
			return r, err
		}
		if s.cost < (1-1e-12)*best.cost {
			best = s.view
		}
	}
	if best.cost == end.cost {
		return r, s.look(ctx, end.point)
	}
	return s.run(ctx, best.point.a, o)
}

// try looks from a point, and reports whether it is better than that of another view.
func (s *medianSearch) try(ctx context.Context, from view, at frame) (bool, error) {
	err := s.look(ctx, at)
	// Near the median the cost changes by less than its rounding error, and the gradient decides.
	noise := 1e-12 * from.cost
	return s.cost < from.cost-noise || s.cost <= from.cost+noise && s.residual < 0.999*from.residual, err
}

func (s *medianSearch) nearest() int { return floats.MinIdx(s.distances) }

func (s *medianSearch) frameOf(a batch.Matrices) frame {
	if s.curved != nil {
		return frameOf(a)
	}
	return frame{a: a}
}

func (s *medianSearch) along(at frame, step batch.Matrices, t float64) frame {
	if s.curved == nil {
		next := at.a.Clone()
		floats.AddScaled(next.Data, t, step.Data)
		return frame{a: next}
	}
	e, _ := eigenOf(step) // a step that is not finite gives a point that try rejects
	return at.moved(e, t*min(1, longestStep/floats.Norm(e.values, math.Inf(1))))
}

// steinStretch times the S-divergence is the squared affine-invariant distance, between close matrices.
const steinStretch = 8

// look takes the view from a point.
func (s *medianSearch) look(ctx context.Context, at frame) (err error) {
	s.point = at
	size := math.Sqrt(float64(at.a.Rows))
	if s.curved != nil {
		err = s.curved.evaluate(ctx, at)
		for i, cost := range s.curved.cost {
			if s.distances[i] = math.Sqrt(cost); s.metric == Stein {
				s.distances[i] *= math.Sqrt(steinStretch)
			}
		}
	} else {
		size = norm(at.a.Data)
		err = eachChunk(ctx, s.data, func(c *chunk) error {
			if copy(c.b.Data, c.of(s.data).Data); s.metric == BuresWasserstein {
				c.align(s.data, at.a)
			}
			gaps(s.distances[c.lo:c.hi], c.b, at.a.Data)
			copy(c.of(s.pulls).Data, c.b.Data)
			return nil
		})
	}
	s.held, s.descent, s.cost = 0, like(at.a), floats.Dot(s.weights, s.distances)
	for i, w := range s.weights {
		if s.stiffness[i] = w / s.distances[i]; s.distances[i] <= 1e-11*size {
			s.held, s.stiffness[i] = s.held+w, 0
		}
		floats.AddScaled(s.descent.Data, s.stiffness[i], s.pulls.At(i))
	}
	s.residual = max(0, norm(s.descent.Data)-s.held)
	return err
}

// direction returns the Newton step, or from a corner the step of Vardi and Zhang.
func (s *medianSearch) direction(ctx context.Context, tolerance float64) (batch.Matrices, error) {
	total := floats.Sum(s.stiffness)
	if s.held > 0 {
		step := s.descent.Clone()
		floats.Scale(s.residual/norm(step.Data)/total, step.Data)
		return step, nil
	}
	for i := 0; s.curved != nil && i < s.data.N; i++ {
		floats.Scale(s.stiffness[i], s.curved.kernels.At(i))
	}
	return conjugateGradients(s.descent, tolerance, func(v batch.Matrices) (hv batch.Matrices, err error) {
		if s.curved != nil {
			hv, err = s.curved.hessianTimes(ctx, v)
		} else {
			hv = like(v)
			floats.ScaleTo(hv.Data, total, v.Data)
		}
		// A distance does not curve along its own direction, so matrices on one geodesic need damping.
		floats.AddScaled(hv.Data, 0.01*s.residual*total, v.Data)
		if s.metric == Stein {
			return hv, err // this distance is concave along its own direction, and the true Hessian indefinite
		}
		for i, distance := range s.distances {
			floats.AddScaled(hv.Data, -s.stiffness[i]*(floats.Dot(s.pulls.At(i), v.Data)/distance)/distance, s.pulls.At(i))
		}
		return hv, err
	})
}
