package spd

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strconv"
	"sync"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/ops/batch"
)

// whyNotDefinite says what is wrong with matrix i of x, which should have had the given rank. That takes several
// eigendecompositions, and a caller may yet find a way to use the matrix, so it waits until the error is read.
func whyNotDefinite(x batch.Matrices, i, want int) error {
	first := max(0, i-1)
	near := x.Slice(first, min(i+2, x.N)).Clone()
	return &lateError{sync.OnceValue(func() error { return diagnose(near, i-first, want) })}
}

type lateError struct{ get func() error }

func (e *lateError) Error() string { return e.get().Error() }
func (e *lateError) Unwrap() error { return e.get() }

func diagnose(x batch.Matrices, i, want int) error {
	const notCovariance = "check that the input holds covariances"
	a, d := x.At(i), x.Rows
	parts := 1 // the rows for each of the user's channels
	if isRealForm(a, d) {
		parts = 2
	}

	dead := ""
	for j := range d {
		switch v := a[j*d+j]; {
		case v < 0:
			return fmt.Errorf("is not positive definite: diagonal entry %d is %g; %s", j/parts+1, v, notCovariance)
		case v == 0 && want == d:
			dead = fmt.Sprintf(" (channel %d has no variance)", j/parts+1)
		}
	}

	rank, err := rankOf(a, d)
	switch {
	case err != nil:
		return fmt.Errorf("is not positive definite: %w; %s", err, notCovariance)
	case rank == 0:
		return fmt.Errorf("is all zeros (rank 0 of %d); remove it", d/parts)
	}
	flaw := fmt.Sprintf("has rank %d of %d%s", min(rank, want-1)/parts, d/parts, dead)
	if want < d {
		flaw += fmt.Sprintf(" where %d is needed, once the shared null space is projected out", want/parts)
	}
	return adviseOnRank(flaw, gentleShrinkage(x, i), allBelowRank(x, want))
}

// leastShrinkage is the least that is advised. Less would be lost in the rounding of float32.
const leastShrinkage = 1e-6

// allBelowRank reports whether there are several matrices and none has that rank, so that removing one would not help.
func allBelowRank(x batch.Matrices, want int) bool {
	for k := range x.N {
		if rank, _ := rankOf(x.At(k), x.Rows); rank >= want {
			return false
		}
	}
	return x.N > 1
}

// rankOf counts the eigenvalues of a, scaled to a unit diagonal, that stand clear of rounding error.
func rankOf(a []float64, d int) (rank int, err error) {
	_, _, rank, err = scaledEigen(a, d, false)
	return rank, err
}

// adviseOnRank adds to a flaw the shrinkage that would mend it. Removing the matrix helps only if it is alone in that.
func adviseOnRank(flaw string, amount float64, othersToo bool) error {
	value := strconv.FormatFloat(max(amount, leastShrinkage), 'f', -1, 64)
	shrink := fault.Remedy{Text: "try a shrinkage of " + value, Setting: "shrinkage", Value: value}

	switch harmless := amount >= leastShrinkage; {
	case othersToo && harmless:
		return fmt.Errorf("%s, and those beside it are singular too; %w", flaw, shrink)
	case othersToo:
		return fmt.Errorf("%s, and those beside it are singular too; "+
			"put the channels in like units if they are not, and %w", flaw, shrink)
	case harmless:
		return fmt.Errorf("%s; %w, or remove it", flaw, shrink)
	}
	return fmt.Errorf("%s; remove it, "+
		"since shrinkage would swamp the weak channels unless all are first put in like units", flaw)
}

// scaledEigen is rankOf, with those eigenvalues, their vectors if they are wanted, and the scales.
func scaledEigen(a []float64, d int, vectors bool) (e eigen, deviations []float64, rank int, err error) {
	deviations, scaled := make([]float64, d), batch.New(1, d, d)
	for j := range d {
		deviations[j] = math.Sqrt(a[j*d+j])
	}
	for i := range d {
		for j, v := range a[i*d:][:d] {
			scaled.Data[i*d+j] = v / cmp.Or(deviations[i], 1) / cmp.Or(deviations[j], 1)
		}
	}
	batch.Symmetrize(scaled, scaled)

	e.values = make([]float64, d)
	if vectors {
		e.vectors = scaled
	}
	if batch.SymEig(e.values, e.vectors, scaled) != nil || e.values[0] < -textRounding*e.values[d-1] {
		return e, nil, 0, errors.New("it has a negative eigenvalue")
	}

	// A negative eigenvalue shows how large the rounding is.
	floor := max(noiseFloor(a, d), -4*e.values[0])
	return e, deviations, floats.Count(func(v float64) bool { return v > floor }, e.values), nil
}

// gentleShrinkage returns a power of ten, 0.1 at most, that mends matrix i and swamps neither its other
// eigenvalues nor those of the matrices beside it.
func gentleShrinkage(x batch.Matrices, i int) float64 {
	amount, d := 0.1, x.Rows
	for k := max(0, i-1); k < min(i+2, x.N); k++ {
		values := make([]float64, d)
		if rank, _ := rankOf(x.At(k), d); rank > 0 && batch.SymEig(values, batch.Matrices{}, x.Slice(k, k+1)) == nil {
			amount = min(amount, values[d-rank]*float64(d)/floats.Sum(values))
		}
	}
	return math.Pow10(int(math.Floor(math.Log10(max(amount, 1e-20)) + 1e-9)))
}
