package spd

import (
	"cmp"
	"context"
	"math"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/ops/batch"
)

// MeanOptions are the settings of Mean and Median. The zero value has the affine-invariant metric and
// equal weights.
type MeanOptions struct {
	Metric    Metric
	Weights   []float64     // one for each matrix, none negative; only their ratios matter
	Start     mat.Symmetric // where an iteration starts; by default, near the arithmetic mean
	Tolerance float64       // the Residual at which an iteration stops; by default 1e-10
	MaxSteps  int           // by default 1000
}

// A MeanResult is a mean and how it was reached.
type MeanResult struct {
	Matrix   *mat.SymDense
	Variance float64 // the weighted mean of the squared distances to Matrix
	Steps    int     // 0 for a closed form
	Residual float64 // the relative size of the gradient at Matrix, which has no units
	// Converged reports that Residual is within the tolerance, or else that it is under 1e-6 and rounding
	// allows no less.
	Converged bool
}

// roundingLimit is the largest residual that counts as convergence once no step reduces it.
const roundingLimit = 1e-6

// Mean returns the matrix with the least weighted sum of squared distances to the matrices of x.
// An iteration that runs out of steps is no error: see Converged.
//
// A matrix of weight 0 is not looked at. A null space that the others share is projected out, as by
// [Reduce], and stays in the result. See also [Metric.AllowsSingular].
func Mean(ctx context.Context, x batch.Matrices, o MeanOptions) (MeanResult, error) {
	r, _, err := centre(ctx, x, o, mean)
	return r, err
}

// A centreFinder is given valid matrices, their factors, and settings that are all filled in.
type centreFinder func(ctx context.Context, x, l batch.Matrices, o MeanOptions) (MeanResult, error)

// centre checks and reduces the input of Mean or Median.
func centre(ctx context.Context, x batch.Matrices, o MeanOptions, find centreFinder) (r MeanResult, space Subspace, err error) {
	if err := cmp.Or(o.Metric.check(), admit(ctx, x, MeanMemory(x.N, x.Rows))); err != nil {
		return r, space, err
	}
	if o.Weights, err = normalizeWeights(o.Weights, x.N); err != nil {
		return r, space, err
	}
	if !(o.Tolerance >= 0) || o.MaxSteps < 0 {
		return r, space, Inputf("the tolerance (%g) and the step limit (%d) must not be negative", o.Tolerance, o.MaxSteps)
	}
	o.Tolerance, o.MaxSteps = cmp.Or(o.Tolerance, 1e-10), cmp.Or(o.MaxSteps, 1000)
	x, places := weighed(x, o.Weights)
	stacks := []batch.Matrices{x}
	o.Weights = weightsAt(o.Weights, places)
	l, space, err := factorsUnder(ctx, o.Metric, stacks)
	if err != nil {
		return r, space, Renumber(err, func(i int) int { return places[i] })
	}
	if o.Start != nil && space.Removed() > 0 {
		if o.Start, err = space.projectSym(ctx, o.Start); err != nil {
			return r, space, errStart(err)
		}
	}
	if r, err = find(ctx, stacks[0], l[0], o); err == nil {
		r.Matrix = space.liftSym(r.Matrix)
	}
	return r, space, err
}

// weighed returns the matrices whose weight is not 0, and their places.
func weighed(x batch.Matrices, weights []float64) (some batch.Matrices, places []int) {
	for i, w := range weights {
		if w > 0 {
			places = append(places, i)
		}
	}
	if len(places) == x.N {
		return x, places
	}
	return x.Take(places), places
}

func mean(ctx context.Context, x, l batch.Matrices, o MeanOptions) (MeanResult, error) {
	switch {
	case x.N == 1:
		return MeanResult{Matrix: weightedSum(x, o.Weights).Sym(0), Converged: true}, nil
	case o.Metric == Euclidean:
		mean, variance := flatMean(x, o.Weights)
		return MeanResult{Matrix: mean.Sym(0), Variance: variance, Converged: true}, nil
	case o.Metric == LogEuclidean:
		return logEuclideanMean(ctx, l, o.Weights)
	case o.Metric == BuresWasserstein && o.Start == nil:
		return wassersteinMean(ctx, x, l, weightedSum(x, o.Weights), o)
	}
	start, err := startOfMean(x, l, o)
	if err != nil {
		return MeanResult{}, errStart(err)
	}
	if o.Metric == BuresWasserstein {
		return wassersteinMean(ctx, x, l, gram(start), o)
	}
	return newtonMean(ctx, l, start, o)
}

