package device_test

import (
	"math"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spdopt/spdopt/internal/device"
	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/tape"
	"github.com/spdopt/spdopt/internal/tape/tapetest"
)

var (
	awkward = []int{1, 2, 7, 16, 17, 31, 32, 33, 70}
	teams   = []tape.Team{{Blocks: 1, Warps: 1}, {Blocks: 1, Warps: 5}, {Blocks: 1, Warps: 12}, {Blocks: 7, Warps: 12}}
)

func bits(values []float64) (all []uint64) {
	for _, v := range values {
		if math.IsNaN(v) {
			v = math.NaN()
		}
		all = append(all, math.Float64bits(v))
	}
	return all
}

func TestEveryTeamAndOrderGivesTheSameBits(t *testing.T) {
	trial := device.Trial{Sizes: awkward, Problems: 1}
	for _, open := range []func(seed int) tape.Device{
		func(seed int) tape.Device { return &tape.Twin{Seed: uint64(seed)} },
		func(int) tape.Device { return tapetest.Device(t) },
	} {
		first, err := trial.Run(open(0), teams[0])
		require.NoError(t, err)
		for i, team := range teams[1:] {
			own, err := trial.Run(open(i+1), team)
			require.NoError(t, err)
			assert.True(t, slices.Equal(bits(first), bits(own)), "%+v", team)
		}
	}
}

// There are more problems than teams, so that scratch memory is used again.
func TestTheDeviceAgreesWithItsTwinFromSeveralGoroutines(t *testing.T) {
	d := tapetest.Device(t)
	var all sync.WaitGroup
	for seed, team := range teams {
		trial := device.Trial{Seed: uint64(seed), Sizes: awkward[seed:][:3], Teams: []tape.Team{team}}
		trial.Problems = d.Processors()*tape.MaxWarps/max(team.Warps, 6)/team.Blocks + 1
		all.Go(func() { assert.NoError(t, device.Check(d, trial)) })
	}
	all.Wait()
}

// spoiled gets one result wrong.
type spoiled struct{ tape.Twin }

func (s *spoiled) Read(data []float64, from tape.Address) error {
	defer func() { data[len(data)/2] += 1e-6 }()
	return s.Twin.Read(data, from)
}

func TestAWrongResultIsNoticed(t *testing.T) {
	trial := device.Trial{Sizes: []int{3}, Teams: teams[:1], Problems: 1}
	assert.ErrorContains(t, device.Check(&spoiled{}, trial), "it gives")
}

func TestNames(t *testing.T) {
	for text, want := range map[string]device.Name{
		"": {}, "cpu": {}, "CUDA": {GPU: true}, "cuda:3": {GPU: true, Index: 3, Numbered: true},
	} {
		name, err := device.Parse(text)
		require.NoError(t, err)
		assert.Equal(t, want, name)
	}
	for _, text := range []string{"gpu", "cuda:", "cuda:-1", "cuda:x", "cpu:0"} {
		_, err := device.Parse(text)
		assert.ErrorIs(t, err, fault.ErrInput, text)
	}
}
