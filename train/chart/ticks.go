package chart

import (
	"math"
	"strconv"

	"gonum.org/v1/plot"
)

// ticks marks an axis. On a logarithmic one, positions are already logarithms.
func ticks(log bool) plot.TickerFunc {
	return func(low, high float64) []plot.Tick {
		var marks []plot.Tick
		switch {
		case !log:
			for _, v := range roundValues(low, high) {
				marks = append(marks, plot.Tick{Value: v, Label: label(v)})
			}
		case high-low < 1:
			for _, v := range roundValues(math.Pow(10, low), math.Pow(10, high)) {
				marks = append(marks, plot.Tick{Value: math.Log10(v), Label: label(v)})
			}
		default:
			stride := math.Ceil((high - low) / 8)
			for e := stride * math.Floor(low/stride); e <= high; e += stride {
				marks = append(marks, plot.Tick{Value: e, Label: label(math.Pow(10, e))})
				if high-low < 2.5 {
					marks = append(marks, plot.Tick{Value: e + math.Log10(3), Label: label(3 * math.Pow(10, e))})
				}
			}
		}
		return marks
	}
}

// roundValues returns a few multiples of 1, 2 or 5 times a power of ten. Gonum's own ticks often number
// only two or three, and spell out every zero.
func roundValues(low, high float64) (values []float64) {
	stride := math.Pow(10, math.Floor(math.Log10((high-low)/3)))
	if n := (high - low) / stride; n > 15 {
		stride *= 5
	} else if n > 7 {
		stride *= 2
	}
	for k := math.Ceil(low / stride); k*stride <= high && len(values) < 10; k++ {
		values = append(values, k*stride)
	}
	return values
}

func label(v float64) string {
	if v == 0 {
		return "0" // and not −0
	}
	v, _ = strconv.ParseFloat(strconv.FormatFloat(v, 'g', 12, 64), 64)
	return strconv.FormatFloat(v, 'g', -1, 64)
}
