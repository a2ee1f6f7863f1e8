// Package pick works with lists of samples, and deals them into folds.
package pick

import (
	"math/rand/v2"

	"github.com/spdopt/spdopt/internal/num"
)

// Members lists the samples of each of k classes.
func Members(class []int, k int) [][]int {
	members := make([][]int, k)
	for i, c := range class {
		members[c] = append(members[c], i)
	}
	return members
}

// From returns the listed values, or nil if there are none to pick from.
func From[T any](values []T, index []int) []T {
	if values == nil {
		return nil
	}
	picked := make([]T, len(index))
	for to, from := range index {
		picked[to] = values[from]
	}
	return picked
}

// Matches counts the places at which two lists agree.
func Matches[T comparable](a, b []T) (n int) {
	for i := range a {
		if a[i] == b[i] {
			n++
		}
	}
	return n
}

// FirstOf returns, for each sample, the first sample of its class.
func FirstOf[T comparable](class []T) []int {
	first, seen := make([]int, len(class)), map[T]int{}
	for i, c := range class {
		if _, ok := seen[c]; !ok {
			seen[c] = i
		}
		first[i] = seen[c]
	}
	return first
}

// UpTo returns 0, 1, ..., n-1.
func UpTo(n int) []int { return num.Sequence(0, n) }

// AtMost keeps at most limit of the values, the same ones every time.
func AtMost[T any](values []T, limit int) []T {
	if len(values) <= limit {
		return values
	}
	return From(values, rand.New(rand.NewPCG(0, 0)).Perm(len(values))[:limit])
}
