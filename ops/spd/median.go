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

// A medianSearch takes Newton steps on the cost Σ w_i·d_i, where d_i is the distance to matrix i. With the pull
// p_i = −∇(d_i²/2) and the stiffness s_i = w_i/d_i,
//
//	descent = Σ s_i·p_i,  Hessian = Σ s_i·(∇²(d_i²/2) − p_i·p_i'/d_i²).
//
// The cost has a corner at each matrix, which steps would only creep towards, so the search also tries the nearest
// matrix itself.
type medianSearch struct {
	metric  Metric
	data    batch.Matrices // factors; for a flat metric, the matrices or their logarithms
	weights []float64
	order   []int   // of the channels in the factors, for the Bures-Wasserstein metric
	curved  *newton // for the affine-invariant and Stein metrics
	view            // the last one taken
}

// A view is a stack as seen from one point, in coordinates that are orthonormal there.
type view struct {
	point     frame // for a flat metric, a is the point itself
	pulls     batch.Matrices
	distances []float64
	held      float64   // the weight of the matrices that the point coincides with
	stiffness []float64 // zero for those
	descent   batch.Matrices
	cost      float64
	residual  float64
}

func median(ctx context.Context, p pile, o MeanOptions) (MeanResult, error) {
	rough, err := mean(ctx, p, MeanOptions{Metric: o.Metric, Start: o.Start, Tolerance: o.Tolerance, MaxSteps: 20})
	if err != nil || p.x.N == 1 {
		return rough, err
	}

	s, err := newMedianSearch(ctx, p, o.Metric)
	if err != nil {
		return MeanResult{}, err
	}
	start, err := s.pointOf(ctx, viewOf(rough.Matrix))
	if err != nil {
		return MeanResult{}, cmp.Or(ctx.Err(), errTooFar)
	}
	r, err := s.run(ctx, start, o)
	if err == nil && o.Metric == Stein {
		r, err = s.tryCorners(ctx, r, o)
	}
	if err != nil {
		return MeanResult{}, err
	}

	matrix, err := s.matrixOf(s.point.a)
	if s.held > 0 { // then the median is that matrix, to the bit
		matrix = weightedSum(p.x.Slice(s.nearest(), s.nearest()+1), []float64{1})
	}
	r.Matrix = matrix.Sym(0)
	return r, err
}

func newMedianSearch(ctx context.Context, p pile, metric Metric) (s *medianSearch, err error) {
	n := p.x.N
	s = &medianSearch{metric: metric, data: p.l, weights: p.weights}
	s.view = view{pulls: like(p.l), distances: make([]float64, n), stiffness: make([]float64, n)}

	switch metric {
	case Euclidean:
		s.data = like(p.x)
		batch.Symmetrize(s.data, p.x)
	case LogEuclidean:
		s.data, err = logarithms(ctx, p.l)
	case BuresWasserstein:
		s.order = byFallingVariance(p.x)
		s.data, err = p.reordered(ctx, s.order)
	case AffineInvariant, Stein:
		s.curved = newNewton(p.l, slices.Repeat([]float64{1}, n), metric)
		s.curved.pulls = s.pulls
	}
	return s, err
}

// pointOf puts a matrix in the form of the search's data.
func (s *medianSearch) pointOf(ctx context.Context, m batch.Matrices) (batch.Matrices, error) {
	switch s.metric {
	case Euclidean:
		return m, nil
	case BuresWasserstein:
		return anyFactors(ctx, permuted(m, s.order))
	}

	l := like(m)
	if err := batch.Cholesky(l, m); err != nil || s.metric != LogEuclidean {
		return l, err
	}
	return logarithms(ctx, l)
}

// matrixOf undoes pointOf.
func (s *medianSearch) matrixOf(point batch.Matrices) (batch.Matrices, error) {
	switch s.metric {
	case Euclidean:
		return point, nil
	case LogEuclidean:
		return exponential(point)
	case BuresWasserstein:
		return permuted(gram(point), argsort(s.order)), nil
	}
	return gram(point), nil
}

