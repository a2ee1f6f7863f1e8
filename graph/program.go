// Package graph builds, differentiates and runs Gorgonia graphs so that they cannot go wrong in silence.
//
// [Compile] and [Grad] serve any graph. A [Rule] defines a learned optimizer, which train.Meta chains with a
// [Retraction] and the losses for several steps, and differentiates as a whole.
package graph

import (
	"cmp"
	"os"
	"reflect"

	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/ops/op"
)

// Program is a compiled graph on its TapeMachine. It is not safe for concurrent use; compile one
// for each goroutine.
type Program struct {
	lowered *op.Lowered
	loaded  *op.Lowered // what the machine has: the same, or its fused form
	machine G.VM
	run     func() error
}

// Compile calls build on a new graph and compiles the nodes that it returns. Make inputs with
// op.Input and gradients with [Grad]; Gorgonia's own ops may be mixed in. A panic in build, such
// as that of mismatched shapes, is returned as the error.
//
// The machine gets runs of small ops as single nodes, which is faster and gives the same bits. With SPDOPT_UNFUSED set
// in the environment it gets every op as a node of its own, and is run by its plain RunAll.
func Compile(build func(g *G.ExprGraph) []*G.Node) (*Program, error) {
	lowered, err := op.Build(build)
	if err != nil {
		return nil, err
	}

	if os.Getenv("SPDOPT_UNFUSED") != "" {
		machine := G.NewTapeMachine(lowered.Graph)
		return &Program{lowered: lowered, loaded: lowered, machine: machine, run: machine.RunAll}, nil
	}

	fused, err := lowered.Fused()
	if err != nil {
		return nil, err
	}
	machine := G.NewTapeMachine(fused.Graph)
	run := onThisGoroutine(machine.Run, machine.RunAll, machine.Prog())
	return &Program{lowered: lowered, loaded: fused, machine: machine, run: run}, nil
}

// CompileNodes is [Compile] for notebooks, whose interpreter often mistypes a function that returns []*G.Node.
func CompileNodes(build func(g *G.ExprGraph) G.Nodes) (*Program, error) {
	return Compile(func(g *G.ExprGraph) []*G.Node { return build(g) })
}

// Ops lists the names of the program's ops, each once and in alphabetical order.
func (p *Program) Ops() []string { return p.lowered.Ops() }

// Run evaluates the outputs at the present contents of the inputs. The slices belong to the
// program, and are good until the next run.
func (p *Program) Run() ([][]float64, error) {
	p.machine.Reset()
	if err := p.run(); err != nil {
		return nil, cmp.Or(p.loaded.Failure(), err)
	}
	return p.lowered.Outputs, nil
}

// onThisGoroutine returns the machine's RunAll in a form that stays on the caller's goroutine. RunAll itself locks its
// thread and hands the tape to another, which leaves two cores no faster than one on small matrices. Run does not, but
// Gorgonia hides the tape that it takes. Should a later Gorgonia keep that elsewhere, RunAll serves.
func onThisGoroutine[Tape any](run func(Tape) error, runAll func() error, program any) func() error {
	field := reflect.ValueOf(program).Elem().FieldByName("instructions")
	if !field.IsValid() || field.Type() != reflect.TypeFor[Tape]() {
		return runAll
	}

	tape := *(*Tape)(field.Addr().UnsafePointer())
	return func() error { return run(tape) }
}
