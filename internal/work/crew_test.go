package work

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// The pauses lie around the patience, so that jobs meet goroutines that linger, that are just ending, and that have
// ended.
func TestNoJobIsLostAsGoroutinesEnd(t *testing.T) {
	for round := range 200 {
		var outer crew
		var done atomic.Int64
		for range 3 {
			outer.start(func() {
				var inner crew
				inner.start(func() { done.Add(1) })
				inner.wait()
			})
		}
		outer.wait()
		require.EqualValues(t, 3, done.Load())
		for began := time.Now(); time.Since(began) < patience*time.Duration(round)/100; {
			continue
		}
	}
}
