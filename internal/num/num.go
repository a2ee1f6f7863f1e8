// Package num has the few tests of numbers that every package needs.
package num

import (
	"slices"

	"gonum.org/v1/gonum/floats"
)

// Finite reports whether x is neither infinite nor NaN.
func Finite(x float64) bool { return x-x == 0 }

// AllFinite reports whether every entry is finite, and their sum too. A sum is vectorised, where a test of each is not.
func AllFinite(x []float64) bool { return Finite(floats.Sum(x)) }

// AllZero reports whether every entry is zero.
func AllZero(x []float64) bool {
	return !slices.ContainsFunc(x, func(v float64) bool { return v != 0 })
}

// Count returns the number of entries of an array of that shape.
func Count(shape []int) int {
	n := 1
	for _, length := range shape {
		n *= length
	}
	return n
}

// Sequence returns the whole numbers from one up to, but without, the other.
func Sequence(from, to int) []int {
	s := make([]int, to-from)
	for i := range s {
		s[i] = from + i
	}
	return s
}

// Whole turns numbers that a graph or a file holds as float64s back into whole ones.
func Whole(x []float64) []int {
	whole := make([]int, len(x))
	for i, v := range x {
		whole[i] = int(v)
	}
	return whole
}
