package estimate

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"

	"gonum.org/v1/gonum/mat"
	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/memory"
	"github.com/spdopt/spdopt/internal/num"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/tasks"
	"github.com/spdopt/spdopt/tasks/geometry"
	"github.com/spdopt/spdopt/train/estimate/internal/dense"
	"github.com/spdopt/spdopt/train/estimate/internal/vi"
)

// A Density sets the logarithm of a density, up to a constant, at each row of points, and that row of gradients to the
// logarithm's gradient. Where it is undefined or zero it gives NaN or −Inf.
type Density func(logs []float64, gradients, points *mat.Dense)

// DensityOf makes a Density of a function of one point u, which returns the logarithm and sets its gradient.
func DensityOf(f func(u, gradient []float64) float64) Density {
	return func(logs []float64, gradients, points *mat.Dense) {
		for i := range logs {
			logs[i] = f(points.RawRowView(i), gradients.RawRowView(i))
		}
	}
}

// DensityOfExpression differentiates a logarithm that is written as for [tasks.Formula], of a vector u of shape
// [dim, 1].
func DensityOfExpression(dim int, log func(u *G.Node) (*G.Node, error)) (Density, error) {
	formula := tasks.Formula{
		Geometry: geometry.Euclidean{Rows: dim},
		Loss:     func(t tasks.Terms) (*G.Node, error) { return log(t.Parts[0]) },
	}
	p, err := formula.Problem()
	if err != nil {
		return nil, err
	}
	return DensityOf(func(u, gradient []float64) float64 { return p.Full(p.View(u), p.View(gradient)) }), nil
}

// A Gaussian has a mean, and the lower triangular Root L of its covariance LL'.
type Gaussian struct {
	Mean []float64
	Root *mat.Dense
}

func (q Gaussian) inner() vi.Gaussian { return vi.Gaussian{Mean: q.Mean, Root: rowsOf(q.Root)} }

func rowsOf(m *mat.Dense) batch.Matrices {
	raw := mat.DenseCopyOf(m).RawMatrix()
	return batch.Of(raw.Data, 1, raw.Rows, raw.Cols)
}

// Covariance returns LL'.
func (q Gaussian) Covariance() *mat.SymDense {
	root, c := rowsOf(q.Root), batch.New(1, len(q.Mean), len(q.Mean))
	batch.MulSym(c, root, root.T())
	return c.Sym(0)
}

// Sample returns n draws, as rows.
func (q Gaussian) Sample(ctx context.Context, n int, seed uint64) (*mat.Dense, error) {
	if n < 1 {
		return nil, fault.Inputf("the number of draws is %d; it must be 1 or more", n)
	}
	if err := memory.Check(ctx, 24*float64(n)*float64(len(q.Mean)), 0); err != nil {
		return nil, err
	}
	return dense.Mat(q.inner().At(vi.Noise(n, len(q.Mean), rand.New(rand.NewPCG(seed, 0))))), nil
}

// LogDensities returns the logarithm of the density at each row.
func (q Gaussian) LogDensities(points *mat.Dense) ([]float64, error) {
	if _, d := points.Dims(); d != len(q.Mean) {
		return nil, fault.Inputf("the points have %d coordinates, but the Gaussian has %d", d, len(q.Mean))
	}
	var logs []float64
	inner := q.inner()
	for x := range slices.Chunk(rowsOf(points).Data, len(q.Mean)) {
		logs = append(logs, inner.LogDensity(inner.Whiten(x)))
	}
	return logs, nil
}

// usualCalls is the limit of calls, in few dimensions.
const usualCalls = 10_000

// GaussianOptions are the settings of [FitGaussian]. The zero value is ready to use.
type GaussianOptions struct {
	// Calls is the most points at which to evaluate the density, for any purpose. Zero means 10,000, or 300 for
	// each dimension if that is more.
	Calls int
	Seed  uint64
}

// A GaussianFit is the Gaussian q that [FitGaussian] has found for a density p.
type GaussianFit struct {
	Gaussian
	// ELBO, the evidence lower bound, is the mean of log p − log q under q. The higher it is, the better the fit; a
	// perfect one has the logarithm of p's integral. If p is not finite in places, it is that of q with those cut out.
	ELBO      float64
	ELBOError float64   // its standard error
	LogRatios []float64 // log p − log q, at new draws of q
	KHat      float64   // their [ParetoShape]
	Calls     int
	// Settled says that the bound is well measured, that no other Gaussian met has a higher one, and that its gradient
	// is zero within its error. Whether any Gaussian suits p is for the Notes to say.
	Settled bool
	Notes   []fault.Note // on why it should not be trusted
}

