package spd

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/num"
	"github.com/spdopt/spdopt/ops/batch"
)

// A nullSpace has orthonormal vectors that every matrix takes to rounding error, once the channels are divided by their
// typical deviations.
type nullSpace struct {
	vectors    [][]float64
	deviations []float64
	noise      float64 // the error of the vectors' entries
	paired     bool    // the matrices are real forms, and the basis should be one too
}

// sharedNullSpace returns nil if there is none, or if the matrices are not positive semidefinite.
//
// Semidefinite matrices share just the null space of their sum. So it takes the eigenvectors of their mean whose
// eigenvalues do not stand clear of rounding.
func sharedNullSpace(all pass, d int) (*nullSpace, error) {
	deviations, err := typicalDeviations(all, d)
	if err != nil || deviations == nil {
		return nil, err
	}
	scaled := scaledStacks{all, deviations}
	mean, noise, paired, err := scaled.mean()
	if err != nil {
		return nil, err
	}
	e, err := eigenOf(mean)
	if err != nil {
		return nil, nil //nolint:nilerr // validation has a better message
	}

	// Rounding that the entries do not show, such as that of a text file, shows as negative variances.
	mostNoise := textRounding * e.values[d-1]
	small, _ := slices.BinarySearch(e.values, mostNoise)
	if small == 0 {
		return nil, nil
	}
	deficit, err := scaled.deficit(batch.Of(e.vectors.Data[:small*d], 1, small, d))
	noise = max(noise, deficit)

	removed, _ := slices.BinarySearch(e.values[:small], 4*noise)
	if removed == 0 || noise > mostNoise || err != nil {
		return nil, err
	}
	return &nullSpace{
		vectors:    slices.Collect(slices.Chunk(e.vectors.Data[:removed*d], d)),
		deviations: deviations,
		noise:      min(1e-3, noise/e.values[removed]), // an eigenvector's error is the noise over the gap
		paired:     paired,
	}, nil
}

// scaledStacks are matrices with their channels divided by the deviations, and then scaled to a mean variance of 1. So
// every channel and every matrix has the same weight, however large it is.
type scaledStacks struct {
	all        pass
	deviations []float64
}

// each passes over matrices of zeros.
func (s scaledStacks) each(visit func(scaled batch.Matrices, original []float64)) error {
	d := len(s.deviations)
	scaled := batch.New(1, d, d)
	return s.all(func(x batch.Matrices) error {
		for i := range x.N {
			level := 0.0
			for j, deviation := range s.deviations {
				row := floats.DivTo(scaled.Data[j*d:(j+1)*d], x.At(i)[j*d:(j+1)*d], s.deviations)
				floats.Scale(1/deviation, row)
				level += row[j] / float64(d)
			}
			if level > 0 {
				floats.Scale(1/level, scaled.Data)
				visit(scaled, x.At(i))
			}
		}
		return nil
	})
}

// mean also returns the largest noise floor among the matrices, and whether all are real forms.
func (s scaledStacks) mean() (mean batch.Matrices, noise float64, paired bool, err error) {
	d, count := len(s.deviations), 0.0
	mean, paired = batch.New(1, d, d), true
	err = s.each(func(scaled batch.Matrices, original []float64) {
		floats.Add(mean.Data, scaled.Data)
		count++
		noise = max(noise, noiseFloor(original, d))
		paired = paired && hasBlocks(original, d)
	})

	floats.Scale(1/count, mean.Data)
	batch.Symmetrize(mean, mean)
	return mean, noise, paired, err
}

// deficit is the most by which a matrix's variance along one of the rows is below zero.
func (s scaledStacks) deficit(rows batch.Matrices) (deficit float64, err error) {
	d, images := rows.Cols, like(rows)
	err = s.each(func(scaled batch.Matrices, _ []float64) {
		batch.Mul(images, rows, scaled)
		for k := range rows.Rows {
			deficit = max(deficit, -floats.Dot(images.Data[k*d:][:d], rows.Data[k*d:][:d]))
		}
	})
	return deficit, err
}

