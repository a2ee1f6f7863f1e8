package spd

import (
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/ops/batch"
)

// A Subspace is what is left of the channels once a null space is taken out, such as the one that an
// average reference or a removed component gives every covariance of a recording. The zero value is the
// whole space.
type Subspace struct {
	// Basis is one d×r matrix Q with orthonormal columns. Within the subspace, a matrix X is Q'XQ.
	Basis batch.Matrices
}

// Reduce projects out the null space that all matrices of x share, whatever their channels' units. If they
// share none, it returns x itself and the zero Subspace. Like [Validate], it refuses a matrix that is not
// positive definite even then.
func Reduce(ctx context.Context, x batch.Matrices) (batch.Matrices, Subspace, error) {
	err := validate(ctx, x)
	if err == nil {
		return x, Subspace{}, nil
	}
	reduced, s, err := reduceAfter(ctx, err, x)
	if err != nil {
		return x, s, err
	}
	return reduced[0], s, nil
}

// reduceAfter is Reduce for stacks that together failed validation with the error fault.
func reduceAfter(ctx context.Context, fault error, stacks ...batch.Matrices) ([]batch.Matrices, Subspace, error) {
	var s Subspace
	for _, x := range stacks {
		if checkShape(x) != nil || checkSameSize(x, stacks[0]) != nil || ctx.Err() != nil {
			return nil, s, fault
		}
	}
	null, deviation, err := sharedNullSpace(stacks)
	if err != nil {
		return nil, s, err
	} else if null == nil {
		return nil, s, fault
	}
	null.paired = !slices.ContainsFunc(stacks, func(x batch.Matrices) bool { return !hasBlocks(x.At(0), x.Rows) || !hasBlocks(x.At(x.N-1), x.Rows) })
	s.Basis = complement(null, deviation)
	reduced := make([]batch.Matrices, len(stacks))
	for i, x := range stacks {
		if reduced[i], err = s.Project(ctx, x); err != nil {
			return nil, Subspace{}, err
		}
	}
	return reduced, s, nil
}

// reducedFactors returns the Cholesky factors of some stacks, less any null space that all share. It takes that
// out of the listed stacks too.
func reducedFactors(ctx context.Context, stacks []batch.Matrices) (l []batch.Matrices, s Subspace, err error) {
	l = make([]batch.Matrices, len(stacks))
	factorizeAll := func() (err error) {
		for i := 0; i < len(l) && err == nil; i++ {
			l[i], err = factorize(ctx, stacks[i])
		}
		return err
	}
	if err = factorizeAll(); err != nil {
		var reduced []batch.Matrices
		if reduced, s, err = reduceAfter(ctx, err, stacks...); err == nil {
			copy(stacks, reduced)
			err = factorizeAll()
		}
	}
	return l, s, err
}

// Removed returns the number of dimensions that the subspace leaves out.
func (s Subspace) Removed() int { return s.Basis.Rows - s.Basis.Cols }

// Project returns Q'XQ for each matrix X, and refuses the first for which that is not positive definite.
func (s Subspace) Project(ctx context.Context, x batch.Matrices) (batch.Matrices, error) {
	if s.Removed() == 0 {
		return x, validate(ctx, x)
	}
	if err := checkShape(x); err != nil {
		return x, err
	}
	if err := checkSameSize(x, s.Basis); err != nil {
		return x, err
	}
	d, r := s.Basis.Rows, s.Basis.Cols
	y := batch.New(x.N, r, r)
	return y, eachChunk(ctx, x, func(c *chunk) error {
		batch.Symmetrize(c.a, c.of(x))
		batch.Congruence(c.of(y), c.a, s.Basis)
		for i := c.lo; i < c.hi; i++ {
			if err := checkEntries(x.At(i), c.values[:d]); err != nil {
				return &MatrixError{i, err}
			}
			trial := batch.Of(c.b.Data[:r*r], 1, r, r)
			copy(trial.Data, y.At(i))
			lowerDiagonal(trial.Data, r, max(noiseFloor(x.At(i), d), noiseFloor(y.At(i), r)))
			if batch.Cholesky(trial, trial) != nil {
				return &MatrixError{i, whyNotDefinite(x, i, r)}
			}
		}
		return nil
	})
}

