package meta

import (
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/tasks"
)

// bestStart returns a family's own start, or else I.
func bestStart(f tasks.Family) tasks.Point {
	x := f.Origin(f.Members)
	if f.Start != nil {
		copyPoint(x, f.Start())
	}
	return x
}

func copyPoint(dst, src tasks.Point) {
	copy(dst.Matrices.Data, src.Matrices.Data)
	copy(dst.Vector, src.Vector)
}

// addPoint adds a multiple of x to dst, unless that is the zero Point.
func addPoint(dst tasks.Point, alpha float64, x tasks.Point) {
	if !dst.IsZero() {
		floats.AddScaled(dst.Matrices.Data, alpha, x.Matrices.Data)
		floats.AddScaled(dst.Vector, alpha, x.Vector)
	}
}

func dotPoints(x, y tasks.Point) float64 {
	return floats.Dot(x.Matrices.Data, y.Matrices.Data) + floats.Dot(x.Vector, y.Vector)
}

// gather returns the listed members' shares of a point of the whole family.
func gather(f tasks.Family, x tasks.Point, members []int) tasks.Point {
	some := f.Origin(len(members))
	for i, k := range members {
		copyPoint(some.Share(i, len(members)), x.Share(k, f.Members))
	}
	return some
}

// cohorts cuts members into groups that one run can solve with each member on its own.
func cohorts(f tasks.Family, members []int) [][]int {
	const entries = 1 << 15 // of a group's matrices
	size := 1
	if f.Separable() {
		size = max(1, entries/(f.Dim*f.Dim))
	}
	return slices.Collect(slices.Chunk(members, size))
}
