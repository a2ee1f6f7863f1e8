package work_test

import (
	"context"
	"fmt"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spdopt/spdopt/internal/work"
)

func TestEachRunsEveryJobOnce(t *testing.T) {
	for _, n := range []int{0, 1, 1000} {
		runs := make([]int, n)
		require.NoError(t, work.Each(t.Context(), n, func(i int) error { runs[i]++; return nil }))
		assert.Equal(t, slices.Repeat([]int{1}, n), runs)
	}
}

func TestEachReturnsTheLowestFailure(t *testing.T) {
	for range 100 {
		err := work.EachOn(t.Context(), 8, 100, func(_, i int) error {
			if i >= 17 {
				return fmt.Errorf("job %d", i)
			}
			return nil
		})
		require.EqualError(t, err, "job 17")
	}
}

func TestEachStopsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	runs := 0
	err := work.EachOn(ctx, 1, 100, func(_, _ int) error { runs++; cancel(); return nil })
	require.ErrorIs(t, err, context.Canceled)
	assert.Equal(t, 1, runs)
}

func TestScratchMemoryDoesNotOverlapAsItGrows(t *testing.T) {
	s := work.Borrow()
	defer s.Release()
	var parts [][]float64
	for n := range 50 {
		parts = append(parts, s.Floats(n*n))
		copy(parts[n], slices.Repeat([]float64{float64(n)}, n*n))
	}
	for n, part := range parts {
		assert.True(t, slices.Equal(slices.Repeat([]float64{float64(n)}, n*n), part))
	}
}

func TestAPanicOnAnotherThreadReachesTheCaller(t *testing.T) {
	began := make(chan struct{})
	assert.Panics(t, func() {
		_ = work.EachOn(t.Context(), 2, 2, func(thread, _ int) error {
			if thread == 1 {
				close(began)
				panic("a fault")
			}
			<-began
			return nil
		})
	})
}
