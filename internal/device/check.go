package device

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"

	"github.com/spdopt/spdopt/internal/tape"
)

// A Trial is a program that takes every op at awkward sizes and strides, and how it is run.
type Trial struct {
	Seed     uint64
	Sizes    []int // of the operands; each op is taken once for each
	Teams    []tape.Team
	Problems int
}

// quickCheck has both sizes of tile, and both kinds of barrier.
var quickCheck = Trial{
	Sizes:    []int{3, 37},
	Teams:    []tape.Team{{Blocks: 1, Warps: 2}, {Blocks: 2, Warps: 3}},
	Problems: 2,
}

// agreement is how far a result may be from the twin's. Sums in another order differ by 1e-13 or so.
const agreement = 1e-9

// Check reports where a device's results differ from the twin's.
func Check(d tape.Device, t Trial) error {
	want, err := t.Run(&tape.Twin{}, t.Teams[0])
	if err != nil {
		return err
	}

	for _, team := range t.Teams {
		team.Blocks = min(team.Blocks, d.Processors())
		got, err := t.Run(d, team)
		if err != nil {
			return err
		}

		for i, x := range got {
			same := x == want[i] || math.IsNaN(x) && math.IsNaN(want[i])
			if !same && !(math.Abs(x-want[i]) <= agreement*(1+math.Abs(want[i]))) {
				return fmt.Errorf("it gives %g for %g", x, want[i])
			}
		}
	}
	return nil
}

// Run returns the own memory of all the problems after the trial.
func (t Trial) Run(d tape.Device, team tape.Team) (own []float64, err error) {
	p := newEveryOp(t)
	plan, err := tape.NewPlan(p.Program, team)
	if err != nil {
		return nil, err
	}

	s := NewSession(d)
	defer func() { err = errors.Join(err, s.Close()) }()
	job, err := s.Load(plan, t.Problems)
	if err != nil {
		return nil, err
	}

	data := p.memory(t.Problems)
	at, err := s.Allocate(len(data))
	if err != nil {
		return nil, err
	}

	own = data[sharedSize:]
	launch := tape.Launch{Shared: at, Own: at.Plus(sharedSize), Stride: p.stride}
	return own, cmp.Or(d.Write(at, data), job.Run(launch), d.Read(own, launch.Own))
}

// The buffers that a trial's program begins with.
const (
	sharedNumbers = iota // positive, as are the own numbers
	rowNumbers
	specialNumbers
	ownNumbers
)

const (
	side        = 73 // of the matrices that operands are cut from
	numbersSize = side*side + side
	sharedSize  = numbersSize + side + 8
)

var special = []float64{0, -1, 800, 1e200, 1e-200, math.Inf(1), math.NaN()}

type everyOp struct {
	tape.Program
	random *rand.Rand
	stride int // of the own memory
}

func newEveryOp(t Trial) *everyOp {
	p := &everyOp{random: rand.New(rand.NewPCG(t.Seed, 0)), stride: numbersSize}
	p.Buffers = []tape.Buffer{
		sharedNumbers:  {Size: numbersSize},
		rowNumbers:     {Size: side, At: numbersSize},
		specialNumbers: {Size: len(special), At: numbersSize + side},
		ownNumbers:     {Size: numbersSize, Space: tape.Own},
	}

	for k, size := range t.Sizes {
		for op := tape.Product; op <= tape.Sigmoid; op++ {
			p.apply(op, size, t.Sizes[p.random.IntN(len(t.Sizes))], k%2 == 1)
		}
		p.factorise(min(size, tape.MaxFactor))
	}

	down := tape.View{Buffer: specialNumbers, Row: 1}
	for op := tape.Copy; op <= tape.Sigmoid; op++ {
		p.add(tape.Instruction{Op: op, Rows: len(special), Cols: len(special), Alpha: 1, A: down, B: down.T()})
	}
	p.add(tape.Instruction{Op: tape.Norm, Rows: len(special), Cols: 2, A: down})
	return p
}

func (p *everyOp) apply(op tape.Op, size, other int, adds bool) {
	in := tape.Instruction{Op: op, Rows: size, Cols: other, Inner: size, Alpha: 0.3}
	in.A, in.B = p.operand(), p.operand()
	if adds && op.Scales() {
		in.C, in.Beta = p.operand(), 0.7
	}

	switch op {
	case tape.Cholesky, tape.InvertLower, tape.Eigen:
		return
	case tape.Gather, tape.Scatter:
		in.B = tape.View{Buffer: rowNumbers, At: side - size, Row: 1}
	case tape.Product:
		in.Cols, in.Inner = size, other
	}
	p.add(in)
}

func (p *everyOp) operand() tape.View {
	strides := [][2]int{{side, 1}, {side, 1}, {1, side}, {0, 1}, {1, 0}}[p.random.IntN(5)]
	buffer := []int{sharedNumbers, ownNumbers}[p.random.IntN(2)]
	return tape.View{Buffer: buffer, At: p.random.IntN(9), Row: strides[0], Col: strides[1]}
}

func (p *everyOp) factorise(d int) {
	x := tape.View{Buffer: ownNumbers, Row: side, Col: 1}
	m := p.add(tape.Instruction{Op: tape.Product, Rows: d, Cols: d, Inner: side, Alpha: 1, A: x, B: x.T()})
	l := p.add(tape.Instruction{Op: tape.Cholesky, Rows: d, Cols: d, A: m})
	p.add(tape.Instruction{Op: tape.InvertLower, Rows: d, Cols: d, A: l})

	// The order and the signs of eigenvectors may turn on rounding, so the trial keeps UΛU'.
	values := p.scratch(tape.Instruction{Op: tape.Eigen, Rows: min(d, 8), Cols: min(d, 8), A: m})
	product := tape.Instruction{Op: tape.Product, Rows: min(d, 8), Cols: min(d, 8), Inner: min(d, 8), Alpha: 1}
	vectors := values.From(product.Rows, 0)
	product.A, product.B = vectors, values
	product.A, product.B = p.scratch(product), vectors.T()
	p.add(product)
}

// scratch adds an instruction with a new buffer for its result.
func (p *everyOp) scratch(in tape.Instruction) tape.View {
	out := in.Writes()
	in.Out = tape.View{Buffer: len(p.Buffers), Row: out.Cols, Col: 1}
	p.Buffers = append(p.Buffers, tape.Buffer{Size: out.Rows * out.Cols, Space: tape.Scratch})
	p.Instructions = append(p.Instructions, in)
	return in.Out
}

// add is scratch, and also copies the result to the own memory.
func (p *everyOp) add(in tape.Instruction) tape.View {
	out := in.Writes()
	kept := p.scratch(tape.Instruction{Op: tape.Copy, Rows: out.Rows, Cols: out.Cols, Alpha: 1, A: p.scratch(in)})

	p.Buffers[kept.Buffer].Space, p.Buffers[kept.Buffer].At = tape.Own, p.stride
	p.stride += out.Rows * out.Cols
	return kept
}

// memory returns the shared memory, and then each problem's own.
func (p *everyOp) memory(problems int) []float64 {
	data := make([]float64, sharedSize+problems*p.stride)
	for i := range data {
		data[i] = p.random.Float64()
	}

	for i := range side {
		data[numbersSize+i] = float64(side - 1 - i)
	}
	copy(data[numbersSize+side:], special)
	return data
}
