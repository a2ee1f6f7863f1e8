// Package graph builds, differentiates and runs Gorgonia graphs so that they cannot go wrong in
// silence, and unrolls a learned optimizer into one.
//
// [Compile] and [Grad] are general. A [Rule] defines an optimizer's update; [NewUnroll] chains it
// with a [Retraction] and the losses for several steps, and differentiates the whole.
package graph

import (
	"cmp"
	"reflect"
	"sync"

	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/ops/op"
)

// Program is a compiled graph on its TapeMachine. It is not safe for concurrent use; compile one
// for each goroutine.
type Program struct {
	lowered *op.Lowered
	machine G.VM
	run     func() error
}

// building guards state that Gorgonia shares between all the graphs under construction.
var building sync.Mutex

// Compile calls build on a new graph and compiles the nodes that it returns. Make inputs with
// op.Input and gradients with [Grad]; Gorgonia's own ops may be mixed in. A panic in build, such
// as that of mismatched shapes, is returned as the error.
func Compile(build func(g *G.ExprGraph) []*G.Node) (*Program, error) {
	lowered, err := lower(build)
	if err != nil {
		return nil, err
	}
	building.Lock()
	defer building.Unlock()
	fused, err := lowered.Fused()
	if err != nil {
		return nil, err
	}
	machine := G.NewTapeMachine(fused)
	return &Program{lowered, machine, onThisGoroutine(machine.Run, machine.Prog())}, nil
}

// CompileNodes is [Compile] for notebooks, whose interpreter often mistypes a function that returns []*G.Node.
func CompileNodes(build func(g *G.ExprGraph) G.Nodes) (*Program, error) {
	return Compile(func(g *G.ExprGraph) []*G.Node { return build(g) })
}

func lower(build func(g *G.ExprGraph) []*G.Node) (_ *op.Lowered, err error) {
	building.Lock()
	defer building.Unlock()
	defer op.Recover(&err)
	return op.Lower(build(G.NewGraph()))
}

// Run evaluates the outputs at the present contents of the inputs. The slices belong to the
// program, and are good until the next run.
func (p *Program) Run() ([][]float64, error) {
	p.machine.Reset()
	if err := p.run(); err != nil {
		return nil, cmp.Or(p.lowered.Failure(), err)
	}
	return p.lowered.Outputs, nil
}

// onThisGoroutine returns the machine's RunAll in a form that stays on the caller's goroutine. RunAll itself locks its thread and hands the
// tape to another, which leaves two cores no faster than one on small matrices. Run does not, but Gorgonia hides the tape that it takes.
func onThisGoroutine[Tape any](run func(Tape) error, program any) func() error {
	tape := *(*Tape)(reflect.ValueOf(program).Elem().FieldByName("instructions").Addr().UnsafePointer())
	return func() error { return run(tape) }
}
