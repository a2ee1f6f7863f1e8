package constrain

import (
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/internal/fault"
)

// The steps of differences, in sizes of the entry.
const (
	// centralStep is the cube root of the rounding error, at which a central difference errs least.
	centralStep = 6e-6
	// linearStep loses no digit of a linear function's slope to rounding, even if the size is far too small.
	linearStep = 1 << 30
)

// batchNumbers limits the memory of the points that are asked for at once.
const batchNumbers = 1 << 19

// differences returns the Jacobian at x by central differences. For a linear function it takes forward ones, from the
// anchor, which must be x.
func (f *function) differences(ctx context.Context, x, sizes []float64) [][]float64 {
	var free []int
	for j, mirror := range f.layout.mirror {
		if j <= mirror {
			free = append(free, j)
		}
	}

	allowed := f.budget.spend(1)
	jacobian := f.newJacobian()
	for places := range slices.Chunk(free, max(1, batchNumbers/len(x))) {
		if !allowed || ctx.Err() != nil {
			return slices.Repeat([][]float64{undefined(len(x))}, len(f.rows))
		}
		f.setColumns(jacobian, places, x, sizes)
	}
	return jacobian
}

// setColumns differences the entries at those places.
func (f *function) setColumns(jacobian [][]float64, places []int, x, sizes []float64) {
	steps := []float64{centralStep, -centralStep}
	if f.linear {
		steps = []float64{linearStep}
	}

	var points [][]float64
	for _, step := range steps {
		for _, j := range places {
			point := slices.Clone(x)
			point[j] += step * sizes[j]
			point[f.layout.mirror[j]] = point[j]
			points = append(points, point)
		}
	}
	values := f.call(points)

	for k, j := range places {
		from, before := x[j], f.anchored
		if !f.linear {
			from, before = points[len(places)+k][j], values[len(places)+k]
		}

		// An entry off the diagonal has moved twice, and each of the two takes half of the change.
		mirror := f.layout.mirror[j]
		width := points[k][j] - from
		if mirror != j {
			width *= 2
		}

		for i, gradient := range jacobian {
			gradient[j] = (values[k][i] - before[i]) / width
			gradient[mirror] = gradient[j]
		}
	}
}

// checkGradients refuses given gradients that disagree with a difference along the line from x to a point near it. It
// looks at that point, since a start such as I makes many a wrong gradient right.
func (f *function) checkGradients(ctx context.Context, x, near []float64) error {
	const share = 0.01    // of the slope's terms, by which it may be off
	const rounding = 1e-6 // of the value, which may have been computed in float32

	if f.Gradients == nil || f.linear || ctx.Err() != nil {
		return nil
	}
	direction := floats.SubTo(make([]float64, len(x)), x, near)
	along := func(h float64) []float64 { return floats.AddScaledTo(make([]float64, len(x)), near, h, direction) }
	jacobian := f.jacobian(ctx, near, nil)

	// The long step clears rounding to float32, and the short one a kink. To agree at either is enough.
	agrees := make([]bool, len(f.rows))
	for _, h := range []float64{1e-2, 1e-5} {
		values := f.valuesAt(along(h), along(-h))
		for i, gradient := range jacobian {
			terms := floats.MulTo(make([]float64, len(x)), direction, gradient)
			miss := math.Abs((values[0][i]-values[1][i])/(2*h) - floats.Sum(terms))
			disagrees := miss > share*floats.Norm(terms, 1)+rounding*math.Abs(values[0][i])
			agrees[i] = agrees[i] || !disagrees
		}
	}

	if i := slices.Index(agrees, false); i >= 0 {
		return fault.Inputf("the gradient given for value %d of constraint %d is not that of its function; "+
			"mend it, or leave it out", i+1, f.number)
	}
	return nil
}
