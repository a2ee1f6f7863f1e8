// Package tapetest runs the tests of the GPU back end: on a GPU where there is one, or on the stand-in for its driver,
// and else on the twin. With SPDOPT_NEED_DRIVER set in the environment, falling back to the twin is a failure.
package tapetest

import (
	"os"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	G "gorgonia.org/gorgonia"

	_ "github.com/spdopt/spdopt/graph/cuda" // the real driver
	"github.com/spdopt/spdopt/internal/device"
	"github.com/spdopt/spdopt/internal/tape"
	"github.com/spdopt/spdopt/internal/tape/emit"
	"github.com/spdopt/spdopt/ops/op"
)

var noDriver = sync.OnceValue(func() error {
	_, err := device.Count()
	if err != nil {
		Register(&tape.Twin{})
	}
	return err
})

// Register makes d the one device of "cuda".
func Register(d tape.Device) {
	device.Register(device.Driver{
		Count:   func() (int, error) { return 1, nil },
		Open:    func(int, int) (tape.Device, error) { return d, nil },
		Kernels: []int{0},
	})
}

// Device returns the one that "cuda" means from now on.
func Device(t testing.TB) tape.Device {
	if err := noDriver(); os.Getenv("SPDOPT_NEED_DRIVER") != "" {
		require.NoError(t, err)
	}

	d, err := device.Name{GPU: true}.Open(0)
	require.NoError(t, err)
	return d
}

// Run computes some nodes on the device. Their inputs are constants there.
func Run(t testing.TB, outputs ...*G.Node) [][]float64 {
	b := emit.New()
	var sizes []int
	total := 0
	for _, x := range outputs {
		value := op.Emit(b, x)
		b.Store(b.In(tape.Own, total, value.Rows, value.Cols), value)
		sizes = append(sizes, value.Size())
		total += value.Size()
	}

	p, s := b.Finish(total), device.NewSession(Device(t))
	defer func() { require.NoError(t, s.Close()) }()
	plan, err := tape.NewPlan(p.Program, tape.TeamFor(p.Program, 1, s.Processors()))
	require.NoError(t, err)
	job, err := s.Load(plan, 1)
	require.NoError(t, err)

	data := make([]float64, p.End())
	copy(data[p.ConstantsAt:], p.Constants)
	p.Feed(data[p.FeedAt:])
	at, err := s.Allocate(len(data))
	require.NoError(t, err)
	require.NoError(t, s.Write(at, data))
	require.NoError(t, job.Run(tape.Launch{Shared: at, Own: at}))
	require.NoError(t, s.Read(data, at))

	values := make([][]float64, len(outputs))
	for i, size := range sizes {
		values[i], data = data[:size], data[size:]
	}
	return values
}
