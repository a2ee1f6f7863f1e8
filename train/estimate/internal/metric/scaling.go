package metric

import (
	"cmp"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/train/estimate/internal/bulk"
	"github.com/spdopt/spdopt/train/estimate/internal/dense"
)

// A scaling takes each column to a range of 1 around 0. The range serves better than the standard
// deviation, which would magnify a column that is nearly always the same, such as an edge pixel. Outliers are left
// out of the range, and clipped to it.
type scaling struct {
	box            bulk.Box
	centre, weight []float64
	constant       []int // columns that vary by rounding at most
}

func scalingOf(x batch.Matrices) scaling {
	const rounding = 0x1p-50 // beside a column's size, a range that is none
	box := bulk.Of(dense.Mat(x))
	s := scaling{box: box, centre: make([]float64, x.Cols), weight: make([]float64, x.Cols)}

	widest := 0.0
	for j := range s.centre {
		s.centre[j] = (box.Low[j] + box.High[j]) / 2
		if width := box.High[j] - box.Low[j]; width > rounding*math.Abs(s.centre[j]) {
			s.weight[j] = 1 / width
			widest = max(widest, width)
		} else {
			s.constant = append(s.constant, j)
		}
	}

	for _, j := range s.constant { // which get the least weight of any
		s.weight[j] = 1 / cmp.Or(widest, 1)
	}
	return s
}

func (s scaling) apply(x batch.Matrices) batch.Matrices {
	x = x.Clone()
	for i := range x.Rows {
		s.box.Clip(dense.Row(x, i))
		floats.Sub(dense.Row(x, i), s.centre)
	}
	weight := slices.Clone(s.weight)
	for _, j := range s.constant {
		weight[j] = 0
	}
	dense.ScaleColumns(x, weight)
	return x
}

// CheckScales refuses rows from which no metric in float64 can be learned.
func CheckScales(x batch.Matrices) error {
	scale := scalingOf(x)
	if len(scale.constant) == x.Cols {
		return fault.Inputf("all %d rows are the same, so there is nothing to learn from", x.Rows)
	}
	if j := slices.IndexFunc(scale.weight, func(w float64) bool { return w > 1e140 }); j >= 0 {
		return fault.Inputf("column %d varies by under 1e-140, which puts the metric out of float64's range; "+
			"rescale it", j+1)
	}
	return nil
}
