package cli

import (
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/tasks"
	"github.com/spdopt/spdopt/tasks/dataset"
)

type taskProgram struct {
	Common
	Task

	options TaskOptions
	data    TaskData
}

func (p *taskProgram) Run(env *Env) (err error) {
	p.data, err = p.Load(env, p.options)
	return err
}

// loadTask parses flags, in which @ stands for the folder of fixtures.
func loadTask(t *testing.T, o TaskOptions, flags string, more ...string) (TaskData, Output) {
	p := &taskProgram{options: o}
	out := Capture(t.Context(), "task", p,
		append(strings.Fields(strings.ReplaceAll(flags, "@", "../../../testdata/")), more...))
	return p.data, out
}

func TestTasksLoad(t *testing.T) {
	holdOut := TaskOptions{HoldOut: true, Members: 6}
	for _, c := range []struct {
		options            TaskOptions
		flags, description string
	}{
		{holdOut, "", "similarity on digits: 1198 rows of 24 principal components, 10 classes, batch 160"},
		{TaskOptions{}, "--dim 5 --batch 20",
			"similarity on digits: 1797 rows of 5 principal components, 10 classes, batch 20"},
		{TaskOptions{}, "--data @wine.csv", "similarity on wine.csv: 178 rows of 13 features, 3 classes, batch 160"},
		{holdOut, "--data @iris.csv --dim 2",
			"similarity on iris.csv: 100 rows of 2 principal components, 3 classes, batch 160"},
		{holdOut, "--data @iris.csv --test-data @iris.csv",
			"similarity on iris.csv: 150 rows of 4 features, 3 classes, batch 160"},
		{TaskOptions{}, "--task nearness", "nearness: 1 problem of size 8, condition up to 10, batch 256"},
		{holdOut, "--task nearness --dim 3 --kappa 100",
			"nearness: 6 problems of size 3, condition up to 100, batch 256"},
		{holdOut, "--task clustering", "clustering on textures: 360 matrices of size 5, 3 classes, batch 510"},
		{holdOut, "--task clustering --data @emg.npy --labels @emg_labels.csv",
			"clustering on emg.npy: 96 matrices of size 8, 4 classes, batch 512"},
		{TaskOptions{}, "--task clustering --data @emg.npy",
			"clustering on emg.npy: 144 matrices of size 8, 1 class, batch 512"},
	} {
		data, out := loadTask(t, c.options, c.flags)
		require.Equal(t, ExitDone, out.Code, out.Stderr)
		assert.Equal(t, c.description, data.Description)
		assert.NoError(t, data.Family.Validate())
		require.Equal(t, c.options.HoldOut, data.HeldOut != nil, c.flags)
		if c.options.HoldOut {
			assert.Equal(t, data.Family.Dim, data.HeldOut.Dim)
			assert.Equal(t, strings.Contains(c.flags, "--test-data"),
				data.Family.Fingerprint == data.HeldOut.Fingerprint, c.flags)
		}
	}
}

func TestTaskRefusesBadFlagsAndData(t *testing.T) {
	for flags, message := range map[string]string{
		"--task nearness --data @wine.csv":         "--data does not apply to the nearness task",
		"--task clustering --dim 3":                "--dim does not apply to the clustering task",
		"--kappa 3":                                "--kappa does not apply to the similarity task",
		"--labels @emg_labels.csv":                 "--labels needs --data",
		"--data @wine.csv --test-labels @wine.csv": "--test-labels needs --test-data",
		"--dim 0":                   "--dim is 0",
		"--batch 0":                 "--batch is 0",
		"--task nearness --kappa 0": "--kappa is 0",
		"--dim 65":                  "ask for 1 to 64",
		"--data @emg.npy":           "emg.npy has no labels",

		"--data @wine.csv --labels @emg_labels.csv":             "emg_labels.csv: there are 144 labels for 178 samples",
		"--data @wine.csv --test-data @iris.csv":                "iris.csv: the table has 4 features",
		"--task nearness --dim 4096 --max-memory 1GiB":          "--max-memory",
		"--task clustering --data @emg.npy --max-memory 100KiB": "--max-memory",

		"--task clustering --data @emg.npy --labels @emg_labels.csv " +
			"--test-data @emg.npy": "each centre needs matrices in both",
	} {
		_, out := loadTask(t, TaskOptions{}, flags)
		assert.Equal(t, ExitInput, out.Code, flags)
		assert.Contains(t, out.Stderr, message)
	}
}

func TestHoldingOutNamesABadMatrixByItsPlaceInTheFile(t *testing.T) {
	x, path := batch.Identity(30, 2), filepath.Join(t.TempDir(), "x.npy")
	copy(x.At(28), []float64{1, 1, 1, 1})
	require.NoError(t, dataset.WriteArray(path, dataset.Array{Shape: []int{30, 2, 2}, Data: x.Data}))
	_, out := loadTask(t, TaskOptions{HoldOut: true}, "--task clustering --data", path)
	assert.Equal(t, ExitInput, out.Code)
	assert.Contains(t, out.Stderr, "x.npy: matrix 29 ")
}

func TestPrincipalComponentsComeFromTrainingRowsOnly(t *testing.T) {
	// The training rows vary along a alone. The test rows vary along b alone, so they all project to one point.
	train, test := filepath.Join(t.TempDir(), "train.csv"), filepath.Join(t.TempDir(), "test.csv")
	require.NoError(t, os.WriteFile(train, []byte("a,b,kind\n0,0,x\n1,0,x\n2,0,y\n3,0,y\n"), 0o600))
	require.NoError(t, os.WriteFile(test, []byte("b,a,kind\n0,1,p\n100,1,p\n200,1,q\n300,1,q\n"), 0o600))
	data, out := loadTask(t, TaskOptions{}, "--dim 1 --label-column kind", "--data", train, "--test-data", test)
	require.Equal(t, ExitDone, out.Code, out.Stderr)
	assert.Equal(t, []string{"x", "y"}, data.Classes)
	loss := data.HeldOut.Problem().Full(tasks.Point{Matrices: batch.Identity(1, 1)}, tasks.Point{})
	assert.Less(t, math.Abs(loss-1), 1e-9, "every pair of different classes falls short by the whole margin")
}
