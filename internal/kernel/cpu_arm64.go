//go:build !purego

package kernel

func available() []int { return []int{neon, plain} }
