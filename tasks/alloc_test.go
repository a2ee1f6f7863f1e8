//go:build !race

// The race detector makes a sync.Pool drop its contents at random.

package tasks

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestWarmLossesAllocateNothing(t *testing.T) {
	m, members := someSPD(t, 2, 5, seeded(1)), []int{0, 0}
	for _, f := range threeTasks(t, 5) {
		for _, losses := range []Sample{f.Full(), f.Draw(1)} {
			loss, grad := evaluate(losses, m, members...)
			require.Zero(t, testing.AllocsPerRun(20, func() {
				losses.Losses(loss, Point{Matrices: grad}, Point{Matrices: m}, members)
			}), f.Name)
		}
	}
}