// Lift returns QYQ' for each matrix Y, which puts a result of the subspace back in terms of the channels.
func (s Subspace) Lift(y batch.Matrices) batch.Matrices {
	if s.Removed() == 0 {
		return y
	}
	x := batch.New(y.N, s.Basis.Rows, s.Basis.Rows)
	batch.Congruence(x, y, s.Basis.T())
	return x
}

func (s Subspace) projectSym(ctx context.Context, m mat.Symmetric) (*mat.SymDense, error) {
	x, err := Stack(m)
	if err == nil {
		x, err = s.Project(ctx, x)
	}
	if err != nil {
		return nil, err
	}
	return x.Sym(0), nil
}

func (s Subspace) liftSym(y *mat.SymDense) *mat.SymDense {
	return s.Lift(batch.Of(y.RawSymmetric().Data, 1, y.SymmetricDim(), y.SymmetricDim())).Sym(0)
}

// sharedNullSpace returns orthonormal vectors that every matrix takes to rounding error once the channels
// are divided by their typical deviations, and those deviations. It returns nil if there are none, or if
// the matrices are not positive semidefinite.
func sharedNullSpace(stacks []batch.Matrices) (null *nullSpace, deviation []float64, err error) {
	if deviation, err = typicalDeviations(stacks); err != nil || deviation == nil {
		return nil, nil, err
	}
	d := len(deviation)
	// eachScaled gives every matrix the same weight, however large it is.
	eachScaled := func(visit func(scaled batch.Matrices, original []float64)) {
		scaled := batch.New(1, d, d)
		for _, x := range stacks {
			for i := range x.N {
				level := 0.0
				for j, s := range deviation {
					row := floats.DivTo(scaled.Data[j*d:(j+1)*d], x.At(i)[j*d:(j+1)*d], deviation)
					floats.Scale(1/s, row)
					level += row[j] / float64(d)
				}
				if level > 0 {
					floats.Scale(1/level, scaled.Data)
					visit(scaled, x.At(i))
				}
			}
		}
	}
	mean, count, noise := batch.New(1, d, d), 0.0, 0.0
	eachScaled(func(scaled batch.Matrices, original []float64) {
		floats.Add(mean.Data, scaled.Data)
		count, noise = count+1, max(noise, noiseFloor(original, d))
	})
	floats.Scale(1/count, mean.Data)
	batch.Symmetrize(mean, mean)
	e, err := eigenOf(mean)
	if err != nil {
		return nil, nil, nil //nolint:nilerr // validation has a better message
	}
	// Rounding that the entries do not show, such as that of a text file, shows as negative variances.
	small, _ := slices.BinarySearch(e.values, textRounding*e.values[d-1])
	if small == 0 {
		return nil, nil, nil
	}
	candidates, images := batch.Of(e.vectors.Data[:small*d], 1, small, d), batch.New(1, small, d)
	eachScaled(func(scaled batch.Matrices, _ []float64) {
		batch.Mul(images, candidates, scaled)
		for k := range small {
			noise = max(noise, -floats.Dot(images.Data[k*d:(k+1)*d], candidates.Data[k*d:(k+1)*d]))
		}
	})
	removed, _ := slices.BinarySearch(e.values[:small], 4*noise)
	if removed == 0 || noise > textRounding*e.values[d-1] {
		return nil, nil, nil
	}
	return &nullSpace{vectors: slices.Collect(slices.Chunk(e.vectors.Data[:removed*d], d)), noise: min(1e-3, noise/e.values[removed])}, deviation, nil
}

