package tasks

import (
	"cmp"
	"math/rand/v2"

	"gonum.org/v1/gonum/mat"
	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/tasks/geometry"
)

// Expression is the Problem of a [Formula] of one dim × dim matrix and no samples.
func Expression(dim int, loss func(m *G.Node) (*G.Node, error)) (Problem, error) {
	if loss == nil {
		return Problem{}, fault.Inputf("the expression is nil")
	}
	return Formula{Dim: dim, Loss: func(t Terms) (*G.Node, error) { return loss(t.Matrices) }}.Problem()
}

// A Formula is a loss that is written as a graph, so that its derivatives need not be.
type Formula struct {
	// The shape of a point, as in [Problem]: either the first three, or the geometry.
	Dim, Matrices, Vector int
	Geometry              geometry.Geometry

	// The samples, if there are any, are the rows of a table, the matrices of a stack, or both.
	Rows  *mat.Dense
	Stack batch.Matrices

	// Batch is the number of samples in a mini-batch, which is drawn with replacement. Zero means none.
	Batch int

	// Loss returns one number, a mean over the samples that it is given. It may use Gorgonia's ops and this
	// module's, and add other data with op.Input. It is called once for each graph that is needed. Where an op
	// fails, as Logm does on an indefinite matrix, the loss is NaN.
	Loss func(t Terms) (*G.Node, error)
}

// Terms are the nodes of which a [Formula]'s loss is made. Those that it lacks are nil.
type Terms struct {
	Matrices *G.Node // [d, d], or [k, d, d] for several
	Vector   *G.Node // [length]
	Parts    G.Nodes // of a Geometry, shaped likewise; Matrices is then the first

	Rows  *G.Node // [n, columns], for all the samples or a mini-batch
	Stack *G.Node // [n, rows, columns]
}

// Problem differentiates the formula. It refuses one that holds an op of Gorgonia's whose gradient is wrong. The
// Problem has a Hessian if every op can be differentiated twice.
func (f Formula) Problem() (Problem, error) {
	n, rows := f.Stack.N, batch.Matrices{}
	if f.Rows != nil && !f.Rows.IsEmpty() {
		raw := mat.DenseCopyOf(f.Rows).RawMatrix()
		rows, n = batch.Of(raw.Data, raw.Rows, 1, raw.Cols), cmp.Or(n, raw.Rows)
	}
	switch {
	case f.Loss == nil:
		return Problem{}, fault.Inputf("the formula has no Loss")
	case rows.N != 0 && rows.N != n:
		return Problem{}, fault.Inputf("the formula has %d rows and %d matrices; a sample is one of each", rows.N, n)
	case f.Batch < 0 || f.Batch > 0 && n == 0:
		return Problem{}, fault.Inputf("the formula has %d samples, and mini-batches of %d", n, f.Batch)
	}

	p := Problem{
		Name: "expression", Samples: max(n, 1), Batch: f.Batch,
		Dim: f.Dim, Matrices: f.Matrices, Vector: f.Vector, Geometry: f.Geometry,
	}
	if f.Geometry == nil {
		p.Matrices = cmp.Or(p.Matrices, 1)
	}
	all := &programs{loss: f.Loss, rows: rows, stack: f.Stack.Clone()}
	p.Full = func(x, grad Point) float64 { return all.evaluate(x, grad, nil) }
	if err := p.Validate(); err != nil {
		return Problem{}, err
	}

	all.shape = p
	if err := all.audit(); err != nil {
		return Problem{}, fault.Inputf("the expression: %w", err)
	}
	p.Hessian = all.hessian()
	if f.Batch == 0 {
		return p, nil
	}

	some := &programs{shape: p, loss: f.Loss, rows: rows, stack: all.stack, batch: f.Batch}
	if err := some.audit(); err != nil {
		return Problem{}, fault.Inputf("the expression, on a mini-batch: %w", err)
	}
	p.Draw = func(key uint64) Loss {
		index, random := make([]int, f.Batch), rand.New(rand.NewPCG(Key(key), 0))
		for i := range index {
			index[i] = random.IntN(n)
		}
		return func(x, grad Point) float64 { return some.evaluate(x, grad, index) }
	}
	return p, nil
}
