package kernel

import (
	"sync"
	"unsafe"
)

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

// A scratch is working memory, full of junk, that is handed out in whole cache lines.
type scratch struct {
	data []float64
	used int
}

var scratches = sync.Pool{New: func() any { return new(scratch) }}

func borrow() *scratch { return scratches.Get().(*scratch) }

func (s *scratch) release() {
	s.used = 0
	scratches.Put(s)
}

// take returns n values. Growing leaves earlier slices valid in the old block.
func (s *scratch) take(n int) []float64 {
	from := s.used
	s.used += roundUp(n, 8)
	if s.used > len(s.data) {
		block := make([]float64, s.used+s.used/4+8)
		s.data = block[-uintptr(unsafe.Pointer(&block[0]))%64/8:]
	}
	return s.data[from : from+n : from+n]
}

func roundUp(n, multiple int) int { return (n + multiple - 1) / multiple * multiple }
