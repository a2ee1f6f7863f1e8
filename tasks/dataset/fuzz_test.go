package dataset

import (
	"runtime/metrics"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/spdopt/spdopt/internal/num"
)

func allocated() uint64 {
	sample := []metrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}

// readEveryWay checks that whatever is accepted is sound, and that memory follows the size of the
// file and not what its header claims.
func readEveryWay(t *testing.T, content []byte) {
	before := allocated()
	table, tableErr := parse(content, "", input.table)
	labels, labelsErr := parse(content, "", input.labels)
	matrices, matricesErr := parse(content, "", input.matrices)
	require.Less(t, allocated()-before, uint64(32<<20+8<<10*len(content)))
	if tableErr == nil {
		n, d := table.Rows.Dims()
		require.Negative(t, num.FirstNotFinite(table.Rows.RawMatrix().Data))
		require.Contains(t, []int{0, n}, len(table.Labels.Strings()))
		require.Contains(t, []int{0, d}, len(table.Columns))
	}
	if labelsErr == nil {
		require.NotEmpty(t, labels.Class)
		require.NotContains(t, labels.Strings(), "")
	}
	if matricesErr == nil {
		require.Equal(t, matrices.Data, matrices.T().Clone().Data)
	}
}

func FuzzArrays(f *testing.F) {
	for _, content := range arrayForms {
		f.Add([]byte(content))
	}
	f.Add([]byte(idxImages))
	f.Add([]byte(twoLabels))
	f.Add([]byte(npyFile(">U1", "False", "(2,)", []rune("aé"))))
	f.Add([]byte(npyFile("<f4", "True", "(1, 2, 2)", []float32{2, 1, 1, 2})))
	f.Fuzz(readEveryWay)
}

func FuzzText(f *testing.F) {
	for _, content := range tableForms {
		f.Add([]byte(content))
	}
	for _, content := range append(labelForms, "2,1\n1,2\n", strings.Join(awkwardLabels, "\n")) {
		f.Add([]byte(content))
	}
	f.Fuzz(readEveryWay)
}
