package device

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spdopt/spdopt/internal/tape"
)

type numbered struct {
	tape.Twin
	index int
}

func TestEachProcessOfAMachineTakesItsOwnGPU(t *testing.T) {
	defer Register(driver)
	Register(Driver{
		Count:   func() (int, error) { return 3, nil },
		Open:    func(index, _ int) (tape.Device, error) { return &numbered{index: index}, nil },
		Kernels: []int{0},
	})

	for place, want := range []int{0, 1, 2, 0} {
		d, err := Name{GPU: true}.Open(place)
		require.NoError(t, err)
		assert.Equal(t, want, d.(*numbered).index)
	}

	second := Name{GPU: true, Index: 1, Numbered: true}
	d, err := second.Open(1)
	require.NoError(t, err)
	assert.Equal(t, 2, d.(*numbered).index)
	_, err = second.Open(2)
	assert.ErrorContains(t, err, "no cuda:3")
}