func (s *medianSearch) run(ctx context.Context, start batch.Matrices, o MeanOptions) (r MeanResult, err error) {
	if err := s.look(ctx, s.frameOf(start)); err != nil {
		return r, err
	}

	tried, moved := map[int]bool{}, true
	for ; s.residual > o.Tolerance && r.Steps < o.MaxSteps && moved; r.Steps++ {
		if moved, err = s.step(ctx, tried, o.Tolerance); err != nil {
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
	r.Residual = s.residual
	r.Converged = s.residual <= o.Tolerance || !moved && s.residual < roundingLimit
	return r, nil
}

// step moves to the nearest matrix, if that is better and has not been tried, or else along Newton's direction. If
// nothing is better, it stays.
func (s *medianSearch) step(ctx context.Context, tried map[int]bool, tolerance float64) (moved bool, err error) {
	const shortest = 1e-12 // share of a step
	from, nearest := s.view, s.nearest()
	direction, err := s.direction(ctx, tolerance)
	if err != nil {
		return false, err
	}

	if !tried[nearest] {
		tried[nearest] = true
		moved, err = s.try(ctx, from, s.corner(nearest))
	}
	for t := 1.0; !moved && err == nil && t > shortest; t /= 2 {
		moved, err = s.try(ctx, from, s.along(from.point, direction, t))
	}
	if moved || err != nil {
		return moved, err
	}
	return false, s.look(ctx, from.point)
}

// tryCorners goes on from a matrix that is better than the end of a run. The Stein distance is concave along its own
// direction, so the matrices can be lower than a stationary point between them. It tries those that pull hardest.
func (s *medianSearch) tryCorners(ctx context.Context, r MeanResult, o MeanOptions) (MeanResult, error) {
	const most = 16
	end, order := s.view, argsort(s.stiffness)
	best := end
	for _, k := range order[max(0, len(order)-most):] {
		if err := s.look(ctx, s.corner(k)); err != nil {
			return r, err
		}
		if s.cost < (1-costRounding)*best.cost {
			best = s.view
		}
	}

	if best.cost == end.cost {
		return r, s.look(ctx, end.point)
	}
	return s.run(ctx, best.point.a, o)
}

// costRounding is the share of the cost within which two values of it cannot be told apart.
const costRounding = 1e-12

// try looks from a point, and reports whether it is better than that of another view.
func (s *medianSearch) try(ctx context.Context, from view, at frame) (bool, error) {
	err := s.look(ctx, at)

	// Near the median the cost changes by less than its rounding error, and the gradient decides.
	noise := costRounding * from.cost
	lower := s.cost < from.cost-noise
	flatter := s.cost <= from.cost+noise && s.residual < 0.999*from.residual
	return lower || flatter, err
}

func (s *medianSearch) nearest() int { return floats.MinIdx(s.distances) }

// corner is the point of matrix k.
func (s *medianSearch) corner(k int) frame { return s.frameOf(s.data.Slice(k, k+1).Clone()) }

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
func (s *medianSearch) look(ctx context.Context, at frame) error {
	const coincident = 1e-11 // beside the point's size, a distance that is only rounding
	s.point = at
	measure, size := s.measureFlat, norm(at.a.Data)
	if s.curved != nil { // in its own frame the point is I
		measure, size = s.measureCurved, math.Sqrt(float64(at.a.Rows))
	}
	err := measure(ctx)

	s.cost = floats.Dot(s.weights, s.distances)
	s.held, s.descent = 0, like(at.a)
	for i, w := range s.weights {
		s.stiffness[i] = w / s.distances[i]
		if s.distances[i] <= coincident*size {
			s.held += w
			s.stiffness[i] = 0
		}
		floats.AddScaled(s.descent.Data, s.stiffness[i], s.pulls.At(i))
	}

	// At a corner, the matrix there holds the point against any pull up to its weight.
	s.residual = max(0, norm(s.descent.Data)-s.held)
	return err
}

// measureCurved sets the distances and pulls, which are those of the mean's cost.
func (s *medianSearch) measureCurved(ctx context.Context) error {
	err := s.curved.evaluate(ctx, s.point)
	for i, cost := range s.curved.cost {
		s.distances[i] = math.Sqrt(cost)
		if s.metric == Stein {
			s.distances[i] *= math.Sqrt(steinStretch)
		}
	}
	return err
}

// measureFlat sets the distances and pulls, where a pull is a plain difference.
func (s *medianSearch) measureFlat(ctx context.Context) error {
	return eachChunk(ctx, s.data, func(c *chunk) error {
		if s.metric == BuresWasserstein {
			c.align(s.data, s.point.a)
		} else {
			copy(c.b.Data, c.of(s.data).Data)
		}
		gaps(s.distances[c.lo:c.hi], c.b, s.point.a.Data)
		copy(c.of(s.pulls).Data, c.b.Data)
		return nil
	})
}

// direction returns the Newton step, or from a corner the step of Vardi and Zhang (2000).
func (s *medianSearch) direction(ctx context.Context, tolerance float64) (batch.Matrices, error) {
	total := floats.Sum(s.stiffness)
	if s.held > 0 {
		step := s.descent.Clone()
		floats.Scale(s.residual/norm(step.Data)/total, step.Data)
		return step, nil
	}

	if s.curved != nil {
		for i, stiffness := range s.stiffness {
			floats.Scale(stiffness, s.curved.kernels.At(i))
		}
	}
	return conjugateGradients(s.descent, tolerance, func(v batch.Matrices) (batch.Matrices, error) {
		return s.hessianTimes(ctx, v, total)
	})
}

// hessianTimes is given the total stiffness.
func (s *medianSearch) hessianTimes(
	ctx context.Context, v batch.Matrices, total float64,
) (hv batch.Matrices, err error) {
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
		along := floats.Dot(s.pulls.At(i), v.Data) / distance
		floats.AddScaled(hv.Data, -s.stiffness[i]*along/distance, s.pulls.At(i))
	}
	return hv, err
}
