package train

import (
	"context"
	"fmt"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/tasks"
	"github.com/spdopt/spdopt/train/internal/loop"
)

// Specialise is the main job on problems of your own: it meta-trains a [model.Specialist] on them, from their Start if they have
// one. They are as [tasks.FamilyOf] takes them, and the options may be zero.
func Specialise(ctx context.Context, problems []tasks.Problem, o MetaOptions) (MetaResult, error) {
	f, err := tasks.FamilyOf(problems...)
	if err != nil {
		return MetaResult{}, err
	}
	for k, p := range problems {
		var start tasks.Point
		if p.Start != nil {
			start = p.Start()
		}
		if _, err := loop.Begin(p, start, o.Seed); err != nil {
			return MetaResult{}, fmt.Errorf("problem %d: %w", k+1, err)
		}
	}
	untrained, err := Untrained(ctx, model.Architecture{Name: model.Specialist}, f, o.Seed)
	if err != nil {
		return MetaResult{}, err
	}
	o.FromStart, o.Nearer = f.Start != nil, true
	r, err := Meta(ctx, untrained, []tasks.Family{f}, o)
	if err == nil && r.Skipped > 0 && r.Skipped == r.Steps {
		err = fault.Inputf("no meta-step had a finite gradient, so nothing was learned; check that the losses are finite near the start")
	}
	return r, err
}
