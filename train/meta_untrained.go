package train

import (
	"cmp"
	"context"

	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/tasks"
)

// Untrained returns an optimizer to meta-train on f. For [model.Paper] and [model.Frame] it fills in what
// the architecture leaves at zero: Dim from the family, and Rate and Scale from the best step size of a
// short run of RSGD, so that training does not depend on the scale of the loss.
func Untrained(ctx context.Context, a model.Architecture, f tasks.Family, seed uint64) (*model.Learned, error) {
	if a.Name != model.Paper && a.Name != model.Frame {
		return model.NewLearned(a, seed)
	}
	if err := f.Validate(); err != nil {
		return nil, err
	}
	a.Dim = cmp.Or(a.Dim, f.Dim)
	if a.Rate == 0 || a.Scale == 0 {
		const members = 8
		best, err := Probe(ctx, someOf(f, 0, min(f.Members, members)).Problem(), Options{Seed: seed})
		if err != nil {
			return nil, err
		}
		rate, scale := best/4, best
		if a.Name == model.Frame {
			scale = 8 * best // its gates start with small gains
		}
		a.Rate, a.Scale = cmp.Or(a.Rate, rate), cmp.Or(a.Scale, scale)
	}
	return model.NewLearned(a, seed)
}
