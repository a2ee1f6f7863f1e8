package main

import (
	"fmt"
	"path/filepath"

	"github.com/spdopt/spdopt/cmd/internal/cli"
	"github.com/spdopt/spdopt/tasks"
	"github.com/spdopt/spdopt/tasks/dataset"
)

type problem struct {
	name    string
	task    cli.Task
	members int     // for nearness
	loss    rowLoss // in place of the task's, on its table
}

func (p problem) pose(env *cli.Env) (tasks.Problem, error) {
	if p.loss == nil {
		data, err := p.task.Load(env, cli.TaskOptions{Members: p.members})
		return data.Family.Problem(), err
	}
	table, err := dataset.Reader{}.Table(p.task.Data)
	if err != nil {
		return tasks.Problem{}, err
	}
	return overRows(p.name, table.Rows, *p.task.Batch, p.loss), nil
}

// problems lists the suite. Each has the batch size that its task has by default, unless it says otherwise.
func (c *command) problems() []problem {
	in := func(path string) string { return filepath.Join(c.Data, filepath.FromSlash(path)) }
	means := func(name, x, y string, batch int) problem {
		return problem{
			name: name + " means",
			task: cli.Task{Name: "clustering", Data: in(x), Labels: in(y), Batch: &batch},
		}
	}
	similarity := func(name, x, y string, dim *int) problem {
		return problem{name: name + " similarity", task: cli.Task{Name: "similarity", Data: x, Labels: y, Dim: dim}}
	}
	nearness := func(d int, kappa float64, members int) problem {
		return problem{
			fmt.Sprintf("nearness %d, κ = %g", d, kappa),
			cli.Task{Name: "nearness", Dim: &d, Kappa: &kappa},
			members,
			nil,
		}
	}
	own := func(name, table string, batch int, loss rowLoss) problem {
		return problem{name: name, task: cli.Task{Data: in("open/uci/" + table + ".csv"), Batch: &batch}, loss: loss}
	}
	return []problem{
		means("Kylberg", "restricted/kylberg20/train_x.npy", "restricted/kylberg20/train_y.npy", 512),
		means("EEG", "restricted/bci4_2a_s09/train_x.npy", "restricted/bci4_2a_s09/train_y.npy", 32),
		means("EMG", "open/emg/x.npy", "open/emg/y.npy", 64),
		similarity("digits", "", "", nil),
		similarity("raw wine", in("open/uci/wine.csv"), "", nil),
		similarity("raw breast cancer", in("open/uci/breast_cancer.csv"), "", nil),
		own("Tyler, breast cancer", "breast_cancer", 32, scatter(tyler)),
		own("sparse precision, breast cancer", "breast_cancer", 32, sparsePrecision),
		own("Student t, wine", "wine", 8, scatter(student)),
		own("sparse precision, wine", "wine", 16, sparsePrecision),
		nearness(2, 10, 4),
		nearness(2, 1e4, 4),
		nearness(32, 100, 1),
		nearness(32, 1e4, 1),
		nearness(128, 10, 1),
		nearness(128, 1e4, 1),
		similarity("CUB", in("restricted/cub10/x.npy"), in("restricted/cub10/y.npy"), new(128)),
		similarity(
			"MNIST",
			filepath.Join(c.MNIST, "train-images-idx3-ubyte.gz"),
			filepath.Join(c.MNIST, "train-labels-idx1-ubyte.gz"),
			new(128),
		),
	}
}
