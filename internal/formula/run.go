package formula

import (
	"encoding/binary"
	"errors"
	"math"
	"runtime"
	"slices"
	"sync"
	"weak"

	"gonum.org/v1/gonum/floats"
	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/internal/kernel"
	"github.com/spdopt/spdopt/internal/tape"
	"github.com/spdopt/spdopt/internal/tape/emit"
	"github.com/spdopt/spdopt/ops/op"
)

// maxLanes is the most problems that take a step together. The values of a long formula then still fit in cache.
const maxLanes = 64

// A program is a compiled formula. It knows its operands only by their order, so that all the steps of an unroll share
// one, whose code and working memory then stay in cache.
type program struct {
	n       int
	steps   []step
	results []int

	// Result i of problem k is entry i·across + k·down of the op's value.
	across, down int

	lanes  int
	values sync.Pool // of *[]float64, with so many lanes for each step
}

// programs has those that are in use, by their content.
var programs sync.Map

// apply adds the op that gives the values: as a row for each problem, or else as a row for each value.
func (c *compiler) apply(values []int, byProblem bool) *G.Node {
	if len(c.operands) == 0 {
		panic(errors.New("a formula reads nothing but constants"))
	}

	n := c.sheet.n
	p := &program{n: n, steps: c.steps, results: values, across: n, down: 1, lanes: min(n, maxLanes)}
	shape := []int{len(values), n}
	if byProblem {
		p.across, p.down = 1, len(values)
		slices.Reverse(shape)
	}
	p = p.shared()

	def := op.Def{Name: "formula", Constant: true, Results: []op.Result{{Shape: shape}}, Run: p.run, Emit: p.emit}
	return op.Apply(def, c.operands...)[0]
}

// shared returns a program with the same content that is in use already, or else this one.
func (p *program) shared() *program {
	var key []byte
	put := func(numbers ...int) {
		for _, x := range numbers {
			key = binary.AppendVarint(key, int64(x))
		}
	}
	put(p.n, p.down, len(p.results))
	put(p.results...)
	for _, s := range p.steps {
		put(int(s.op), s.a, s.b, s.c)
		key = binary.AppendUvarint(key, math.Float64bits(s.constant))
	}

	if known, ok := programs.Load(string(key)); ok {
		if other := known.(weak.Pointer[program]).Value(); other != nil {
			return other
		}
	}

	own := weak.Make(p)
	programs.Store(string(key), own)
	runtime.AddCleanup(p, func(key string) { programs.CompareAndDelete(key, own) }, string(key))
	return p
}

func (p *program) borrow() *[]float64 {
	if values, ok := p.values.Get().(*[]float64); ok {
		return values
	}

	var values []float64
	for _, s := range p.steps {
		values = append(values, slices.Repeat([]float64{s.constant}, p.lanes)...)
	}
	return &values
}

func (p *program) run(out, in [][]float64) error {
	borrowed := p.borrow()
	defer p.values.Put(borrowed)

	for first, values := 0, *borrowed; first < p.n; first += p.lanes {
		lanes := min(p.lanes, p.n-first)
		value := func(step int) []float64 { return values[step*p.lanes:][:lanes] }

		for i := range p.steps {
			switch s := &p.steps[i]; s.op {
			case constant:
			case load:
				spread(value(i), 1, in[s.a][s.b+first*s.c:], s.c, lanes)
			case choose:
				chooseEach(value(i), value(s.a), value(s.b), value(s.c))
			default:
				s.op.each(value(i), value(s.a), value(s.b))
			}
		}

		for i, result := range p.results {
			spread(out[0][i*p.across+first*p.down:], p.down, value(result), 1, lanes)
		}
	}
	return nil
}

// spread copies n numbers between two strides.
func spread(dst []float64, dstStride int, src []float64, srcStride, n int) {
	for k := range n {
		dst[k*dstStride] = src[k*srcStride]
	}
}