func normalizeWeights(weights []float64, n int) ([]float64, error) {
	w := make([]float64, n)
	if weights == nil {
		floats.AddConst(1/float64(n), w)
		return w, nil
	}
	if len(weights) != n {
		return nil, Inputf("there are %d weights for %d matrices", len(weights), n)
	}
	largest := floats.Max(weights)
	for i, v := range weights {
		if !(v >= 0) || math.IsInf(v, 0) {
			return nil, Inputf("weight %d is %g; weights must be finite and not negative", i+1, v)
		}
		w[i] = v / largest
	}
	if largest == 0 {
		return nil, Inputf("all the weights are zero")
	}
	floats.Scale(1/floats.Sum(w), w)
	return w, nil
}

func weightedSum(x batch.Matrices, w []float64) batch.Matrices {
	sum := batch.New(1, x.Rows, x.Cols)
	for i, wi := range w {
		floats.AddScaled(sum.Data, wi, x.At(i))
	}
	batch.Symmetrize(sum, sum)
	return sum
}

func flatMean(x batch.Matrices, w []float64) (mean batch.Matrices, variance float64) {
	mean = weightedSum(x, w)
	gap := make([]float64, len(mean.Data))
	for i, wi := range w {
		floats.SubTo(gap, x.At(i), mean.Data)
		variance += wi * floats.Dot(gap, gap)
	}
	return mean, variance
}

func logEuclideanMean(ctx context.Context, l batch.Matrices, w []float64) (MeanResult, error) {
	// A size far from 1 would take digits from every logarithm, so it is set aside as a power of two.
	var level float64
	for i, wi := range w {
		level += wi * meanLogDiagonal(l.Slice(i, i+1))
	}
	unit := math.Ldexp(1, int(level/math.Ln2))
	l = l.Clone()
	floats.Scale(1/unit, l.Data)
	logs, err := logarithms(ctx, l)
	if err != nil {
		return MeanResult{}, err
	}
	mean, variance := flatMean(logs, w)
	if mean, err = exponential(mean); err != nil {
		return MeanResult{}, err
	}
	floats.Scale(unit*unit, mean.Data)
	return MeanResult{Matrix: mean.Sym(0), Variance: variance, Converged: true}, nil
}

// exponential undoes logarithms for one matrix.
func exponential(log batch.Matrices) (batch.Matrices, error) {
	e, err := eigenOf(log)
	if err != nil {
		return log, err
	}
	// The logarithms hold each direction to within rounding, so channels 1e16 times weaker than others are lost.
	m := e.exp(1)
	if Validate(m) != nil {
		return m, errTooFar
	}
	return m, nil
}

// logarithms returns logm(L L') for each factor.
func logarithms(ctx context.Context, l batch.Matrices) (batch.Matrices, error) {
	logs := like(l)
	return logs, eachChunk(ctx, l, func(c *chunk) error {
		copy(c.a.Data, c.of(l).Data)
		spectrum(c.ctx, c.values, c.b, c.a, c.c, false)
		batch.Spectral(c.of(logs), c.b, c.values)
		return nil
	})
}

// errStart keeps only the text of an error, so that the start is not taken for a matrix of the stack.
func errStart(err error) error { return Inputf("the start: %v", err) }

// startOfMean returns the Cholesky factor of the first iterate.
func startOfMean(x, l batch.Matrices, o MeanOptions) (batch.Matrices, error) {
	if o.Start != nil {
		start, err := factorsOf(o.Start)
		if err != nil {
			return start, err
		}
		return start, checkSameSize(start, x)
	}
	start := batch.New(1, x.Rows, x.Rows)
	// Average the shapes at determinant 1, so that no large matrix swamps the others, then restore the
	// mean log-determinant, which is that of the affine-invariant mean.
	w, level := make([]float64, x.N), 0.0
	for i := range w {
		size := meanLogDiagonal(l.Slice(i, i+1))
		w[i] = o.Weights[i] * math.Exp(-2*size)
		level += o.Weights[i] * size
	}
	err := batch.Cholesky(start, weightedSum(x, w))
	floats.Scale(math.Exp(level-meanLogDiagonal(start)), start.Data)
	return start, err
}

func meanLogDiagonal(l batch.Matrices) float64 {
	product, exponent := 1.0, 0
	for j := range l.Rows {
		var e int
		product, e = math.Frexp(product * l.Data[j*l.Rows+j])
		exponent += e
	}
	return (math.Log(product) + math.Ln2*float64(exponent)) / float64(l.Rows)
}

// factorsOf validates single matrices and returns their Cholesky factors.
func factorsOf(matrices ...mat.Matrix) (batch.Matrices, error) {
	x, err := Stack(matrices...)
	if err != nil {
		return x, err
	}
	return factorize(context.Background(), x)
}
