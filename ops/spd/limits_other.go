//go:build !linux

package spd

import "math"

func machineMemory() Bytes { return math.MaxInt }
func memoryLeft() Bytes    { return math.MaxInt }
