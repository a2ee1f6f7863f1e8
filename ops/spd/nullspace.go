package spd

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/ops/batch"
)

// sharedNullSpace returns orthonormal vectors that every matrix takes to rounding error once the channels
// are divided by their typical deviations, and those deviations. It returns nil if there are none, or if
// the matrices are not positive semidefinite.
func sharedNullSpace(all pass, d int) (null *nullSpace, deviation []float64, err error) {
	if deviation, err = typicalDeviations(all, d); err != nil || deviation == nil {
		return nil, nil, err
	}
	// eachScaled gives every matrix the same weight, however large it is.
	eachScaled := func(visit func(scaled batch.Matrices, original []float64)) error {
		scaled := batch.New(1, d, d)
		return all(func(x batch.Matrices) error {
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
			return nil
		})
	}
	mean, count, noise, paired := batch.New(1, d, d), 0.0, 0.0, true
	err = eachScaled(func(scaled batch.Matrices, original []float64) {
		floats.Add(mean.Data, scaled.Data)
		count, noise, paired = count+1, max(noise, noiseFloor(original, d)), paired && hasBlocks(original, d)
	})
	if err != nil {
		return nil, nil, err
	}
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
	err = eachScaled(func(scaled batch.Matrices, _ []float64) {
		batch.Mul(images, candidates, scaled)
		for k := range small {
			noise = max(noise, -floats.Dot(images.Data[k*d:(k+1)*d], candidates.Data[k*d:(k+1)*d]))
		}
	})
	removed, _ := slices.BinarySearch(e.values[:small], 4*noise)
	if removed == 0 || noise > textRounding*e.values[d-1] || err != nil {
		return nil, nil, err
	}
	return &nullSpace{vectors: slices.Collect(slices.Chunk(e.vectors.Data[:removed*d], d)), noise: min(1e-3, noise/e.values[removed]), paired: paired}, deviation, nil
}

// typicalDeviations returns the geometric mean of each channel's standard deviations, and the least of those
// for a channel that never varies. It returns nil if none varies or a variance is negative.
func typicalDeviations(all pass, d int) ([]float64, error) {
	deviation, counts, scratch := make([]float64, d), make([]float64, d), make([]float64, d)
	err := all(func(x batch.Matrices) error {
		for i := range x.N {
			if err := checkEntries(x.At(i), scratch); err != nil {
				return &fault.MatrixError{Index: i, Err: err}
			}
			for j := range d {
				if v := x.At(i)[j*d+j]; v > 0 {
					deviation[j], counts[j] = deviation[j]+math.Log(v)/2, counts[j]+1
				} else if v < 0 {
					return &fault.MatrixError{Index: i, Err: whyNotDefinite(x, i, d)}
				}
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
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
