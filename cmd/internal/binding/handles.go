package binding

import (
	"sync"
	"sync/atomic"
)

// Handles keeps values under numbers, which another language can hold. It is safe for concurrent use.
type Handles[T any] struct {
	last   atomic.Int64
	values sync.Map
}

// Add returns a new number for the value, which is never 0.
func (h *Handles[T]) Add(value T) int64 {
	handle := h.last.Add(1)
	h.values.Store(handle, value)
	return handle
}

// Get returns the value of a number, or else the zero value.
func (h *Handles[T]) Get(handle int64) T {
	stored, _ := h.values.Load(handle)
	value, _ := stored.(T)
	return value
}

// Remove lets go of a value.
func (h *Handles[T]) Remove(handle int64) { h.values.Delete(handle) }
