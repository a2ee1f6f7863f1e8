package train_test

import (
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/internal/num"
	"github.com/spdopt/spdopt/internal/work"
	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/tasks"
	"github.com/spdopt/spdopt/tasks/geometry"
	"github.com/spdopt/spdopt/train"
)

var rescaledCases = flag.Int("rescaled", 32, "the number of constrained problems that are solved in random units")

// A wording is one way to pose a planted problem.
type wording struct {
	entries []float64 // the unit of each
	walls   []float64
	loss    float64

	ownStart    bool // the start is in the same units; otherwise it is taken as it is
	zeroBounds  bool // the bound is taken into the function, as in SciPy's dictionaries
	differenced bool
}

// units gives the variables, the constraints and the loss a unit each, from 10⁻ᵖᵒʷᵉʳ to 10ᵖᵒʷᵉʳ. A matrix's entry
// has the geometric mean of those of its row and its column.
func (p *planted) units(w wording, power float64) wording {
	unit := func() float64 { return p.log10(-power, power) }
	common, shared := unit(), p.IntN(3) == 0
	variable := func(float64) float64 {
		if shared {
			return common
		}
		return unit()
	}

	for _, part := range p.space.Parts() {
		units := mapped(make([]float64, part.Rows), variable)
		for k := range part.Size() {
			if part.Kind == geometry.Definite {
				w.entries = append(w.entries, math.Sqrt(units[k/part.Rows]*units[k%part.Rows]))
			} else {
				w.entries = append(w.entries, units[k])
			}
		}
	}
	if g, ok := p.space.(geometry.Gaussian); ok { // a mean has the unit of its standard deviation
		for i := range g.Dim {
			w.entries[i] = math.Sqrt(w.entries[g.Dim+i*(g.Dim+1)])
		}
	}

	w.walls = mapped(make([]float64, len(p.walls)), func(float64) float64 { return unit() })
	w.loss = unit()
	return w
}

// in returns unit·(f − shift) as a function of a point in the wording's units.
func (w wording) in(space geometry.Geometry, f smooth, shift, unit float64) tasks.Loss {
	return func(x, grad tasks.Point) float64 {
		value, gradient := f(floats.DivTo(x.Flat(), x.Flat(), w.entries))
		floats.Div(gradient, w.entries)
		floats.Scale(unit, gradient)
		geometry.Symmetrize(space, gradient)
		grad.SetFlat(gradient)
		return unit * (value - shift)
	}
}

func (p *planted) pose(w wording) (tasks.Problem, train.Options) {
	problem := tasks.Problem{Geometry: p.space, Full: w.in(p.space, p.loss, 0, w.loss)}

	var o train.Options
	start := slices.Clone(p.start)
	if w.ownStart {
		floats.Mul(start, w.entries)
	}
	o.Start = problem.View(start)
	if p.weights != nil {
		weights := floats.DivTo(slices.Clone(p.weights), p.weights, w.entries)
		o.L1 = problem.View(floats.ScaleTo(weights, w.loss, weights))
	}

	for i, wall := range p.walls {
		var shift float64
		if w.zeroBounds {
			shift = wall.upper
		}
		unit := w.walls[i]
		c := train.Bounded(w.in(p.space, wall.f, shift, unit), unit*(wall.lower-shift), unit*(wall.upper-shift))
		if w.differenced {
			c.Gradients = nil
		}
		o.Constraints = append(o.Constraints, c)
	}
	return problem, o
}

// check fails unless the result is the answer, with its zeros and its multipliers.
func (p *planted) check(t *testing.T, w wording, r train.Result, name string) {
	x := floats.DivTo(r.Point.Flat(), r.Point.Flat(), w.entries)
	assert.Less(t, floats.Distance(x, p.answer, math.Inf(1)), 1e-5, name)

	for j, weight := range p.weights {
		assert.False(t, weight > 0 && p.answer[j] == 0 && x[j] != 0, "%s: entry %d is %g", name, j, x[j])
	}

	// The solver places a singular matrix less exactly, and the multipliers magnify that.
	allowed := 1e-3
	if r.Singular {
		allowed = 1e-2
	}
	for i, wall := range p.walls {
		value, _ := wall.f(x)
		assert.LessOrEqual(t, max(wall.lower-value, value-wall.upper), 1e-6, name)
		assert.InDelta(t, wall.multiplier, r.Multipliers[i][0]*w.walls[i]/w.loss, allowed, name)
	}
}

// Each of these goes wrong without one rule that few others need.
var tellingUnits = []int{315, 845, 1389}

// Run it in full with: go test ./train -run NoPreferredUnit -rescaled 3200 -v
func TestConstraintsHaveNoPreferredUnit(t *testing.T) {
	var mutex sync.Mutex
	var unscaled, both, calls, rescaledCalls int

	seeds := slices.Concat(num.Sequence(0, *rescaledCases), tellingUnits)
	slices.Sort(seeds)
	seeds = slices.Compact(seeds)

	require.NoError(t, work.Each(t.Context(), len(seeds), func(i int) error {
		seed := seeds[i]
		r, kind := dice{rand.New(rand.NewPCG(uint64(seed), 33))}, plantedKinds[seed%len(plantedKinds)]
		p := kind.make(r, 2+r.IntN(3))
		form := wording{ownStart: r.IntN(2) == 0, zeroBounds: r.IntN(2) == 0, differenced: r.IntN(2) == 0}

		var ends []train.Result
		for _, power := range []float64{0, 9} {
			w := p.units(form, power)
			problem, o := p.pose(w)
			end, err := train.Minimize(t.Context(), problem, o)
			name := fmt.Sprintf("seed %d, %s, in units up to 1e%g", seed, kind.name, power)
			if err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}

			if end.Stop == model.Converged {
				p.check(t, w, end, name)
			} else {
				assert.NotContains(t, tellingUnits, seed, name)
				t.Logf("%s: %s after %d calls", name, end.Stop, end.Calls)
			}
			ends = append(ends, end)
		}

		mutex.Lock()
		defer mutex.Unlock()
		if ends[0].Stop == model.Converged {
			unscaled++
			if ends[1].Stop == model.Converged {
				both++
				calls += ends[0].Calls
				rescaledCalls += ends[1].Calls
			}
		}
		return nil
	}))

	t.Logf("%d of %d converged unscaled, and %d of those rescaled, in %d and %d calls on average",
		unscaled, len(seeds), both, calls/max(both, 1), rescaledCalls/max(both, 1))
	assert.GreaterOrEqual(t, float64(unscaled), 0.95*float64(len(seeds)))
	assert.GreaterOrEqual(t, float64(both), 0.95*float64(unscaled))
}
