package main

import (
	"github.com/spdopt/spdopt/cmd/internal/cli"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/spd"
	"github.com/spdopt/spdopt/tasks/dataset"
)

// A stack is the matrices of a file. Complex ones are held as their real forms, which have twice the size.
type stack struct {
	batch.Matrices
	hermitian bool
}

// own turns a count of the real form's rows into one of the matrices'.
func (s stack) own(rows int) int { return int(s.share() * float64(rows)) }

// share is the matrices' part of the real forms' size, and of their squared distances.
func (s stack) share() float64 {
	if s.hermitian {
		return 0.5
	}
	return 1
}

func (s stack) size() int { return s.own(s.Rows) }

// complex takes real matrices as Hermitian ones, to go with others that are.
func (s stack) complex() stack {
	if s.hermitian {
		return s
	}
	z := spd.Hermitian{N: s.N, Dim: s.Rows, Data: make([]complex128, len(s.Data))}
	for i, v := range s.Data {
		z.Data[i] = complex(v, 0)
	}
	x, _ := z.Real() // the reader has made them finite and symmetric
	return stack{x, true}
}

// like makes the matrices of a file real or complex, as a model's are.
func (s stack) like(hermitian bool, path string) (stack, error) {
	if hermitian {
		return s.complex(), nil
	} else if s.hermitian {
		return s, spd.Inputf("%s: the matrices are complex, but those that the model is fitted to are real", path)
	}
	return s, nil
}

// write saves x, which is real or complex as s is, with the shape (n, d, d) or else (d, d). With no path it does nothing.
func (s stack) write(path string, x batch.Matrices, single bool) error {
	shape := []int{x.N, s.size(), s.size()}
	if single {
		shape = shape[1:]
	}
	switch {
	case path == "":
		return nil
	case s.hermitian:
		return dataset.WriteComplex(path, spd.HermitianOf(x).Data, shape...)
	}
	return dataset.WriteArray(path, dataset.Array{Shape: shape, Data: x.Data})
}

// checkOutput refuses, before the work, a path that promises text for complex numbers.
func (s stack) checkOutput(path string) error {
	if s.hermitian && dataset.IsText(path) {
		return spd.Inputf("%s: complex numbers are saved as .npy or .npz", path)
	}
	return nil
}

// readEpochs reads an array of shape (epochs, channels, samples), or one epoch.
func readEpochs(env *cli.Env, path string, need func(n, channels, samples int) float64) (batch.Matrices, error) {
	a, err := env.Reader(func(shape []int) float64 {
		if shape = append([]int{1}, shape...); len(shape) != 3 && len(shape) != 4 {
			return 0
		}
		shape = shape[len(shape)-3:]
		return need(shape[0], shape[1], shape[2])
	}).Array(path)
	if err != nil {
		return batch.Matrices{}, err
	}
	if len(a.Shape) == 2 {
		a.Shape = append([]int{1}, a.Shape...)
	}
	if len(a.Shape) != 3 {
		return batch.Matrices{}, spd.Inputf("%s: has shape %v, but epochs need (epochs, channels, samples)", path, a.Shape)
	}
	return batch.Of(a.Data, a.Shape[0], a.Shape[1], a.Shape[2]), nil
}
