package tape

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// twoBuffers has two shared numbers, and then two of a problem's own.
var twoBuffers = []Buffer{{Size: 2}, {Size: 2, Space: Own}, {Size: 2, Space: Scratch}, {Size: 1, Space: Own, At: 2}}

func copyOf(to, from int) Instruction {
	return Instruction{
		Op:    Copy,
		Rows:  1,
		Cols:  2,
		Alpha: 1,
		Out:   View{Buffer: to, Col: 1},
		A:     View{Buffer: from, Col: 1},
	}
}

func TestAProgramThatCouldGoWrongIsRefused(t *testing.T) {
	for want, spoil := range map[string]func(*Instruction){
		"reads outside":            func(in *Instruction) { in.A.At = 1 },
		"writes outside":           func(in *Instruction) { in.Out.Col = 2 },
		"writes what others read":  func(in *Instruction) { *in = copyOf(0, 1) },
		"writes an entry twice":    func(in *Instruction) { in.Out.Col = 0 },
		"the buffer that it write": func(in *Instruction) { *in = copyOf(1, 1) },
		"nothing has written":      func(in *Instruction) { *in = copyOf(1, 2) },
		"one warp cannot take":     func(in *Instruction) { in.Op = Cholesky },
		"has no op":                func(in *Instruction) { in.Op = Sigmoid + 1 },
	} {
		in := copyOf(1, 0)
		spoil(&in)
		_, err := NewPlan(Program{Buffers: twoBuffers, Instructions: []Instruction{in}}, Team{1, 1})
		assert.ErrorContains(t, err, want)
	}

	huge := Program{Buffers: []Buffer{{Size: math.MaxInt32, At: 1}}}
	assert.ErrorIs(t, huge.Validate(), ErrTooLarge)
}

// The last copy could run in the first level, but for the read of what it overwrites.
func TestAWriteWaitsForEarlierReadsAndAZeroFlagSkipsItsProblem(t *testing.T) {
	sum := Instruction{Op: Dot, Rows: 1, Cols: 2, Alpha: 1, Out: View{Buffer: 4}, A: View{Buffer: 2, Col: 1}}
	sum.B = View{Buffer: 1, Col: 1}
	program := Program{
		Buffers:      append(twoBuffers[:4:4], Buffer{Size: 1, Space: Own, At: 3}),
		Instructions: []Instruction{copyOf(2, 0), sum, copyOf(1, 0)},
		When:         &View{Buffer: 3},
	}
	plan, err := NewPlan(program, Team{1, 3})
	require.NoError(t, err)

	twin := &Twin{}
	data := []float64{2, 3, 10, 100, 1, 0, 10, 100, 0, 0, 0, 0, 0, 0}
	at, _ := twin.Allocate(len(data))
	loaded, _ := twin.Load(plan)
	require.NoError(t, twin.Write(at, data))
	require.NoError(t, loaded.Run(Launch{Problems: 2, Shared: at, Own: at.Plus(2), Stride: 4, Scratch: at.Plus(10)}))
	require.NoError(t, twin.Read(data, at))
	assert.Equal(t, []float64{2, 3, 1, 320, 10, 100, 0, 0}, data[2:10])
}

func TestTheTeamSuitsTheSizes(t *testing.T) {
	product := func(d int) Program {
		in := Instruction{Op: Product, Rows: d, Cols: d, Inner: d, Out: View{Buffer: 1}}
		return Program{Buffers: twoBuffers, Instructions: []Instruction{in}}
	}
	const processors = 132
	assert.Equal(t, Team{1, 2}, TeamFor(product(2), 6, processors), "little work")
	assert.Equal(t, Team{1, 1}, TeamFor(product(256), 100_000, processors), "many problems")
	assert.Equal(t, Team{1, MaxWarps}, TeamFor(product(256), 128, processors))
	assert.Equal(t, Team{11, MaxWarps}, TeamFor(product(256), 12, processors))
}
