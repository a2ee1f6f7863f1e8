package train

import (
	"cmp"
	"context"

	"github.com/spdopt/spdopt/internal/num"
	"github.com/spdopt/spdopt/internal/rules"
	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/tasks"
	"github.com/spdopt/spdopt/train/internal/meta"
)

// Untrained returns an optimizer to meta-train on f. For [model.Paper] and [model.Frame] it fills in what
// the architecture leaves at zero: Dim from the family, and Rate and Scale from the best step size of a
// short run of RSGD, so that training does not depend on the scale of the loss. For a [model.Specialist] it
// estimates the whitener from the family's gradients.
func Untrained(ctx context.Context, a model.Architecture, f tasks.Family, seed uint64) (*model.Learned, error) {
	traits := rules.Of(a.Name)
	if traits.Rule == nil || !traits.Cells {
		return model.NewLearned(a, seed)
	}
	if err := f.Validate(); err != nil {
		return nil, err
	}

	a.Dim = cmp.Or(a.Dim, f.Dim)
	if traits.Specialises() && a == (model.Architecture{Name: a.Name, Dim: f.Dim}) {
		whitening, err := meta.Whitening(ctx, f, seed)
		if err != nil {
			return nil, err
		}
		return model.NewSpecialist(whitening)
	}

	if a.Rate == 0 || a.Scale == 0 {
		members := 1
		if f.Separable() {
			members = min(f.Members, 8)
		}
		best, err := Probe(ctx, f.Some(num.Sequence(0, members)), Options{Seed: seed})
		if err != nil {
			return nil, err
		}
		a.Rate, a.Scale = cmp.Or(a.Rate, best/4), cmp.Or(a.Scale, traits.Gain*best)
	}
	return model.NewLearned(a, seed)
}