// typicalDeviations returns the geometric mean of each channel's standard deviations, and the least of those
// for a channel that never varies. It returns nil if none varies or a variance is negative.
func typicalDeviations(stacks []batch.Matrices) ([]float64, error) {
	d := stacks[0].Rows
	deviation, counts, scratch := make([]float64, d), make([]float64, d), make([]float64, d)
	for _, x := range stacks {
		for i := range x.N {
			if err := checkEntries(x.At(i), scratch); err != nil {
				return nil, &MatrixError{i, err}
			}
			for j := range d {
				if v := x.At(i)[j*d+j]; v > 0 {
					deviation[j], counts[j] = deviation[j]+math.Log(v)/2, counts[j]+1
				} else if v < 0 {
					return nil, &MatrixError{i, whyNotDefinite(x, i, d)}
				}
			}
		}
	}
	least := math.Inf(1)
	for j, n := range counts {
		if n > 0 {
			deviation[j] = math.Exp(deviation[j] / n)
			least = min(least, deviation[j])
		}
	}
	if math.IsInf(least, 1) {
		return nil, nil
	}
	for j, n := range counts {
		if n == 0 {
			deviation[j] = least
		}
	}
	return deviation, nil
}

// A nullSpace has orthonormal vectors, in channels of unit deviation.
type nullSpace struct {
	vectors [][]float64
	noise   float64 // the error of their entries
	paired  bool    // the matrices are real forms, and the basis should be one too
}

// triangulate turns the vectors among themselves so that each has a pivot channel in which the later ones
// are zero, and returns the pivots. It takes weak channels first and clears entries that are only noise.
// Without that, rounding in a weak channel would outweigh a strong one once the units are put back.
func (n *nullSpace) triangulate(deviation []float64) (pivots []int) {
	sizes, squares := make([]float64, len(deviation)), make([]float64, len(deviation))
	for k, first := range n.vectors {
		rest, pivot, largest := n.vectors[k:], 0, 0.0
		clear(sizes)
		for _, v := range rest {
			floats.Add(sizes, floats.MulTo(squares, v, v))
		}
		for j, s := range deviation {
			if size := math.Sqrt(sizes[j]); size <= n.noise {
				for _, v := range rest {
					v[j] = 0
				}
			} else if n.paired && k%2 == 1 && j == pivots[k-1]^1 {
				pivot, largest = j, math.Inf(1)
			} else if size/s > largest*(1+1e-3) { // of equals, the first
				pivot, largest = j, size/s
			}
		}
		for _, v := range rest[1:] {
			if length := math.Hypot(first[pivot], v[pivot]); length > 0 {
				cos, sin := first[pivot]/length, v[pivot]/length
				for j := range v {
					first[j], v[j] = cos*first[j]+sin*v[j], cos*v[j]-sin*first[j]
				}
			}
		}
		pivots = append(pivots, pivot)
	}
	return pivots
}

// complement returns an orthonormal basis, in the channels' own units, of what is orthogonal to a null space.
// Its columns are the channels other than the pivots, projected and then orthonormalised in order.
func complement(null *nullSpace, deviation []float64) batch.Matrices {
	d, pivots := len(deviation), null.triangulate(deviation)
	var units []float64
	for _, v := range slices.Backward(null.vectors) {
		floats.Div(v, deviation)
		floats.Scale(1/norm(v), v)
		for u := range slices.Chunk(units, d) {
			floats.AddScaled(v, -floats.Dot(u, v), u)
		}
		floats.Scale(1/norm(v), v)
		units = append(units, v...)
	}
	r := d - len(pivots)
	rows := batch.Of(make([]float64, 0, r*d), 1, 0, d)
	for j := range d {
		if !slices.Contains(pivots, j) {
			rows = batch.Of(rows.Data[:len(rows.Data)+d], 1, rows.Rows+1, d)
			row := rows.Data[len(rows.Data)-d:]
			row[j] = 1
			for u := range slices.Chunk(units, d) {
				floats.AddScaled(row, -u[j], u)
			}
		}
	}
	overlap := batch.New(1, r, r)
	batch.MulSym(overlap, rows, rows.T())
	_ = batch.Cholesky(overlap, overlap) // the pivots make the rows independent
	return product(rows.T(), frameOf(overlap).w.T())
}
