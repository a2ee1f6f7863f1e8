//go:build !linux

package memory

import "math"

func machine() Bytes     { return math.MaxInt }
func allocatable() Bytes { return math.MaxInt }
