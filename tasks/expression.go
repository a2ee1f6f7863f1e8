package tasks

import (
	"math"
	"sync"

	"gonum.org/v1/gonum/floats"
	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/graph"
	"github.com/spdopt/spdopt/ops/alg"
	"github.com/spdopt/spdopt/ops/op"
	"github.com/spdopt/spdopt/ops/spd"
)

// Expression makes a Problem of a loss that is written as a graph, and differentiates it. The function is
// given the node of a dim × dim matrix and returns the loss, of one entry. It may use Gorgonia's ops and
// this module's, and adds its data with op.Input(m.Graph(), ...). It is called once for each goroutine
// that evaluates the loss. Where an op fails, as Logm does on an indefinite matrix, the loss is NaN.
func Expression(dim int, loss func(m *G.Node) (*G.Node, error)) (Problem, error) {
	if err := validateDim(dim); err != nil {
		return Problem{}, err
	}
	if loss == nil {
		return Problem{}, spd.Inputf("the expression is nil")
	}
	first, err := compileExpression(dim, loss)
	if err != nil {
		return Problem{}, spd.Inputf("the expression: %w", err)
	}
	var lock sync.Mutex
	idle := []*expression{first}
	full := func(x, grad Point) float64 {
		lock.Lock()
		var e *expression
		if last := len(idle) - 1; last >= 0 {
			e, idle = idle[last], idle[:last]
		} else if e, err = compileExpression(dim, loss); err != nil {
			lock.Unlock()
			return undefined(grad)
		}
		lock.Unlock()
		defer func() {
			lock.Lock()
			defer lock.Unlock()
			idle = append(idle, e)
		}()
		return e.evaluate(x, grad)
	}
	return Problem{Name: "expression", Dim: dim, Matrices: 1, Samples: 1, Full: full}, nil
}

// expression is a compiled loss and its gradient.
type expression struct {
	point   []float64
	program *graph.Program
}

func compileExpression(dim int, loss func(m *G.Node) (*G.Node, error)) (e *expression, err error) {
	e = &expression{point: make([]float64, dim*dim)}
	e.program, err = graph.Compile(func(g *G.ExprGraph) []*G.Node {
		m := op.Input(g, e.point, dim, dim)
		value := G.Must(loss(m))
		if value.Shape().TotalSize() > 1 {
			panic(spd.Inputf("the loss has shape %v; sum it to one number", value.Shape()))
		}
		return []*G.Node{value, alg.Sym(graph.Grad(value, m)[0])}
	})
	return e, err
}

func (e *expression) evaluate(x, grad Point) float64 {
	copy(e.point, x.Matrices.Data)
	out, err := e.program.Run()
	if err != nil {
		return undefined(grad)
	}
	copy(grad.Matrices.Data, out[1])
	return out[0][0]
}

func undefined(grad Point) float64 {
	floats.Scale(math.NaN(), grad.Matrices.Data)
	return math.NaN()
}
