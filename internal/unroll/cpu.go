package unroll

import (
	"slices"

	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/graph"
)

// An Unroll is a [Graph] on a TapeMachine. It reads the rule's weights in place, and is not safe for concurrent use.
type Unroll struct {
	// Members has the number of each problem in its family.
	Members []float64

	// Parts has the graph's Starts, which at first are zero. A run leaves its Ends in them.
	Parts [][]float64

	*graph.Program
}

// An Outcome is the result of one run of an [Unroll]. Its slices are good until the next run.
type Outcome struct {
	Objective float64
	Losses    []float64
	Gradients [][]float64
}

// New builds and compiles the graph.
func New(r graph.Rule, o Options) (u *Unroll, err error) {
	u = &Unroll{}
	u.Program, err = graph.Compile(func(g *G.ExprGraph) []*G.Node {
		built := Build(g, r, o)
		u.Members = built.Members.Data
		for _, start := range built.Starts {
			u.Parts = append(u.Parts, start.Data)
		}
		return slices.Concat([]*G.Node{built.Objective, built.Losses}, detached(built.Ends...), built.Gradients)
	})
	if err != nil {
		return nil, err
	}
	return u, nil
}

// Run takes the steps, at the present values of the rule's weights.
func (u *Unroll) Run() (Outcome, error) {
	out, err := u.Program.Run()
	if err != nil {
		return Outcome{}, err
	}

	ends := out[2:]
	for i, part := range u.Parts {
		copy(part, ends[i])
	}
	return Outcome{Objective: out[0][0], Losses: out[1], Gradients: ends[len(u.Parts):]}, nil
}