// FitGaussian finds the Gaussian q with the least KL(q, p) for a density p over all vectors of x0's length, which is
// variational inference. The density must be finite at x0, which need not be a good guess. It is also evaluated far
// from x0 and from q.
func FitGaussian(ctx context.Context, p Density, x0 []float64, o GaussianOptions) (*GaussianFit, error) {
	const (
		leastCalls   = 200
		callsPerAxis = 300
		matrices     = 200 // of size d × d, which the samples of one step amount to
	)
	d := len(x0)
	limit := cmp.Or(o.Calls, max(usualCalls, callsPerAxis*d))
	switch {
	case p == nil || d == 0 || d >= memory.MaxDim:
		return nil, fault.Inputf("a fit needs a density, and an x0 of 1 to %d numbers", memory.MaxDim-1)
	case !num.AllFinite(x0):
		return nil, fault.Inputf("x0 is not finite")
	case limit < leastCalls:
		return nil, fault.Inputf("the limit of calls is %d; it must be %d or more", limit, leastCalls)
	}
	if err := memory.Check(ctx, 8*matrices*float64(d)*float64(d), 0); err != nil {
		return nil, err
	}

	density := func(logs []float64, gradients, points batch.Matrices) {
		p(logs, dense.Mat(gradients), dense.Mat(points))
	}
	r, err := vi.Fit(ctx, density, x0, limit, o.Seed)
	if err != nil {
		return nil, err
	}
	return &GaussianFit{
		Gaussian:  Gaussian{r.Mean, dense.Mat(r.Root)},
		ELBO:      r.Value,
		ELBOError: r.Error,
		LogRatios: r.LogRatios,
		KHat:      ParetoShape(r.LogRatios),
		Calls:     r.Calls,
		Settled:   r.Settled,
		Notes:     gaussianNotes(r, limit),
	}, nil
}

// gaussianNotes says why a fit should not be trusted.
func gaussianNotes(r vi.Result, limit int) (notes []fault.Note) {
	const leastUndefined = 1e-4 // of q's mass; less is the far tail, where any density may overflow
	warn := func(format string, args ...any) { notes = append(notes, fault.Notef(fault.Warning, format, args...)) }

	if r.Improper {
		notes = append(notes, fault.Notef(fault.Unsettled, "the density cannot be normalised, it seems: in some "+
			"direction it does not fall away; check its sign, and give every parameter a proper prior"))
		if limit >= usualCalls { // with fewer, the Gaussian may only have had no time to grow
			return notes
		}
	}
	if !r.Settled {
		note := fault.Notef(fault.Unsettled, "the fit has not settled in %d calls", r.Calls)
		notes = append(notes, note.Try("allow it more calls", "max-calls", strconv.Itoa(10*limit)))
	}

	if 1-r.Share > leastUndefined {
		warn("the density is not finite at %.3g%% of the fit's draws; "+
			"if a parameter is bounded, transform it so that it is not", 100*(1-r.Share))
	}
	if r.Stochastic {
		warn("the density differs from call to call, so its gradient, its modes and the fit's spreads are not checked")
	}
	if len(r.Rivals) > 0 {
		rival := r.Rivals[0]
		warn("the density has other modes, which the Gaussian leaves out: one is near %s, with about %.2g times the "+
			"mass of the one that it takes", briefly(rival.Point), math.Exp(-rival.Below))
	}
	if m := r.Misfit; m.Matters() {
		warn("the Gaussian's means or spreads are wrong: at index %d, the density has about %.1f times its standard "+
			"deviation, and a mean %.1f of them away; try other parameters, or a sampler",
			m.Coordinate, math.Exp(m.Stretch), math.Abs(m.Shift))
	}
	return notes
}

// briefly writes the first few coordinates of a point.
func briefly(x []float64) string {
	const most = 6
	if len(x) > most {
		return fmt.Sprintf("%.3g and so on", x[:most])
	}
	return fmt.Sprintf("%.3g", x)
}
