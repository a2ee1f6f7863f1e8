// Package kernel holds the arithmetic that the rest of the library spends its time in.
//
// The inner loops exist in AVX-512, in AVX2 and, the most used, in NEON, all written by the program in _asm; and
// in plain Go. The Go twin, whose name ends in Go, is also the specification. Paths differ in the
// last bits, but on one path a matrix's result does not depend on the rest of its batch.
//
// Matrices are stored row by row. Exported functions check lengths before any assembly runs, and
// allocate nothing once warm. An elementwise function may write over one of its operands.
package kernel

import (
	"os"
	"slices"
)

//go:generate go run -C _asm .

const (
	avx512 = iota
	avx2
	neon
	plain
)

var (
	names = []string{avx512: "avx512", avx2: "avx2", neon: "neon", plain: "go"}
	path  = available()[max(0, slices.Index(Paths(), os.Getenv("SPDOPT_KERNEL")))]
)

// Paths lists the implementations this processor can run, widest first.
func Paths() (paths []string) {
	for _, p := range available() {
		paths = append(paths, names[p])
	}
	return paths
}

// Path names the implementation in use: the widest, unless SPDOPT_KERNEL names a narrower one.
func Path() string { return names[path] }

// Use switches to one of Paths until restore is called. It is for tests, and no kernel may be
// running meanwhile.
func Use(name string) (restore func()) {
	old, next := path, slices.Index(names, name)
	if !slices.Contains(available(), next) {
		panic("kernel: this processor cannot run " + name)
	}
	path = next
	return func() { path = old }
}

// need panics unless each slice has at least n values. Assembly checks nothing.
func need[T float](n int, operands ...[]T) {
	for _, x := range operands {
		if len(x) < n {
			panic("kernel: a slice is too short")
		}
	}
}

type float interface{ float32 | float64 }
