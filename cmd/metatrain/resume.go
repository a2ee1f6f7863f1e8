package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/spdopt/spdopt/cmd/internal/cli"
	"github.com/spdopt/spdopt/train"
)

// resume gives each flag that was left out the value that it has in the folder's checkpoint, if there is one.
func (c *command) resume(env *cli.Env) error {
	saved, err := c.readCheckpoint(env)
	if _, notFolder := os.ReadDir(c.folder()); notFolder != nil || errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}

	a := saved.Architecture
	c.Arch = cmp.Or(c.Arch, a.Name)
	if c.Arch != a.Name {
		return nil // for training to refuse
	}

	c.saved = &saved
	c.ConventionalLSTM = c.ConventionalLSTM || a.Conventional
	c.NoSkip = c.NoSkip || a.NoSkip
	c.NoPool = c.NoPool || saved.Options.NoPool
	if !c.given("seed") {
		c.Seed, env.Seed = saved.Options.Seed, saved.Options.Seed
	}
	if err := c.adopt(env, saved.Options.Note); err != nil {
		return err
	}

	if !c.given("from") && saved.Optimizer != nil {
		c.From = "" // the checkpoint has all that is needed
	}
	return c.openFrom()
}

// readCheckpoint chooses the run's checkpoint, and reads it. One of format 1 that was pretrained on other problems
// gives only its weights, and is left as it is.
func (c *command) readCheckpoint(env *cli.Env) (train.Checkpoint, error) {
	c.checkpoint = filepath.Join(c.folder(), checkpointFile)
	saved, err := train.ReadCheckpoint(c.checkpoint)
	onOtherProblems := err == nil && saved.Architecture.FrameOnly && saved.Options.Longest > 0
	if !onOtherProblems || c.hasTask {
		return saved, err
	}

	c.Arch = cmp.Or(c.Arch, saved.Architecture.Name)
	if !c.pretrains() {
		return saved, nil
	}

	env.Notef("%s was pretrained on other problems; this run begins anew from its weights, and saves to %s",
		c.checkpoint, laterCheckpointFile)
	c.from = saved.Optimizer
	c.checkpoint = filepath.Join(c.folder(), laterCheckpointFile)
	return train.ReadCheckpoint(c.checkpoint)
}

// note records the flags that a checkpoint does not itself know.
func (c *command) note() (string, error) {
	values := map[string]any{}
	for _, f := range c.flags.Flags() {
		if f.Name == "retraction" || (f.Name == "from" || isTaskFlag(f) && c.hasTask) && !f.Target.IsZero() {
			values[f.Name] = f.Target.Interface()
		}
		if path, ok := values[f.Name].(string); ok && slices.Contains([]string{"FILE", "WEIGHTS"}, f.PlaceHolder) {
			values[f.Name], _ = filepath.Abs(path) // which fails only if the working folder is gone
		}
	}
	note, err := json.Marshal(values)
	return string(note), err
}

// adopt sets the flags that were left out from a note, unless the command names another task.
func (c *command) adopt(env *cli.Env, note string) error {
	var values map[string]json.RawMessage
	if json.Unmarshal([]byte(note), &values) != nil {
		return nil //nolint:nilerr // a checkpoint of format 1, or a program's, has no such note
	}
	if c.given("task") && string(values["task"]) != `"`+c.Task.Name+`"` {
		return nil
	}

	var changed []string
	for _, f := range c.flags.Flags() {
		value, saved := values[f.Name]
		if !saved || c.given(f.Name) {
			continue
		}

		before := f.Target.Interface()
		if err := json.Unmarshal(value, f.Target.Addr().Interface()); err != nil {
			return err
		}
		c.hasTask = c.hasTask || isTaskFlag(f)
		if !reflect.DeepEqual(before, f.Target.Interface()) {
			changed = append(changed, "--"+f.Name+" "+string(value))
		}
	}

	if changed != nil {
		env.Notef("resuming with the saved %s", strings.Join(changed, ", "))
	}
	return c.Task.Layout.AfterApply(env, c.flags)
}
