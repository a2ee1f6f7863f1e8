package main

import (
	"cmp"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/gofrs/flock"

	"github.com/spdopt/spdopt/internal/atomicfile"
	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/model"
)

// The files of a run's folder.
const (
	optimizerFile  = "optimizer.safetensors"
	checkpointFile = "checkpoint.safetensors"
	reportFile     = "report.json"
	plotFile       = "comparison.svg"
	trialsFile     = "trials.jsonl"

	// laterCheckpointFile is that of a pretraining run whose first checkpoint was made on other problems.
	laterCheckpointFile = "checkpoint-2.safetensors"
)

func (c *command) folder() string {
	task := c.Task.Name
	if c.pretrains() {
		task = model.General
	}
	return cmp.Or(c.Out, filepath.Join("runs", task))
}

// Outputs makes the command a cli.FolderWriter.
func (c *command) Outputs() (paths []string) {
	for _, name := range []string{optimizerFile, checkpointFile, reportFile, plotFile, trialsFile} {
		paths = append(paths, filepath.Join(c.folder(), name))
	}
	return paths
}

// claim makes the folder, and keeps other runs out of it until unlock is called or this process ends.
func claim(folder string) (unlock func(), err error) {
	if err := os.MkdirAll(folder, 0o777); err != nil {
		return nil, fault.Inputf("--out: %w", err)
	}
	if err := atomicfile.CheckWritable(filepath.Join(folder, optimizerFile)); err != nil {
		return nil, err
	}

	lock := flock.New(filepath.Join(folder, ".lock"))
	switch locked, err := lock.TryLock(); {
	case locked:
		removeUnfinished(folder)
	case err == nil: // an error is let pass: some network file systems have no locks
		return nil, fault.Inputf("another run is using %s; wait for it, or choose another --out", folder)
	}
	return func() { _ = lock.Unlock() }, nil
}

// removeUnfinished deletes the half-written checkpoints of runs that were killed while they saved.
func removeUnfinished(folder string) {
	const prefix = "." + checkpointFile
	names, _ := fs.Glob(os.DirFS(folder), prefix+"[0-9]*")
	for _, name := range names {
		if strings.TrimRight(name, "0123456789") == prefix {
			_ = os.Remove(filepath.Join(folder, name))
		}
	}
}
