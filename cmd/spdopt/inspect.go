package main

import (
	"fmt"

	"github.com/spdopt/spdopt/cmd/internal/cli"
	"github.com/spdopt/spdopt/tasks/dataset"
)

type inspectCmd struct {
	File string `arg:"" help:"An array, a table, labels, an image, a model, an optimizer or a checkpoint."`
}

func (inspectCmd) Help() string {
	return `Example:

	spdopt inspect covariances.npy`
}

func (c inspectCmd) Run(env *cli.Env) error {
	a, err := dataset.ReadArray(c.File)
	if err != nil {
		return err
	}
	return env.Result(map[string]any{"shape": a.Shape}, fmt.Sprint("shape ", a.Shape))
}
