package spd

import (
	"cmp"
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/memory"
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
	r, _, err := Of(x, false).centre(ctx, o, false)
	return r, err
}

// centre checks and reduces the input of Mean or Median.
func (x Matrices) centre(ctx context.Context, o MeanOptions, isMedian bool) (MeanResult, Subspace, error) {
	find, need := mean, x.meanMemory()
	if isMedian { // which holds a pull for each matrix too, and cannot work from a sample
		find, need = median, memory.Matrices(5*x.Len()+30, x.forms.Rows)
	}
	o, err := x.settings(ctx, o, need)
	if err != nil {
		return MeanResult{}, Subspace{}, err
	}

	x, weights, renumber := x.weighed(o.Weights)
	gather := wholePile
	if x.isLarge() && !isMedian {
		gather = sampledPile
	}
	p, space, err := gather(ctx, x, weights, o.Metric)
	if err != nil {
		return MeanResult{}, space, renumber(err)
	}
	if o.Start != nil && space.Removed() > 0 {
		if o.Start, err = space.projectSym(ctx, o.Start); err != nil {
			return MeanResult{}, space, errStart(err)
		}
	}

	r, err := find(ctx, p, o)
	if err != nil {
		return r, space, renumber(err)
	}
	r.Matrix = space.liftSym(r.Matrix)
	return r, space, nil
}

// settings checks x, o and the memory, and returns o with its defaults and with weights that add up to 1.
func (x Matrices) settings(ctx context.Context, o MeanOptions, need float64) (MeanOptions, error) {
	var errShape error
	if x.read == nil {
		errShape = checkShape(x.forms)
	}
	if err := cmp.Or(o.Metric.check(), errShape, memory.Admit(ctx, need, x.forms.Data)); err != nil {
		return o, err
	}
	weights, err := normalizeWeights(o.Weights, x.Len())
	if err = cmp.Or(err, checkIteration(o.Tolerance, o.MaxSteps)); err != nil {
		return o, err
	}

	o.Weights = weights
	o.Tolerance = cmp.Or(o.Tolerance, 1e-10)
	o.MaxSteps = cmp.Or(o.MaxSteps, 1000)
	return o, nil
}

// weighed returns the matrices whose weight is not 0, their weights, and what makes an error about them count in x.
func (x Matrices) weighed(weights []float64) (Matrices, []float64, func(error) error) {
	if !slices.Contains(weights, 0) {
		return x, weights, func(err error) error { return err }
	}

	var places []int
	for i, w := range weights {
		if w > 0 {
			places = append(places, i)
		}
	}
	return x.Select(places), at(weights, places), func(err error) error { return renumbered(err, places) }
}

func mean(ctx context.Context, p pile, o MeanOptions) (MeanResult, error) {
	switch {
	case p.x.N == 1:
		return MeanResult{Matrix: weightedSum(p.x, p.weights).Sym(0), Converged: true}, nil
	case o.Metric == Euclidean:
		return flatMean(ctx, p, func(piece factored) (batch.Matrices, error) { return piece.x, nil })
	case o.Metric == LogEuclidean:
		return logEuclideanMean(ctx, p)
	case o.Metric == BuresWasserstein && o.Start == nil:
		return wassersteinMean(ctx, p, weightedSum(p.x, p.weights), o)
	}

	start, err := startOfMean(p, o)
	if err != nil {
		return MeanResult{}, errStart(err)
	}
	if o.Metric == BuresWasserstein {
		return wassersteinMean(ctx, p, gram(start), o)
	}
	return newtonMean(ctx, p, start, o)
}

