package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"math"
	"os"
	"slices"
	"strings"

	"github.com/spdopt/spdopt/cmd/internal/cli"
	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/memory"
	"github.com/spdopt/spdopt/internal/num"
	"github.com/spdopt/spdopt/model/archive"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/spd"
	"github.com/spdopt/spdopt/tasks/dataset"
)

type inspectCmd struct {
	File        string `arg:"" help:"An array, a table, labels, an image, a model, an optimizer or a checkpoint."`
	LabelColumn string `placeholder:"NAME" help:"The column of a table that holds its labels (default: label)."`
	Patterns    string `output:"array" placeholder:"FILE" help:"For an lda model: save its weights over the pairs of channels, of shape (classes, d, d); with two classes, (1, d, d)."`
	Plot        string `output:"" placeholder:"FILE" help:"Draw those weights, as .svg or .png."`

	Layout cli.TableFlags `embed:""`
}

func (inspectCmd) Help() string {
	return `Reads the file as the other commands would, and shows its shape, the range of its values, its
classes and whether its matrices are positive definite. For a saved file it verifies the checksum, and
shows the kind, the settings and the arrays.

Examples:

	spdopt inspect covariances.npy
	spdopt inspect lda.safetensors --patterns W.npy --plot W.svg`
}

// An inspection says what a file, or one array within it, holds.
type inspection struct {
	Name      string          `json:"name,omitempty"`
	Format    string          `json:"format,omitempty"`
	Kind      string          `json:"kind,omitempty"`
	Version   int             `json:"version,omitempty"`
	Settings  json.RawMessage `json:"settings,omitempty"`
	Type      string          `json:"type,omitempty"`
	Shape     []int           `json:"shape,omitempty"`
	Columns   []string        `json:"columns,omitempty"`
	Range     []float64       `json:"range,omitempty"` // of the finite values
	NonFinite int             `json:"non_finite,omitempty"`
	SPD       *bool           `json:"positive_definite,omitempty"`
	Classes   []inspectClass  `json:"classes,omitempty"`
	Problem   string          `json:"problem,omitempty"` // why it cannot serve as a table or as matrices
	Arrays    []inspection    `json:"arrays,omitempty"`
}

type inspectClass struct {
	Label string `json:"label"`
	Count int    `json:"count"`
}

func (c inspectCmd) Run(env *cli.Env) error {
	if file, err := os.Stat(c.File); err == nil && !file.Mode().IsRegular() {
		return fault.Inputf("%s: is a folder or a pipe; name a file", c.File)
	}
	var found inspection
	err := cmp.Or(checkPlot(c.Plot), c.inspect(env, c.File, &found))
	if err == nil && c.Patterns+c.Plot != "" {
		err = c.savePatterns()
	}
	if err != nil {
		return err
	}
	return env.Result(found, found.String())
}

func (c inspectCmd) inspect(env *cli.Env, path string, found *inspection) error {
	info, err := dataset.Describe(path)
	if err != nil {
		return err
	}
	found.Format = info.Format
	found.Type, found.Shape = info.Type, info.Shape

	switch {
	case info.Format == "safetensors":
		return found.archive(env, path)
	case info.Format == "text":
		return found.text(env, path, c.LabelColumn)
	case info.Format == "npz":
		found.Arrays = c.members(env, path, info.Keys)
		return nil
	case info.IsImage():
		return found.image(env, path)
	}
	return found.array(env, path)
}

// members inspects the arrays of a .npz file. A fault in one does not hide the others.
func (c inspectCmd) members(env *cli.Env, path string, keys []string) (members []inspection) {
	for _, key := range keys {
		member := inspection{Name: key}
		if err := c.inspect(env, path+":"+key, &member); err != nil {
			member.Problem = err.Error()
		}
		members = append(members, member)
	}
	return members
}

func (in *inspection) image(env *cli.Env, path string) error {
	pixels, err := env.Reader().Image(path)
	if err == nil {
		in.values(pixels.RawMatrix().Data)
	}
	return err
}

func (in *inspection) archive(env *cli.Env, path string) error {
	if err := env.HoldSaved(path); err != nil {
		return err
	}
	file, err := archive.Read(path)
	if err != nil {
		return err
	}

	in.Kind, in.Version = file.Kind, file.Version
	in.Settings = file.Settings
	for _, name := range slices.Sorted(maps.Keys(file.Arrays)) {
		member := inspection{Name: name, Shape: file.Arrays[name].Shape}
		member.values(file.Arrays[name].Data)
		in.Arrays = append(in.Arrays, member)
	}
	return nil
}

func (in *inspection) text(env *cli.Env, path, labelColumn string) error {
	table, err := env.ReadTable(path, labelColumn)
	if err != nil {
		labels, notLabels := env.ReadLabels(path, 0)
		if notLabels != nil || labelColumn != "" || errors.Is(err, memory.ErrTooMuch) {
			return err
		}
		in.Shape, in.Problem = []int{len(labels.Class)}, "labels only; as a table, "+env.Explain(err)
		in.count(labels)
		return nil
	}
	rows := table.Rows.RawMatrix()
	in.Shape, in.Columns = []int{rows.Rows, rows.Cols}, table.Columns
	in.values(rows.Data)
	in.count(table.Labels)
	in.tryOtherUses(env, path)
	return nil
}

func (in *inspection) array(env *cli.Env, path string) error {
	if in.Type == "str" || in.Type == "bytes" {
		labels, err := env.ReadLabels(path, 0)
		in.count(labels)
		return err
	}
	if strings.HasPrefix(in.Type, "complex") {
		x, err := env.ReadStack(path)
		in.judge(env, x.Forms(), err)
		return nil
	}
	a, err := env.Reader().Array(path)
	if err == nil {
		in.values(a.Data)
		in.tryOtherUses(env, path)
	}
	return err
}

// tryOtherUses reads numbers again as labels or as matrices, if they have the shape for that.
func (in *inspection) tryOtherUses(env *cli.Env, path string) {
	r := env.Reader()
	r.Note = nil // they have been shown
	switch n := len(in.Shape); {
	case in.Classes != nil:
	case n == 1 || n == 2 && in.Shape[1] == 1:
		if labels, err := r.Labels(path, 0); err == nil && 2*len(labels.Names) <= len(labels.Class) {
			in.count(labels)
		}
	case (n == 2 || n == 3) && in.Shape[n-1] == in.Shape[n-2] && in.Format != "idx":
		matrices, err := r.Matrices(path)
		in.judge(env, matrices, err)
	}
}

// judge records whether matrices, or the fault in reading them, are positive definite.
func (in *inspection) judge(env *cli.Env, matrices batch.Matrices, err error) {
	if err == nil {
		err = spd.Validate(matrices)
	}
	if !errors.Is(err, memory.ErrTooMuch) {
		in.SPD = new(err == nil)
	}
	if err != nil {
		in.Problem = env.Explain(err)
	}
}

func (in *inspection) values(data []float64) {
	low, high := math.Inf(1), math.Inf(-1)
	for _, v := range data {
		if num.Finite(v) {
			low, high = min(low, v), max(high, v)
		} else {
			in.NonFinite++
		}
	}
	if low <= high {
		in.Range = []float64{low, high}
	}
}

func (in *inspection) count(labels dataset.Labels) {
	for _, name := range labels.Names {
		in.Classes = append(in.Classes, inspectClass{Label: name})
	}
	for _, class := range labels.Class {
		in.Classes[class].Count++
	}
}
