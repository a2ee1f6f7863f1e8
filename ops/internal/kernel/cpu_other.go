//go:build !amd64 || purego

package kernel

func widest() int { return plain }
