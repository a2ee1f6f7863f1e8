package work

import (
	"sync"
	"unsafe"
)

// A Scratch hands out working memory until it is released. Scratches come from one pool, so their memory is
// often still in cache, and a warm program allocates none.
type Scratch struct {
	data []float64
	used int
}

var scratches = sync.Pool{New: func() any { return new(Scratch) }}

// Borrow takes a Scratch from the pool.
func Borrow() *Scratch { return scratches.Get().(*Scratch) }

// Release gives back s and all the memory that it handed out.
func (s *Scratch) Release() {
	s.used = 0
	scratches.Put(s)
}

// Floats returns n numbers with arbitrary values, which begin on a cache line.
func (s *Scratch) Floats(n int) []float64 {
	from := s.used
	s.used += (n + 7) &^ 7
	if s.used > len(s.data) {
		// The slices handed out before stay valid in the old block.
		block := make([]float64, s.used+s.used/4+8)
		s.data = block[-uintptr(unsafe.Pointer(&block[0]))%64/8:]
	}
	return s.data[from : from+n : from+n]
}
