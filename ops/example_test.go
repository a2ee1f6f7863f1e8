package ops_test

import (
	"fmt"
	"log"

	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/spdopt/spdopt/ops"
)

// A layer of an SPD network, X ↦ logm(sqrtm(W'XW)), trained in a plain Gorgonia graph with Gorgonia's own
// ops, gradient, machine and solver.
func Example() {
	g := G.NewGraph()
	matrix := func(name string, rows, cols int, data ...float64) *G.Node {
		value := tensor.New(tensor.WithShape(rows, cols), tensor.WithBacking(data))
		return G.NewMatrix(g, tensor.Float64, G.WithName(name), G.WithValue(value)) // names must be unique
	}
	x := matrix("x", 3, 3, 4, 1, 0, 1, 3, 1, 0, 1, 2)
	w := matrix("w", 3, 2, 1, 0, 0, 1, 0, 0)
	target := matrix("target", 2, 2, 0.5, -0.2, -0.2, 0.1)

	mapped := G.Must(G.Mul(G.Must(G.Transpose(w)), G.Must(G.Mul(x, w))))
	features := G.Must(ops.Logm(G.Must(ops.Sqrtm(mapped))))
	loss := G.Must(G.Sum(G.Must(G.Square(G.Must(G.Sub(features, target))))))
	if _, err := G.Grad(loss, w); err != nil {
		log.Fatal(err)
	}
	var value G.Value
	G.Read(loss, &value)

	machine := G.NewTapeMachine(g, G.BindDualValues(w))
	defer machine.Close()
	solver := G.NewVanillaSolver(G.WithLearnRate(0.1))
	for step := range 101 {
		machine.Reset()
		if err := machine.RunAll(); err != nil {
			log.Fatal(err)
		}
		if step%100 == 0 {
			fmt.Printf("step %d: loss %.4f\n", step, value.Data())
		}
		if err := solver.Step(G.NodesToValueGrads(G.Nodes{w})); err != nil {
			log.Fatal(err)
		}
	}
	// Output:
	// step 0: loss 0.4534
	// step 100: loss 0.0000
}
