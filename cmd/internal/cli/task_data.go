package cli

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/memory"
	"github.com/spdopt/spdopt/ops/spd"
	"github.com/spdopt/spdopt/tasks"
	"github.com/spdopt/spdopt/tasks/dataset"
)

const heldOutShare = 1.0 / 3

func (t Task) clustering(env *Env, o TaskOptions) (data TaskData, err error) {
	name, testName := cmp.Or(t.Data, "textures"), cmp.Or(t.TestData, t.Data, "textures")
	train, test, err := t.stacks(env, o)
	if err != nil {
		return data, err
	}
	x, space, err := spd.Reduce(env.Context, train.Matrices)
	if err != nil {
		return data, About(name, err)
	}
	env.Tell(name, spd.Of(x, false).Removal(space)...)
	data.Space, data.Classes = space, train.Labels.Names

	// The matrices and their factors, and a solver's state for each centre.
	if err := env.CheckMemory(memory.Matrices(2*(x.N+test.Matrices.N)+12*len(data.Classes), x.Rows)); err != nil {
		return data, err
	}
	size := valueOr(t.Batch, clusteringBatch)
	if data.Family, err = tasks.Clustering(x, train.Labels.Class, size); err != nil {
		return data, About(name, err)
	}
	data.Description = fmt.Sprintf("clustering on %s: %s of size %d, %s, batch %d", filepath.Base(name),
		count(x.N, "matrix", "matrices"), x.Rows, count(len(data.Classes), "class", "classes"), data.Family.Batch)
	if test.Matrices.N == 0 {
		return data, nil
	}

	if d := train.Matrices.Rows; test.Matrices.Rows != d {
		return data, fault.Inputf("%s: the matrices have size %d, but those of %s have size %d",
			testName, test.Matrices.Rows, name, d)
	}
	env.Tell(testName, space.Leak(test.Matrices, 0)...)
	if test.Matrices, err = space.Project(env.Context, test.Matrices); err != nil {
		return data, About(testName, err)
	}

	labels := dataset.NewLabels(test.Labels.Strings())
	if !o.HoldOut && !slices.Equal(labels.Names, data.Classes) {
		return data, fault.Inputf("%s: the classes are %.200s, but those of %s are %.200s; "+
			"each centre needs matrices in both",
			testName, strings.Join(labels.Names, ", "), name, strings.Join(data.Classes, ", "))
	}
	heldOut, err := tasks.Clustering(test.Matrices, labels.Class, size)
	data.HeldOut = &heldOut
	return data, About(testName, err)
}

// stacks returns the matrices to cluster, and any that are held out.
func (t Task) stacks(env *Env, o TaskOptions) (train, test dataset.Stack, err error) {
	if t.Data == "" {
		train, test = dataset.Textures()
		if !o.HoldOut {
			test = dataset.Stack{}
		}
		return train, test, nil
	}
	train, err = readStack(env, t.Data, t.Labels, "--labels", t.Shrinkage)
	if err == nil && t.TestData != "" {
		test, err = readStack(env, t.TestData, t.TestLabels, "--test-labels", t.Shrinkage)
	}
	if err != nil || t.TestData != "" || !o.HoldOut {
		return train, test, err
	}

	// Before the split, so that a bad matrix is named by its place in the file.
	if _, _, err := spd.Reduce(env.Context, train.Matrices); err != nil {
		return train, test, About(t.Data, err)
	}
	kept, held, err := dataset.Split(train.Labels.Class, heldOutShare, env.Seed)
	return takeStack(train, kept), takeStack(train, held), About(t.Data, err)
}

func readStack(env *Env, path, labels, flag string, shrinkage float64) (s dataset.Stack, err error) {
	x, err := env.ReadShrunk(path, shrinkage)
	if err != nil {
		return s, err
	}
	if x.IsHermitian() {
		return s, fault.Inputf("%s: holds complex numbers; only real ones can be used here", path)
	}
	s.Matrices = x.Forms()

	if s.Labels, err = env.LabelsOf(path, labels, dataset.Labels{}, x.Len()); err != nil {
		return s, err
	}
	if s.Labels.Class == nil {
		env.Notef("%s: without %s, all matrices are of one class", path, flag)
		s.Labels = dataset.Labels{Class: make([]int, x.Len()), Names: []string{"all"}}
	}
	return s, nil
}

