package graph_test

import (
	"fmt"
	"log"

	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/graph"
	"github.com/spdopt/spdopt/ops"
	"github.com/spdopt/spdopt/ops/alg"
	"github.com/spdopt/spdopt/ops/op"
)

// The trace of logm(X) is log det X, whose gradient is the inverse of X.
func ExampleCompile() {
	data := []float64{2, 1, 1, 2}
	program, err := graph.Compile(func(g *G.ExprGraph) []*G.Node {
		x := op.Input(g, data, 2, 2)
		logDet := alg.Trace(G.Must(ops.Logm(x)))
		return []*G.Node{logDet, graph.Grad(logDet, x)[0]}
	})
	if err != nil {
		log.Fatal(err)
	}
	for range 2 {
		out, err := program.Run()
		if err != nil {
			log.Fatal(err)
		}
		fmt.Printf("%.3f\n", out)
		data[0] = 5 // the input reads this memory
	}
	// Output:
	// [[1.099] [0.667 -0.333 -0.333 0.667]]
	// [[2.197] [0.222 -0.111 -0.111 0.556]]
}
