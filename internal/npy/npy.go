// Package npy reads and writes the bytes of binary arrays: NumPy's .npy, and MNIST's IDX.
//
// An error reads on from the file's name.
package npy

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/memory"
)

// Count multiplies out a shape whose items take size bytes each, within the limit on an array.
func Count(shape []int, size int) (int, error) {
	n := 1.0 // exact up to the limit, and cannot wrap round
	for _, length := range shape {
		if length < 0 {
			return 0, fmt.Errorf("has the impossible shape %s", Tuple(shape))
		}
		n *= float64(length)
	}

	if bytes := n * float64(size); !(bytes <= float64(min(memory.MaxBytes, math.MaxInt))) {
		return 0, fmt.Errorf("has shape %s, which takes %.4g GiB once decoded; the limit is %d GiB",
			Tuple(shape), bytes/(1<<30), memory.MaxBytes>>30)
	}
	return int(n), nil
}

// CheckLength reports an error unless the shape calls for so many values, of that size each.
func CheckLength(shape []int, size, values int) error {
	if n, err := Count(shape, size); err != nil || n != values {
		return fault.Inputf("an array of shape %s cannot hold %d values", Tuple(shape), values)
	}
	return nil
}

// Tuple writes a shape as Python does.
func Tuple(shape []int) string {
	parts := make([]string, len(shape))
	for i, n := range shape {
		parts[i] = strconv.Itoa(n)
	}
	if len(parts) == 1 {
		return "(" + parts[0] + ",)"
	}
	return "(" + strings.Join(parts, ", ") + ")"
}
