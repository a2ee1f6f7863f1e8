package spd

import (
	"cmp"
	"context"
	"fmt"
	"math"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/memory"
	"github.com/spdopt/spdopt/internal/num"
	"github.com/spdopt/spdopt/ops/batch"
)

// Recenter returns R^-½ X R^-½ for each matrix X, which moves the reference R to the identity and keeps all
// affine-invariant distances. With R the mean of a recording, it removes what sets that recording apart.
// A null space that R and all the matrices share stays as it is.
func Recenter(ctx context.Context, x batch.Matrices, reference mat.Symmetric) (batch.Matrices, error) {
	l, w, space, err := whitening(ctx, x, reference)
	if err != nil {
		return batch.Matrices{}, err
	}
	err = eachChunk(ctx, l, func(c *chunk) error {
		batch.Mul(c.a, w, c.of(l))
		batch.MulSym(c.of(l), c.a, c.a.T())
		return nil
	})
	return space.Lift(l), err
}

// TangentFeatures returns a row of d(d+1)/2 features for each matrix X: the upper triangle of
// logm(R^-½ X R^-½), row by row, with the entries off the diagonal times √2. A row's length is the
// affine-invariant distance from the reference R to X. A null space that R and all the matrices share is
// projected out, and d is what remains.
func TangentFeatures(ctx context.Context, x batch.Matrices, reference mat.Symmetric) (*mat.Dense, error) {
	l, w, _, err := whitening(ctx, x, reference)
	if err != nil {
		return nil, err
	}
	d := l.Rows
	features := mat.NewDense(x.N, d*(d+1)/2, nil)
	return features, eachChunk(ctx, l, func(c *chunk) error {
		batch.Mul(c.a, w, c.of(l))
		spectrum(c.ctx, c.values, c.b, c.a, c.c, false)
		batch.Spectral(c.a, c.b, c.values)
		for i := range c.a.N {
			log, row := c.a.At(i), features.RawRowView(c.lo + i)[:0]
			for j := range d {
				row = append(row, log[j*d+j])
				for _, v := range log[j*d+j+1 : (j+1)*d] {
					row = append(row, math.Sqrt2*v)
				}
			}
		}
		return nil
	})
}

// TangentMatrices lays each row of features out as the symmetric matrix whose triangle it is: see [TangentFeatures].
func TangentMatrices(features *mat.Dense) (batch.Matrices, error) {
	n, width := features.Dims()
	d := int(math.Sqrt(float64(2 * width)))
	if d*(d+1)/2 != width || n == 0 {
		return batch.Matrices{}, fault.Inputf("%d rows of %d features are not the triangles of matrices", n, width)
	}

	x := batch.New(n, d, d)
	for i := range n {
		rest, a := features.RawRowView(i), x.At(i)
		for j := range d {
			a[j*d+j] = rest[0]
			for k := j + 1; k < d; k++ {
				v := rest[k-j] / math.Sqrt2
				a[j*d+k], a[k*d+j] = v, v
			}
			rest = rest[d-j:]
		}
	}
	return x, nil
}

// FromTangent undoes [TangentFeatures] at a positive definite reference R. For the matrix S of a row of features, it
// gives R^½ expm(S) R^½.
func FromTangent(ctx context.Context, features *mat.Dense, reference mat.Symmetric) (batch.Matrices, error) {
	l, errReference := factorsOf(reference)
	x, err := TangentMatrices(features)
	if err = cmp.Or(err, errReference, checkSameSize(x, l)); err != nil {
		return x, err
	}

	root := product(l, polar(ctx, l).T())
	return x, eachChunk(ctx, x, func(c *chunk) error {
		floats.ScaleTo(c.a.Data, 0.5, c.of(x).Data)
		batch.Expm(c.b, c.a)
		batch.Mul(c.a, root, c.b)
		batch.MulSym(c.of(x), c.a, c.a.T())

		if k := num.FirstNotFinite(c.of(x).Data); k >= 0 {
			row := c.lo + k/len(l.Data)
			return fault.Inputf("row %d of the features is not finite, or so large that its matrix is not", row+1)
		}
		return nil
	})
}

// whitening returns the Cholesky factors of x and the inverse square root of the reference.
func whitening(
	ctx context.Context, x batch.Matrices, reference mat.Symmetric,
) (l, w batch.Matrices, s Subspace, err error) {
	r, err := Stack(reference)
	if err != nil {
		return l, w, s, fmt.Errorf("the reference: %w", err)
	}
	if err := cmp.Or(admit(ctx, x, memory.Matrices(2*x.N+8, x.Rows)), checkSameSize(x, r)); err != nil {
		return l, w, s, err
	}

	stacks, s, err := reducedFactors(ctx, r, x)
	if blames(err, 0) {
		err = fmt.Errorf("the reference: %w", err)
	}
	if err != nil {
		return l, w, s, err
	}
	root := stacks[0].l
	return stacks[1].l, product(polar(ctx, root), frameOf(root).w), s, ctx.Err()
}

// polar returns the rotation Q with L = (L L')^½ Q. Then (L L')^½ = L Q' and its inverse is Q L⁻¹, and both
// are accurate for every channel, whatever its units.
func polar(ctx context.Context, l batch.Matrices) batch.Matrices {
	left, right := like(l), l.Clone()
	spectrum(ctx, make([]float64, l.Rows), left, right, like(l), true)
	return product(left.T(), right)
}
