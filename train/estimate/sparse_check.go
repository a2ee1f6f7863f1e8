package estimate

import (
	"math"
	"strconv"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/num"
	"github.com/spdopt/spdopt/ops/batch"
)

// check refuses faulty settings, and a variance for which no precision exists.
func (o GraphicalLasso) check(s batch.Matrices) error {
	if !(o.Alpha >= 0 && num.Finite(o.Alpha) && o.Tolerance >= 0) || o.MaxSteps < 0 {
		return fault.Inputf("alpha (%g), the tolerance (%g) and the steps (%d) must be finite and not negative",
			o.Alpha, o.Tolerance, o.MaxSteps)
	}
	d := s.Rows
	if err := o.checkPenalties(d); err != nil {
		return err
	}

	for j := range d {
		variance, name := s.Data[j*d+j], o.variable(j, d)
		if o.Penalties != nil {
			variance += o.Penalties.At(j, j)
		}
		if variance == 0 {
			return fault.Inputf("column %.40q does not vary, so its precision is infinite; %w",
				name, fault.Remedy{Text: "leave it out", Setting: "drop", Value: name})
		}
		if !(variance > 1e-300 && variance < 1e300) {
			return fault.Inputf("column %.40q has the variance %g; it must be positive, "+
				"and well within the range of float64", name, variance)
		}
	}
	return nil
}

func (o GraphicalLasso) checkPenalties(d int) error {
	const rounding = 1e-4 // by which mirrored penalties may differ, as those from a computed inverse do
	if o.Penalties == nil {
		return nil
	}
	if o.Alpha != 0 || o.ChooseAlpha {
		return fault.Inputf("a matrix of penalties stands in place of alpha; give one or the other")
	}
	if rows, cols := o.Penalties.Dims(); rows != d || cols != d {
		return fault.Inputf("alpha is %d×%d, but there are %d variables; give a row and a column for each",
			rows, cols, d)
	}

	for k := range d * d {
		i, j := k/d, k%d
		a, mirrored := o.Penalties.At(i, j), o.Penalties.At(j, i)
		switch {
		case !(a >= 0):
			return fault.Inputf("alpha is %g for %.40q with %.40q; it must be 0 or more, or infinite for a known zero",
				a, o.variable(i, d), o.variable(j, d))
		case i == j && math.IsInf(a, 1):
			return fault.Inputf("alpha is infinite for %.40q with itself, but no precision has a zero on "+
				"its diagonal; "+
				"put 0 there", o.variable(i, d))
		case a > (1+rounding)*mirrored && mirrored >= 0:
			return fault.Inputf("alpha is %g for %.40q with %.40q, but %g the other way round; make it symmetric",
				a, o.variable(i, d), o.variable(j, d), mirrored)
		}
	}
	return nil
}

// variable names the variable j of d, or else numbers it from 1.
func (o GraphicalLasso) variable(j, d int) string {
	if len(o.Columns) == d {
		return o.Columns[j]
	}
	return strconv.Itoa(j + 1)
}
