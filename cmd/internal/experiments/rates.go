package experiments

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"

	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/tasks"
	"github.com/spdopt/spdopt/train"
	"github.com/spdopt/spdopt/train/chart"
)

// A Rate is how fast the gap to the optimum falls on one kind of geodesically convex loss: as t to some power,
// or by some factor at each step. Bound is what Zhang and Sra prove, and in both forms less is faster.
type Rate struct {
	Loss     string  `json:"loss"`
	Method   string  `json:"method"`
	Linear   bool    `json:"linear"` // the figures are factors, and not powers
	Bound    float64 `json:"bound"`
	Measured float64 `json:"measured"`
}

const (
	rateDim    = 5
	ratePoints = 40
	rateRadius = 3 // the distance of every point, and of the start, from I

	rateSpacing  = 1.05  // between the steps that are plotted, which are then even on a logarithmic axis
	rateLeastGap = 1e-12 // a smaller gap is rounding, and would bend the fit
)

// rates makes Figure 10.
func (l *lab) rates() error {
	points, start := oppositePairs(l.env.Seed)
	cases, err := rateCases(points)
	if err != nil {
		return err
	}

	figure := chart.Chart{
		Title: "geodesically convex losses", XLabel: "steps", YLabel: "gap to the optimum", LogX: true, LogY: true,
	}
	for _, c := range cases {
		line, err := l.gaps(c, start)
		if err != nil {
			return err
		}
		c.Measured = fitRate(line, c.Linear)
		l.report.Rates = append(l.report.Rates, c.Rate)
		figure.Lines = append(figure.Lines, line)
	}
	return l.write("figure10.svg", figure.SVG())
}

// oppositePairs draws points in opposite pairs around I, which is therefore the optimum of each loss, and a start.
func oppositePairs(seed uint64) (points batch.Matrices, start tasks.Point) {
	random := rand.New(rand.NewPCG(seed, 10))
	all := batch.New(ratePoints+1, rateDim, rateDim)
	for k := range all.N {
		log := all.Slice(k, k+1)
		for i := range log.Data {
			log.Data[i] = random.NormFloat64()
		}
		batch.Symmetrize(log, log)
		floats.Scale(rateRadius/floats.Norm(log.Data, 2), log.Data)
		if k%2 == 1 {
			floats.ScaleTo(log.Data, -1, all.At(k-1))
		}
	}

	batch.Expm(all, all.Clone())
	return all.Slice(0, ratePoints), tasks.Point{Matrices: all.Slice(ratePoints, all.N)}
}

// A rateCase is a kind of loss, with the method for which its bound is proved.
type rateCase struct {
	Rate
	loss    tasks.Loss
	optimum float64
	solver  model.Optimizer
}

func rateCases(points batch.Matrices) ([]rateCase, error) {
	to, err := squaredDistances(points)
	toCentre, errCentre := squaredDistances(batch.Identity(1, rateDim))
	all, errAll := tasks.Clustering(points, make([]int, points.N), points.N)
	if err := cmp.Or(err, errCentre, errAll); err != nil {
		return nil, err
	}

	// The sectional curvature is −1/2 or more, and a squared distance has μ = 2 and L = 2ζ.
	reach := 2 * rateRadius / math.Sqrt2
	zeta := reach / math.Tanh(reach)

	return []rateCase{{
		Rate:    Rate{Loss: "Lipschitz", Method: "subgradient", Bound: -0.5},
		loss:    power(largest(to), 0.5),
		optimum: rateRadius,
		solver:  model.RSubgradient{Rate: 1},
	}, {
		Rate:    Rate{Loss: "strongly convex", Method: "subgradient", Bound: -1},
		loss:    largest(to),
		optimum: rateRadius * rateRadius,
		solver:  model.Averaged(model.RSGD{Rate: 0.5, Decay: 0.5}),
	}, {
		Rate:   Rate{Loss: "smooth", Method: "gradient", Bound: -1},
		loss:   power(toCentre[0], 4),
		solver: model.RSGD{Rate: 1 / (56 * math.Pow(rateRadius, 6))}, // 1/L, where L is the second derivative of r⁸
	}, {
		Rate:    Rate{Loss: "strongly convex and smooth", Method: "gradient", Linear: true, Bound: 1 - 1/zeta},
		loss:    all.Problem().Full,
		optimum: rateRadius * rateRadius,
		solver:  model.RSGD{Rate: 1 / (2 * zeta), Bound: math.Inf(1)},
	}}, nil
}

// gaps runs a case, and returns its gap to the optimum against the steps.
func (l *lab) gaps(c rateCase, start tasks.Point) (chart.Line, error) {
	line := chart.Line{Name: c.Loss}
	record := func(it *model.Iterate) {
		t := float64(it.Steps())
		if len(line.X) > 0 && t < rateSpacing*slices.Max(line.X) {
			return
		}
		if gap := it.Loss() - c.optimum; gap > rateLeastGap {
			line.X, line.Y = append(line.X, t), append(line.Y, gap)
		}
	}

	_, err := train.Minimize(l.env.Context, tasks.Problem{Dim: rateDim, Full: c.loss}, train.Options{
		Optimizer: c.solver, Steps: quickOr(l, 400, 10_000), Start: start, NoRemaining: true, OnStep: record,
	})
	return line, cmp.Or(err, l.env.Context.Err())
}

// fitRate fits a power of t, or a factor for each step, to the later half of the points.
func fitRate(line chart.Line, linear bool) float64 {
	var x, y []float64
	for i := len(line.X) / 2; i < len(line.X); i++ {
		x, y = append(x, line.X[i]), append(y, math.Log(line.Y[i]))
		if !linear {
			x[len(x)-1] = math.Log(line.X[i])
		}
	}

	_, slope := stat.LinearRegression(x, y, nil, false)
	if linear {
		return math.Exp(slope)
	}
	return slope
}

func squaredDistances(points batch.Matrices) (to []tasks.Loss, err error) {
	for k := range points.N {
		f, err := tasks.Clustering(points.Slice(k, k+1), []int{0}, 1)
		if err != nil {
			return nil, err
		}
		to = append(to, f.Problem().Full)
	}
	return to, nil
}

// largest is the greatest of some losses. Its gradient, that of the greatest, is a subgradient where they tie.
func largest(losses []tasks.Loss) tasks.Loss {
	return func(x, grad tasks.Point) float64 {
		values := make([]float64, len(losses))
		for i, f := range losses {
			values[i] = f(x, tasks.Point{})
		}
		return losses[floats.MaxIdx(values)](x, grad)
	}
}

func power(f tasks.Loss, p float64) tasks.Loss {
	return func(x, grad tasks.Point) float64 {
		value := f(x, grad)
		floats.Scale(p*math.Pow(value, p-1), grad.Matrices.Data)
		return math.Pow(value, p)
	}
}

func (r Rate) format(figure float64) string {
	if r.Linear {
		return fmt.Sprintf("%.2f^t", figure)
	}
	return fmt.Sprintf("t^%.2f", figure)
}
