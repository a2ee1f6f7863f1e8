package pick

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestFoldsPartitionTheSamplesAndSpreadEachClass(t *testing.T) {
	class := slices.Repeat([]int{0, 0, 0, 1}, 10)
	splits, err := Folds{Seed: 3}.Split(class)
	require.NoError(t, err)
	var tested []int
	for _, s := range splits {
		assert.ElementsMatch(t, UpTo(40), slices.Concat(s.Train, s.Test))
		assert.ElementsMatch(t, class[:8], From(class, s.Test))
		tested = append(tested, s.Test...)
	}
	assert.ElementsMatch(t, UpTo(40), tested)
}
