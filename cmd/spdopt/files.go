package main

import (
	"path/filepath"
	"slices"
	"strings"

	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/cmd/internal/cli"
	"github.com/spdopt/spdopt/internal/atomicfile"
	"github.com/spdopt/spdopt/internal/export"
	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/ops/spd"
	"github.com/spdopt/spdopt/tasks/dataset"
	"github.com/spdopt/spdopt/train/estimate"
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

func checkPlot(path string) error {
	if filepath.Ext(path) != "" && !hasExtension(path, ".svg", ".png") {
		return fault.Inputf("%s: a plot is saved as .svg or .png", path)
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
		return atomicfile.Write(path, d.PNG())
	}
	return atomicfile.Write(path, []byte(d.SVG()))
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

// saveStack saves matrices with the shape (n, d, d) or else (d, d). With no path it does nothing.
func saveStack(path string, x spd.Matrices, single bool) error {
	return saveTo(path, func(path string) error { return dataset.WriteStack(path, x, single) })
}

// checkComplexOutput refuses, before the work, a path that promises text for complex numbers.
func checkComplexOutput(path string, x spd.Matrices) error {
	if !x.IsHermitian() {
		return nil
	}
	return export.CheckComplexName(path)
}

// probabilityFlags are those of the commands that can save probabilities.
type probabilityFlags struct {
	Probabilities string `output:"array" placeholder:"FILE" help:"Save each label's probability, with a column for each class or component."`
	ClassNames    bool   `help:"Begin a text file of --probabilities with a row of the classes' names."`
}

func (f probabilityFlags) check() error {
	if f.ClassNames && !export.IsText(f.Probabilities) {
		return fault.Inputf("--class-names needs --probabilities with a name that ends in .csv or .tsv")
	}
	return nil
}

func (f probabilityFlags) save(out estimate.Output) error {
	if !f.ClassNames {
		return writeArray(f.Probabilities, out.Probabilities)
	}
	return export.Table(f.Probabilities, out.Probabilities, out.Labels.Names, nil)
}

// readSamples reads matrices, or epochs whose covariances are to be those.
func readSamples(env *cli.Env, path string, epochs bool) (spd.Matrices, error) {
	if !epochs {
		return env.OpenStack(path)
	}
	x, isComplex, err := env.ReadEpochs(path, false)
	if isComplex && err == nil {
		err = fault.Inputf("%s: holds complex numbers; take their covariances first, with spdopt cov", path)
	}
	return spd.Of(x, false), err
}