// typicalDeviations returns the geometric mean of each channel's standard deviations, and the least of those
// for a channel that never varies. It returns nil if none varies.
func typicalDeviations(all pass, d int) ([]float64, error) {
	logSums, counts := make([]float64, d), make([]float64, d)
	scratch := make([]float64, d)
	err := all(func(x batch.Matrices) error {
		for i := range x.N {
			if err := checkEntries(x.At(i), scratch); err != nil {
				return &fault.MatrixError{Index: i, Err: err}
			}
			for j := range d {
				switch variance := x.At(i)[j*d+j]; {
				case variance < 0:
					return &fault.MatrixError{Index: i, Err: whyNotDefinite(x, i, d)}
				case variance > 0:
					logSums[j] += math.Log(variance) / 2
					counts[j]++
				}
			}
		}
		return nil
	})
	if err != nil || num.AllZero(counts) {
		return nil, err
	}

	deviations, least := make([]float64, d), math.Inf(1)
	for j, n := range counts {
		if n > 0 {
			deviations[j] = math.Exp(logSums[j] / n)
			least = min(least, deviations[j])
		}
	}
	for j, n := range counts {
		if n == 0 {
			deviations[j] = least
		}
	}
	return deviations, nil
}

// triangulate turns the vectors among themselves so that each has a pivot channel in which the later ones
// are zero, and returns the pivots. It takes weak channels first and clears entries that are only noise.
// Without that, rounding in a weak channel would outweigh a strong one once the units are put back.
func (n *nullSpace) triangulate() (pivots []int) {
	for k, first := range n.vectors {
		partner := -1
		if n.paired && k%2 == 1 { // the other part of the same complex channel
			partner = pivots[k-1] ^ 1
		}
		pivot := n.choosePivot(n.vectors[k:], partner)
		pivots = append(pivots, pivot)

		for _, later := range n.vectors[k+1:] {
			givens(first, later, pivot)
		}
	}
	return pivots
}

// choosePivot returns the channel in which the vectors are largest in their own units, or else the partner. On the way
// it clears the channels in which they are only noise.
func (n *nullSpace) choosePivot(vectors [][]float64, partner int) (pivot int) {
	const tie = 1 + 1e-3 // of equals the first is taken, whatever their rounding
	sums, squares := make([]float64, len(n.deviations)), make([]float64, len(n.deviations))
	for _, v := range vectors {
		floats.Add(sums, floats.MulTo(squares, v, v))
	}

	largest := 0.0
	for j, deviation := range n.deviations {
		switch size := math.Sqrt(sums[j]); {
		case size <= n.noise:
			for _, v := range vectors {
				v[j] = 0
			}
		case j == partner:
			pivot, largest = j, math.Inf(1)
		case size/deviation > largest*tie:
			pivot, largest = j, size/deviation
		}
	}
	return pivot
}

// givens rotates two vectors in their plane so that entry j of the second becomes zero.
func givens(u, v []float64, j int) {
	length := math.Hypot(u[j], v[j])
	if length == 0 {
		return
	}
	cos, sin := u[j]/length, v[j]/length
	for k := range v {
		u[k], v[k] = cos*u[k]+sin*v[k], cos*v[k]-sin*u[k]
	}
}

// complement returns an orthonormal basis, in the channels' own units, of what is orthogonal to the null space.
// Its columns are the channels other than the pivots, projected and then orthonormalised in order.
func (n *nullSpace) complement() batch.Matrices {
	d, pivots := len(n.deviations), n.triangulate()

	// Put the units back, and make the vectors orthonormal again by Gram and Schmidt.
	var null []float64
	for _, v := range slices.Backward(n.vectors) {
		floats.Div(v, n.deviations)
		floats.Scale(1/norm(v), v)
		for u := range slices.Chunk(null, d) {
			floats.AddScaled(v, -floats.Dot(u, v), u)
		}
		floats.Scale(1/norm(v), v)
		null = append(null, v...)
	}

	rank := d - len(pivots)
	rows := batch.New(1, rank, d)
	kept := slices.DeleteFunc(num.Sequence(0, d), func(j int) bool { return slices.Contains(pivots, j) })
	for i, j := range kept[:rank] {
		row := rows.Data[i*d:][:d]
		row[j] = 1
		for u := range slices.Chunk(null, d) {
			floats.AddScaled(row, -u[j], u)
		}
	}

	// With RR' = LL', the rows of L⁻¹R are orthonormal.
	overlap := batch.New(1, rank, rank)
	batch.MulSym(overlap, rows, rows.T())
	_ = batch.Cholesky(overlap, overlap) // the pivots make the rows independent
	return product(rows.T(), frameOf(overlap).w.T())
}
