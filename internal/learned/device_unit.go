package learned

import (
	"iter"
	"math"

	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/internal/guard"
	"github.com/spdopt/spdopt/internal/tape"
	"github.com/spdopt/spdopt/internal/tape/emit"
	"github.com/spdopt/spdopt/internal/unroll"
	"github.com/spdopt/spdopt/ops/op"
)

// A unitProgram writes a GPU's instructions for one matrix. The halves of a step are the CPU's own graphs. The rest is
// what a [View] does in Go, written again without branches.
type unitProgram struct {
	*emit.Builder
	*form
	graph  *steps
	row    []emit.Matrix // each part
	d      int
	single bool
}

func newUnitProgram(f *form, graph *steps, d int, single bool) unitProgram {
	u := unitProgram{Builder: emit.New(), form: f, graph: graph, d: d, single: single}
	for i, part := range f.parts {
		rows := 1
		if len(part.Shape) == 2 {
			rows = part.Shape[0]
		}
		u.row = append(u.row, u.In(tape.Own, f.at[i], rows, f.size(i)/rows))
	}
	return u
}

func (u unitProgram) given(part int) emit.Matrix { return u.row[u.inbox(part)] }

// notice sets the flag of a unit that has yet to begin, or whose value is not the shown one, rounded.
func (u unitProgram) notice() {
	shown, rounding := u.row[partShown], 0.0
	if u.single {
		rounding = 0x1p-24
	}

	room := emit.Abs(shown).Scale(rounding).Shift(rounding * 0x1p-125)
	same := emit.Equal(emit.Max(emit.Abs(emit.Sub(u.given(inboxValue), shown)), room), room)
	agreed := emit.Add(emit.Sum(same), u.row[partBegun])
	u.Store(u.given(inboxFlag), emit.Less(agreed, u.Number(float64(shown.Size()+1))))
}

// takeIn is [View.takeIn], but that a value outside the space is set back, and told of later.
func (u unitProgram) takeIn() {
	u.When(u.given(inboxFlag))
	value, point, begun := u.given(inboxValue), u.row[partPoint], u.row[partBegun]
	factor := emit.Cholesky(emit.Sym(value))

	valid := u.isFinite(factor)
	keeps := emit.Max(emit.Mul(begun, u.isNear(value)), emit.Not(valid))

	// The new factor is turned as the old one was, as in geometry.Nudge.
	turned := emit.Product(factor, emit.InvertLower(emit.Cholesky(gram(point))), point)
	nudged := emit.Select(u.isFinite(turned), turned, factor)

	next := make([]emit.Matrix, u.inbox(0))
	for part := range next {
		if u.size(part) > 0 {
			next[part] = emit.Gate(keeps, u.row[part])
		}
	}
	for _, part := range []int{partBefore, partHome, partResult} {
		next[part] = emit.Select(keeps, u.row[part], factor)
	}
	next[partPoint] = emit.Select(valid, emit.Select(keeps, nudged, factor), point)
	next[partShown] = emit.Select(emit.Max(valid, emit.Not(begun)), value, u.row[partShown])
	next[partBegun] = emit.Max(begun, valid)
	isAway := emit.Equal(u.Count(guard.RecordSize).T(), u.Number(guard.Away))
	next[partRecord] = emit.Mul(next[partRecord], emit.Not(isAway))

	for part, x := range next {
		if u.size(part) > 0 {
			u.Store(u.row[part], x)
		}
	}
	u.blame(emit.Not(valid), faultValue)
}

// isNear is [Stack.isNear].
func (u unitProgram) isNear(value emit.Matrix) emit.Matrix {
	shown := u.row[partShown]
	distance := func(x emit.Matrix) emit.Matrix { return emit.Norms(1, emit.Sub(x, shown)) }

	wandering := emit.Max(distance(gram(u.row[partBefore])), distance(gram(u.row[partResult])))
	return emit.Not(emit.Less(emit.Max(emit.Norms(1, shown).Scale(slight), wandering.Scale(2)), distance(value)))
}

func (u unitProgram) collect() {
	op.Bind(u.graph.gradient.Node, u.given(inboxGradient))
	for part, x := range u.emitHalf(u.graph.collected) {
		u.Store(u.row[part], x)
		if part == partTally {
			u.Store(u.given(inboxFlag), x.Col(guard.Due))
		}
	}
}

// act is [View.act].
func (u unitProgram) act() {
	if u.whole.Guarded {
		u.When(u.given(inboxFlag))
	}

	next := map[int]emit.Matrix{}
	for part, x := range u.emitHalf(u.graph.acted) {
		next[part] = x
	}

	inside := u.isFinite(gram(next[partPoint]))
	for _, part := range []int{partPoint, partResult} {
		next[part] = emit.Select(inside, next[part], next[partBefore])
	}
	next[partShown] = u.shown(next[partPoint])
	if !u.whole.Guarded {
		u.blame(emit.Not(emit.Mul(inside, u.isFinite(u.row[partSum]))), faultStep)
	}

	for part := range u.row {
		if x, ok := next[part]; ok {
			u.Store(u.row[part], x)
		}
	}
}

func (u unitProgram) settle() {
	point, result := u.row[partPoint], u.row[partResult]
	differs := emit.Sum(emit.Not(emit.Equal(point, result)))

	u.Store(point, result)
	u.Store(u.row[partShown], emit.Select(differs, u.shown(result), u.row[partShown]))
}

// emitHalf yields the parts that a half of a step writes.
func (u unitProgram) emitHalf(next []*G.Node) iter.Seq2[int, emit.Matrix] {
	for part, input := range u.graph.state {
		if input.Node != nil {
			unroll.BindRow(u.row[part].Flat(), input.Node)
		}
	}

	return func(yield func(int, emit.Matrix) bool) {
		for part, x := range next {
			if x != nil && !yield(part, unroll.EmitState(u.Builder, x).Reshape(u.row[part].Rows, u.row[part].Cols)) {
				return
			}
		}
	}
}

// shown is the matrix of a factor, with its diagonal raised by as much as rounding could take from its least
// eigenvalue. The CPU does that only where a Cholesky factorisation fails, which would cost a GPU a third of its step.
// It does no harm to do it always, since the gradient is taken at the raised matrix.
func (u unitProgram) shown(factor emit.Matrix) emit.Matrix {
	d, m := float64(u.d), emit.Sym(gram(factor))
	share, least, most := 16*d*math.Sqrt(d)*0x1p-52, 0x1p-1022, math.MaxFloat64
	if u.single {
		share, least, most = (4*math.Sqrt(d)+d)*0x1p-23, 0x1p-100, math.MaxFloat32
	}

	raised := emit.Select(u.Identity(u.d), emit.Max(m.Scale(1+share), u.Number(least)), m)
	return emit.Min(emit.Max(raised, u.Number(-most)), u.Number(most))
}

// blame leaves a fault for the host to read.
func (u unitProgram) blame(happened emit.Matrix, fault float64) {
	u.Store(u.given(inboxFault), emit.Max(u.given(inboxFault), happened.Scale(fault)))
}

func (u unitProgram) isFinite(x emit.Matrix) emit.Matrix {
	return emit.Less(emit.Norms(1, x), u.Number(math.Inf(1)))
}

func gram(factor emit.Matrix) emit.Matrix { return emit.Product(factor, factor.T()) }