func chooseEach(dst, conditions, a, b []float64) {
	for k, condition := range conditions {
		if condition != 0 {
			dst[k] = a[k]
		} else {
			dst[k] = b[k]
		}
	}
}

// each has a loop of its own for every operation that is common, since a call for each number would cost more than it
// does.
func (op operation) each(dst, a, b []float64) {
	a, b = a[:len(dst)], b[:len(dst)]
	if len(dst) >= vectorLanes && op.vectorised(dst, a, b) {
		return
	}

	switch op {
	case add:
		for k := range dst {
			dst[k] = a[k] + b[k]
		}
	case subtract:
		for k := range dst {
			dst[k] = a[k] - b[k]
		}
	case operation(tape.Mul):
		for k := range dst {
			dst[k] = a[k] * b[k]
		}
	case operation(tape.Div):
		for k := range dst {
			dst[k] = a[k] / b[k]
		}
	case operation(tape.Max):
		for k := range dst {
			dst[k] = max(a[k], b[k])
		}
	case operation(tape.Min):
		for k := range dst {
			dst[k] = min(a[k], b[k])
		}
	case operation(tape.Less):
		for k := range dst {
			dst[k] = truth(a[k] < b[k])
		}
	case operation(tape.Equal):
		for k := range dst {
			dst[k] = truth(a[k] == b[k])
		}
	case operation(tape.Sqrt):
		for k := range dst {
			dst[k] = math.Sqrt(a[k])
		}
	case operation(tape.Exp):
		kernel.Exp(dst, a)
	case operation(tape.Log):
		kernel.Log(dst, a)
	default:
		for k := range dst {
			dst[k] = tape.Op(op).Of(a[k], b[k])
		}
	}
}

// vectorLanes is the fewest for which a call of a kernel pays.
const vectorLanes = 16

// vectorised reports whether it has taken the operation.
func (op operation) vectorised(dst, a, b []float64) bool {
	switch op {
	case add:
		kernel.Add(dst, a, b)
	case subtract:
		floats.SubTo(dst, a, b)
	case operation(tape.Mul):
		kernel.Hadamard(dst, a, b)
	case operation(tape.Div):
		floats.DivTo(dst, a, b)
	default:
		return false
	}
	return true
}

func truth(holds bool) float64 {
	var one int // so that there is no branch to mispredict
	if holds {
		one = 1
	}
	return float64(one)
}

func (p *program) emit(in []emit.Matrix) []emit.Matrix {
	values := make([]emit.Matrix, len(p.steps))
	for i, s := range p.steps {
		if s.op == load {
			values[i] = p.column(in[s.a], s.b, s.c)
			continue
		}

		switch a, b := values[s.a], values[s.b]; {
		case s.op == constant:
			values[i] = in[0].Builder().Number(s.constant)
		case s.op == choose:
			values[i] = emit.Select(a, b, values[s.c])
		case s.op == add:
			values[i] = emit.Add(a, b)
		case s.op == subtract:
			values[i] = emit.Sub(a, b)
		case tape.Op(s.op) == tape.Mul:
			values[i] = emit.Mul(a, b)
		case tape.Op(s.op) == tape.Div:
			values[i] = emit.Div(a, b)
		case tape.Op(s.op) >= tape.Sqrt:
			values[i] = emit.Apply(tape.Op(s.op), a)
		default:
			values[i] = emit.Apply(tape.Op(s.op), a, b)
		}
	}

	columns := make([]emit.Matrix, len(p.results))
	for i, result := range p.results {
		columns[i] = values[result].Repeat(p.n, 1)
	}
	if p.down == 1 {
		return []emit.Matrix{emit.Stack(columns...)}
	}
	return []emit.Matrix{emit.Beside(columns...)}
}

// column is a cell's numbers in its node's value.
func (p *program) column(value emit.Matrix, first, stride int) emit.Matrix {
	all := value.Reshape(value.Size(), 1)
	if stride == 0 {
		return all.Row(first)
	}
	return all.Every(first, stride).Block(0, 0, p.n, 1)
}
