package kernel

// cacheFloats is how many values of one operand a batch is worked through at a time, so that a few
// operands stay in the first-level cache together.
const cacheFloats = 1024

// largeCacheFloats is about half of the second-level cache.
const largeCacheFloats = 1 << 16

// chunk is the number of matrices of the given size to take at a time.
func chunk(size int) int {
	if size >= cacheFloats {
		return 1
	}
	return int(cacheFloats / uint32(max(size, 1)))
}

func roundUp(n, multiple int) int { return (n + multiple - 1) / multiple * multiple }

// paddedStride is the distance between rows of d values. An odd number of cache lines spreads the rows over the cache.
func paddedStride(d int) int { return roundUp(d, 8) | 8 }
