package experiments

import (
	"io"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spdopt/spdopt/cmd/internal/cli"
	"github.com/spdopt/spdopt/model"
)

func TestLearnedCentresClassifyKylbergAsTheExactMeansDo(t *testing.T) {
	l := &lab{
		Options: Options{Data: filepath.Join("..", "..", "..", "..", "shared", "data", "restricted"), Effort: 1,
			Out: t.TempDir()},
		env:    &cli.Env{Common: cli.Common{Seed: 1}, Context: t.Context(), Stderr: io.Discard},
		report: Report{Steps: 100},
	}
	if lack := l.kylberg().lack(); lack != "" {
		t.Skip(lack)
	}
	s, err := l.kylbergStudy()
	require.NoError(t, err)
	learned, err := l.learn(s, variant{Architecture: model.Architecture{Name: model.Frame}})
	require.NoError(t, err)
	require.NoError(t, l.solve(s, rivals(learned[0], model.RLBFGS{})))
	frame, exact := l.report.Solutions[0], l.report.Solutions[1]
	assert.Equal(t, []int{546, 640}, []int{exact.Correct, exact.Total})
	assert.InDelta(t, 546, frame.Correct, 3)
}
