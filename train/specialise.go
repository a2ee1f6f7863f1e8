package train

import (
	"context"
	"fmt"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/tasks"
	"github.com/spdopt/spdopt/train/internal/loop"
)

// Specialise is the main job on problems of your own: it meta-trains a [model.Specialist] on them, from their Start if
// they have one. They are as [tasks.FamilyOf] takes them, and the options may be zero.
//
// One problem in four is held out. On those the specialist must beat the general optimizer, or that is the result in
// its place. The result's Gain says which.
func Specialise(ctx context.Context, problems []tasks.Problem, o MetaOptions) (MetaResult, error) {
	f, err := familyOfSound(problems, o.Seed)
	if err != nil {
		return MetaResult{}, err
	}
	if o.Validation == nil && len(problems) >= heldOutEvery {
		if f, o.Validation, err = holdOut(problems); err != nil {
			return MetaResult{}, err
		}
	}

	untrained, err := Untrained(ctx, model.Architecture{Name: model.Specialist}, f, o.Seed)
	if err == nil && o.Rival == nil {
		o.Rival, err = model.Pretrained()
	}
	if err != nil {
		return MetaResult{}, err
	}

	o.FromStart, o.Nearer = f.Start != nil, true
	r, err := Meta(ctx, untrained, []tasks.Family{f}, o)
	if err == nil && r.Skipped > 0 && r.Skipped == r.Steps {
		err = fault.Inputf(
			"no meta-step had a finite gradient, so nothing was learned; " +
				"check that the losses are finite near the start")
	}
	return r, err
}

// familyOfSound refuses a problem on which no run can begin.
func familyOfSound(problems []tasks.Problem, seed uint64) (tasks.Family, error) {
	f, err := tasks.FamilyOf(problems...)
	if err != nil {
		return f, err
	}

	for k, p := range problems {
		var start tasks.Point
		if p.Start != nil {
			start = p.Start()
		}
		if _, err := loop.Begin(p, start, seed); err != nil {
			return f, fmt.Errorf("problem %d: %w", k+1, err)
		}
	}
	return f, nil
}

const heldOutEvery = 4

func holdOut(problems []tasks.Problem) (training tasks.Family, validation []tasks.Family, err error) {
	var kept, held []tasks.Problem
	for k, p := range problems {
		if k%heldOutEvery == heldOutEvery-1 {
			held = append(held, p)
		} else {
			kept = append(kept, p)
		}
	}

	if training, err = tasks.FamilyOf(kept...); err != nil {
		return training, nil, err
	}
	unseen, err := tasks.FamilyOf(held...)
	return training, []tasks.Family{unseen}, err
}
