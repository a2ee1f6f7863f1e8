package estimate

import (
	"cmp"
	"context"
	"math"
	"math/rand/v2"
	"slices"
	"strconv"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"
	"gonum.org/v1/gonum/stat"
	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/memory"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/tasks"
	"github.com/spdopt/spdopt/tasks/geometry"
	"github.com/spdopt/spdopt/train/estimate/internal/dense"
	"github.com/spdopt/spdopt/train/estimate/internal/vi"
)

// A Density sets the logarithm of a density, up to a constant, at each row of points, and that row of gradients to the logarithm's
// gradient. Where it is undefined or zero it gives NaN or −Inf.
type Density func(logs []float64, gradients, points *mat.Dense)

// DensityOf makes a Density of a function of one point u, which returns the logarithm and sets its gradient.
func DensityOf(f func(u, gradient []float64) float64) Density {
	return func(logs []float64, gradients, points *mat.Dense) {
		for i := range logs {
			logs[i] = f(points.RawRowView(i), gradients.RawRowView(i))
		}
	}
}

// DensityOfExpression differentiates a logarithm that is written as for [tasks.Formula], of a vector u of shape [dim, 1].
func DensityOfExpression(dim int, log func(u *G.Node) (*G.Node, error)) (Density, error) {
	p, err := tasks.Formula{Geometry: geometry.Euclidean{Rows: dim}, Loss: func(t tasks.Terms) (*G.Node, error) { return log(t.Parts[0]) }}.Problem()
	return DensityOf(func(u, gradient []float64) float64 { return p.Full(p.View(u), p.View(gradient)) }), err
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
	} else if err := memory.Check(ctx, 24*float64(n)*float64(len(q.Mean)), 0); err != nil {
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
		inner.Whiten(x)
		logs = append(logs, inner.LogDensity(x))
	}
	return logs, nil
}

// GaussianOptions are the settings of [FitGaussian]. The zero value is ready to use.
type GaussianOptions struct {
	// Calls is the most points at which to evaluate the density, for any purpose. Zero means 10,000, or 300 for each dimension
	// if that is more.
	Calls int
	Seed  uint64
}

// A GaussianFit is the Gaussian q that [FitGaussian] has found for a density p.
type GaussianFit struct {
	Gaussian
	// ELBO, the evidence lower bound, is the mean of LogRatios. The higher it is, the better the fit; a perfect one has the logarithm
	// of p's integral. ELBOError is its standard error. If p is not finite at some draws, they are those of q without such places.
	ELBO, ELBOError float64
	LogRatios       []float64 // log p − log q, at new draws of q
	KHat            float64   // their [ParetoShape]
	Calls           int
	Settled         bool         // more steps would hardly change it
	Notes           []fault.Note // on why it should not be trusted
}

// FitGaussian finds the Gaussian q with the least KL(q, p) for a density p over all vectors of x0's length, which is variational
// inference. The density must be finite at x0, which need not be a good guess.
func FitGaussian(ctx context.Context, p Density, x0 []float64, o GaussianOptions) (*GaussianFit, error) {
	const leastCalls = 200
	d := len(x0)
	limit := cmp.Or(o.Calls, max(10_000, 300*d))
	switch sum := floats.Sum(x0); {
	case p == nil || d == 0 || d >= memory.MaxDim:
		return nil, fault.Inputf("a fit needs a density, and an x0 of 1 to %d numbers", memory.MaxDim-1)
	case sum-sum != 0:
		return nil, fault.Inputf("x0 is not finite")
	case limit < leastCalls:
		return nil, fault.Inputf("the limit of calls is %d; it must be %d or more", limit, leastCalls)
	}
	if err := memory.Check(ctx, 8*150*float64(d)*float64(d), 0); err != nil {
		return nil, err
	}
	r, err := vi.Fit(ctx, func(logs []float64, gradients, points batch.Matrices) {
		p(logs, dense.Mat(gradients), dense.Mat(points))
	}, x0, limit, o.Seed)
	if err != nil {
		return nil, err
	}
	f := &GaussianFit{
		Gaussian: Gaussian{r.Mean, dense.Mat(r.Root)}, LogRatios: r.LogRatios, KHat: ParetoShape(r.LogRatios), Calls: r.Calls, Settled: r.Settled,
	}
	defined := slices.DeleteFunc(slices.Clone(r.LogRatios), func(ratio float64) bool { return math.IsInf(ratio, -1) })
	share := float64(len(defined)) / float64(len(r.LogRatios))
	mean, spread := stat.MeanStdDev(defined, nil)
	f.ELBO, f.ELBOError = mean+math.Log(share), stat.StdErr(spread, float64(len(defined)))
	switch {
	case r.Improper:
		f.Notes = append(f.Notes, fault.Notef(fault.Unsettled, "the density cannot be normalised, it seems: in some direction it does not fall away; "+
			"check its sign, and give every parameter a proper prior"))
		return f, nil
	case !r.Settled:
		f.Notes = append(f.Notes, fault.Notef(fault.Unsettled, "the fit has not settled in %d calls", r.Calls).Try("allow it more calls", "max-calls", strconv.Itoa(10*limit)))
	}
	if share < 1 {
		f.Notes = append(f.Notes, fault.Notef(fault.Warning, "the density is not finite at %.2g%% of the fit's draws; "+
			"if a parameter is bounded, transform it so that it is not", 100*(1-share)))
	}
	if f.KHat > 0.7 {
		f.Notes = append(f.Notes, fault.Notef(fault.Warning, "khat is %.2f, above 0.7: the density has mass where the Gaussian has next to none, "+
			"so its spread may be too small; try other parameters, or a sampler", f.KHat))
	}
	return f, nil
}
