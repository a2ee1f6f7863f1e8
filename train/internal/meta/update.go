package meta

import (
	"math"
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/graph"
	"github.com/spdopt/spdopt/internal/formula"
	"github.com/spdopt/spdopt/internal/num"
	"github.com/spdopt/spdopt/internal/rules"
	"github.com/spdopt/spdopt/ops/alg"
	"github.com/spdopt/spdopt/ops/op"
)

// Adam's settings (Kingma and Ba, 2015).
const (
	beta1, beta2 = 0.9, 0.99
	clipNorm     = 1    // of the mean gradient
	leastRate    = 0.02 // the share of the learning rate that is left at the end of its cosine
)

// outlier is the most that a shard's gradient may exceed the median shard's. A run that has turned chaotic has a huge
// gradient that says nothing.
const outlier = 4

// weigh returns each shard's share in the mean gradient over the problems, and their mean objective. Shards that are
// not finite are left out, and if all are, the objective is NaN.
func (m *run) weigh() (shares []float64, objective float64) {
	var norms []float64
	problems := 0.0
	for _, s := range m.shards {
		if s.finite() {
			norms = append(norms, s.summary[reportNorm]/float64(s.size))
			problems += float64(s.size)
		}
	}
	if len(norms) == 0 {
		return nil, math.NaN()
	}

	slices.Sort(norms)
	limit := outlier * norms[len(norms)/2]

	shares = make([]float64, len(m.shards))
	for i, s := range m.shards {
		if !s.finite() {
			continue
		}
		objective += s.summary[reportObjective] / problems
		shares[i] = 1 / problems
		if norm := s.summary[reportNorm] / float64(s.size); norm > limit && limit > 0 {
			shares[i] *= limit / norm
		}
	}
	return shares, objective
}

// rate is that of this meta-step, with Adam's correction for its start at zero.
func (m *run) rate() float64 {
	cosine := (1 + math.Cos(math.Pi*float64(m.Step)/float64(m.options.Iters))) / 2
	t := float64(m.Step + 1 - m.Skipped)
	correction := math.Sqrt(1-math.Pow(beta2, t)) / (1 - math.Pow(beta1, t))
	return m.options.Rate * (leastRate + (1-leastRate)*cosine) * correction
}

// An update is one step of Adam as a graph, which both devices run.
type update struct {
	shares, rate, gradients *G.Node
	before                  [3]*G.Node   // the weights, and Adam's mean and square
	after                   [3][]*G.Node // the same, for each of the rule's weights

	control []float64 // the memory of the shares, and then the rate
}

const adamFormula = `
	g *= clip
	mean = beta1*mean + (1 - beta1)*g
	square = beta2*square + (1 - beta2)*g*g
	weight -= pace * rate * mean / (sqrt(square) + 1e-12)
`

// arraysOfAdam lists the memory of an update's before.
func (m *run) arraysOfAdam() [3][]float64 { return [3][]float64{m.weights, m.mean, m.square} }

func (m *run) buildUpdate(g *G.ExprGraph) *update {
	shards, n := len(m.shards), len(m.weights)
	u := &update{control: make([]float64, shards+1)}
	u.shares, u.rate = op.Input(g, u.control[:shards], 1, shards), op.Input(g, u.control[shards:], 1)
	u.gradients = op.Input(g, m.reports.gradients, shards, n)
	for i, data := range m.arraysOfAdam() {
		u.before[i] = op.Input(g, data, n)
	}

	gradients := m.byWeight(alg.Mul(u.shares, u.gradients))
	if m.options.GainsOnly {
		first, _ := m.start.Rule()
		for i, w := range first.Weights {
			gradients[i] = projected(gradients[i], w)
		}
	}
	clip := clipping(gradients)

	weights, means := m.byWeight(u.before[0]), m.byWeight(u.before[1])
	for i, square := range m.byWeight(u.before[2]) {
		s := formula.New(
			len(m.rule.Weights[i].Data),
			formula.Constants{"beta1": beta1, "beta2": beta2, "pace": m.pace(i)},
		)
		s.Set(gradients[i], "g")
		s.Set(clip, "clip")
		s.Set(u.rate, "rate")
		s.Set(weights[i], "weight")
		s.Set(means[i], "mean")
		s.Set(square, "square")
		s.Do(adamFormula)

		for k, name := range []string{"weight", "mean", "square"} {
			u.after[k] = append(u.after[k], s.Get(name))
		}
	}
	return u
}

// byWeight cuts a vector into the rule's weights, each as its matrices, or as one row.
func (m *run) byWeight(all *G.Node) (parts []*G.Node) {
	at := 0
	for _, w := range m.rule.Weights {
		size := num.Count(w.Shape[max(0, len(w.Shape)-2):])
		parts = append(parts, op.View(all, at, op.Result{Shape: []int{len(w.Data) / size, 1, size}}))
		at += len(w.Data)
	}
	return parts
}

// pace is a weight's share of the learning rate.
func (m *run) pace(weight int) float64 {
	if pace := rules.Of(m.start.Name()).Pace; pace != nil {
		return pace(m.start.Architecture().Dim, weight, m.options.Nearer)
	}
	return 1
}

// projected is each matrix of a gradient projected on the same one of the first weights, unless that is zero.
func projected(gradient *G.Node, first graph.Weight) *G.Node {
	along := op.Input(gradient.Graph(), first.Data, gradient.Shape()...)
	square := alg.Dot(along, along)
	return alg.Choose(square, alg.ScaleEach(alg.Divide(alg.Dot(gradient, along), square), along), gradient)
}

// clipping is the factor that brings the norm of all the gradients down to clipNorm.
func clipping(gradients []*G.Node) *G.Node {
	squares := make([]*G.Node, len(gradients))
	for i, g := range gradients {
		squares[i] = alg.Sum(alg.Dot(g, g))
	}

	s := formula.New(1, formula.Constants{"limit": clipNorm})
	s.Set(alg.Add(squares[0], squares[1:]...), "square")
	return s.Get("min(1, limit / sqrt(square))")
}