// normalizeWeights leaves nil, which stands for equal ones.
func normalizeWeights(weights []float64, n int) ([]float64, error) {
	if weights == nil {
		return nil, nil
	}
	if len(weights) != n {
		return nil, fault.Inputf("there are %d weights for %d matrices", len(weights), n)
	}
	w, largest := make([]float64, n), floats.Max(weights)
	for i, v := range weights {
		if !(v >= 0) || math.IsInf(v, 0) {
			return nil, fault.Inputf("weight %d is %g; weights must be finite and not negative", i+1, v)
		}
		w[i] = v / largest
	}
	if largest == 0 {
		return nil, fault.Inputf("all the weights are zero")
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

// flatMean averages the images of the matrices. It merges the mean and variance of each piece into those of the pieces
// before, by the update of Chan, Golub and LeVeque (1979), in which nothing cancels.
func flatMean(ctx context.Context, p pile, imagesOf func(factored) (batch.Matrices, error)) (MeanResult, error) {
	mean := batch.New(1, p.x.Rows, p.x.Rows)
	gap := make([]float64, len(mean.Data))
	var seen, variance float64

	err := p.each(ctx, func(piece factored, weights []float64) error {
		images, err := imagesOf(piece)
		if err != nil {
			return err
		}
		own, weight := weightedSum(images, weights), floats.Sum(weights)
		floats.Scale(1/weight, own.Data)
		for i, w := range weights {
			floats.SubTo(gap, images.At(i), own.Data)
			variance += w * floats.Dot(gap, gap)
		}

		floats.SubTo(gap, own.Data, mean.Data)
		if seen > 0 {
			variance += seen * weight / (seen + weight) * floats.Dot(gap, gap)
		}
		seen += weight
		floats.AddScaled(mean.Data, weight/seen, gap)
		return nil
	})
	return MeanResult{Matrix: mean.Sym(0), Variance: variance, Converged: true}, err
}

// logEuclideanMean is expm(Σ w·logm X) (Arsigny, Fillard, Pennec and Ayache, 2007).
func logEuclideanMean(ctx context.Context, p pile) (MeanResult, error) {
	// A size far from 1 would take digits from every logarithm, so it is set aside as a power of two.
	var level float64
	for i, w := range p.weights {
		level += w * meanLogDiagonal(p.l.Slice(i, i+1))
	}
	unit := math.Ldexp(1, int(level/math.Ln2))

	r, err := flatMean(ctx, p, func(piece factored) (batch.Matrices, error) {
		l := piece.l.Clone()
		floats.Scale(1/unit, l.Data)
		return logarithms(ctx, l)
	})
	if err != nil {
		return MeanResult{}, err
	}

	mean, err := exponential(viewOf(r.Matrix))
	floats.ScaleTo(viewOf(r.Matrix).Data, unit*unit, mean.Data)
	return r, err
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
func errStart(err error) error { return fault.Inputf("the start: %v", err) }

// startOfMean returns the Cholesky factor of the first iterate.
func startOfMean(p pile, o MeanOptions) (batch.Matrices, error) {
	if o.Start != nil {
		start, err := factorsOf(o.Start)
		if err != nil {
			return start, err
		}
		return start, checkSameSize(start, p.x)
	}

	// Average the shapes at determinant 1, so that no large matrix swamps the others.
	weights, level := make([]float64, p.x.N), 0.0
	for i := range weights {
		size := meanLogDiagonal(p.l.Slice(i, i+1))
		weights[i] = p.weights[i] * math.Exp(-2*size)
		level += p.weights[i] * size
	}
	start := batch.New(1, p.x.Rows, p.x.Rows)
	err := batch.Cholesky(start, weightedSum(p.x, weights))

	// Then restore the mean log-determinant, which is that of the affine-invariant mean.
	floats.Scale(math.Exp(level-meanLogDiagonal(start)), start.Data)
	return start, err
}

// meanLogDiagonal is logdet(L)/d for a triangular L. It takes one logarithm in place of d, and keeps the product's
// exponent apart so that it cannot overflow.
func meanLogDiagonal(l batch.Matrices) float64 {
	product, exponent := 1.0, 0
	for j := range l.Rows {
		var e int
		product, e = math.Frexp(product * l.Data[j*l.Rows+j])
		exponent += e
	}
	return (math.Log(product) + math.Ln2*float64(exponent)) / float64(l.Rows)
}