func takeStack(s dataset.Stack, samples []int) dataset.Stack {
	return dataset.Stack{Matrices: s.Matrices.Take(samples), Labels: s.Labels.Take(samples)}
}

func (t Task) similarity(env *Env, o TaskOptions) (data TaskData, err error) {
	name, testName := cmp.Or(t.Data, "digits"), cmp.Or(t.TestData, t.Data, "digits")
	train, test, err := t.tables(env, o)
	if err != nil {
		return data, err
	}
	n, columns := train.Rows.Dims()
	components := valueOr(t.Dim, 0)
	if t.Data == "" {
		components = cmp.Or(components, digitComponents)
	}

	// The tables, their features in the loss's forms, and the covariance.
	rows := n
	if test.Rows != nil {
		rows += test.Rows.RawMatrix().Rows
	}
	need := memory.Table(rows, columns+5*cmp.Or(components, columns)) + memory.Matrices(4, columns)
	if err := env.CheckMemory(need); err != nil {
		return data, err
	}

	features := count(columns, "feature", "features")
	if components > 0 {
		features = count(components, "principal component", "principal components")
		if err := project(env, components, &train, &test); err != nil {
			return data, About(name, err)
		}
	}

	size := valueOr(t.Batch, similarityBatch)
	if data.Family, err = tasks.Similarity(train.Rows, train.Labels.Class, size); err != nil {
		return data, About(name, err)
	}
	data.Classes = train.Labels.Names
	data.Description = fmt.Sprintf("similarity on %s: %d rows of %s, %d classes, batch %d",
		filepath.Base(name), n, features, len(data.Classes), size)
	if test.Rows == nil {
		return data, nil
	}

	heldOut, err := tasks.Similarity(test.Rows, test.Labels.Class, size)
	data.HeldOut = &heldOut
	return data, About(testName+" (held out)", err)
}

// project replaces the rows of both tables by the principal components of train's.
func project(env *Env, components int, train, test *dataset.Table) error {
	pca, err := dataset.FitPCA(env.Context, train.Rows, components)
	for _, table := range []*dataset.Table{train, test} {
		if err == nil && table.Rows != nil {
			table.Rows, err = pca.Transform(table.Rows)
		}
	}
	return err
}

// tables returns the rows to learn a metric from, and any that are held out.
func (t Task) tables(env *Env, o TaskOptions) (train, test dataset.Table, err error) {
	if t.Data == "" {
		train = dataset.Digits()
		floats.Scale(1.0/16, train.Rows.RawMatrix().Data)
	} else {
		train, err = t.readTable(env, t.Data, t.Labels, "--labels")
	}

	switch {
	case err != nil:
		return train, test, err
	case t.TestData != "":
		if test, err = t.readTable(env, t.TestData, t.TestLabels, "--test-labels"); err != nil {
			return train, test, err
		}
		test, err = MatchColumns(test, train)
		return train, test, About(t.TestData, err)
	case !o.HoldOut:
		return train, test, nil
	}
	kept, held, err := dataset.Split(train.Labels.Class, heldOutShare, env.Seed)
	if err != nil {
		return train, test, About(t.Data, err)
	}
	return train.Take(kept), train.Take(held), nil
}

func (t Task) readTable(env *Env, path, labels, flag string) (dataset.Table, error) {
	table, err := env.ReadTable(path, t.LabelColumn)
	if err != nil {
		return table, err
	}
	if labels != "" && table.Labels.Class != nil {
		env.Notef("%s: the labels of %s are used, not the table's own", path, labels)
	}
	table.Labels, err = env.LabelsOf(path, labels, table.Labels, table.Rows.RawMatrix().Rows)
	if err == nil && len(table.Labels.Class) == 0 {
		err = fault.Inputf("%s has no labels; give them with %s, or name their column with --label-column", path, flag)
	}
	return table, err
}
