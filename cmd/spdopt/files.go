package main

import (
	"path/filepath"
	"slices"
	"strings"

	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/cmd/internal/cli"
	"github.com/spdopt/spdopt/ops/spd"
	"github.com/spdopt/spdopt/tasks/dataset"
)

// readNames reads a label, group or recording for each of n samples. With no path it gives nil.
func readNames(env *cli.Env, path string, n int) ([]string, error) {
	if path == "" {
		return nil, nil
	}
	names, err := env.ReadLabels(path, n)
	return names.Strings(), err
}

func hasExtension(path string, extensions ...string) bool {
	return slices.Contains(extensions, strings.ToLower(filepath.Ext(path)))
}

// writeArray saves a matrix in the format that the name promises. With no path it does nothing.
func writeArray(path string, m mat.Matrix) error {
	if path == "" {
		return nil
	}
	dense, ok := m.(*mat.Dense)
	if !ok || dense.RawMatrix().Stride != dense.RawMatrix().Cols {
		dense = mat.DenseCopyOf(m)
	}
	raw := dense.RawMatrix()
	return dataset.WriteArray(path, dataset.Array{Shape: []int{raw.Rows, raw.Cols}, Data: raw.Data[:raw.Rows*raw.Cols]})
}

// checkStackOutput refuses a path that promises text for several matrices.
func checkStackOutput(path string) error {
	if dataset.IsText(path) {
		return spd.Inputf("%s: a stack of matrices is not a table; save it as .npy", path)
	}
	return nil
}

func checkPlot(path string) error {
	if filepath.Ext(path) != "" && !hasExtension(path, ".svg", ".png") {
		return spd.Inputf("%s: a plot is saved as .svg or .png", path)
	}
	return nil
}

type drawing interface {
	SVG() string
	PNG() []byte
}

// savePlot saves the format that the name promises. With no path it does nothing.
func savePlot(path string, d drawing) error {
	switch {
	case path == "":
		return nil
	case hasExtension(path, ".png"):
		return dataset.WriteFile(path, d.PNG())
	}
	return dataset.WriteFile(path, []byte(d.SVG()))
}

// saveTo calls save if a path was given.
func saveTo(path string, save func(path string) error) error {
	if path == "" {
		return nil
	}
	return save(path)
}

func saveLabels(path string, labels []string) error {
	return saveTo(path, func(path string) error { return dataset.WriteLabels(path, dataset.NewLabels(labels)) })
}
