// Package tape runs one list of instructions on many independent problems, on a GPU or on its twin in plain Go.
//
// A meta-step is thousands of small ops on each problem, and with a launch for each op the time would go between the
// launches. So one kernel interprets the whole list. A team of warps takes a problem, each warp has its own tasks, and
// the team meets at a barrier between levels. The kernel never changes: all that varies is data, which can be tested
// with no GPU.
//
// Package emit writes a [Program], [NewPlan] lays it out for a [Team], and a [Device] runs it.
package tape

// An Op is what an [Instruction] does. The order is that of cuda/tape.cu.
type Op int32

// Most ops set Out to Alpha·f(A, B) + Beta·C, and do not read C if Beta is 0. Those from Cholesky to Scatter set Out to
// f alone. A is Rows × Cols unless the op says otherwise.
const (
	done Op = iota

	Product // A is Rows × Inner, and B is Inner × Cols
	Dot     // one number, the sum of A's entries times B's

	Cholesky    // of A's lower triangle; NaN if it is not positive definite
	InvertLower // of A's lower triangle
	Eigen       // Out has 2·Rows rows: a diagonal matrix of the values, in no order, over the vectors as columns
	Norm        // Out(i, 0) is the length of row i, with no overflow or underflow on the way
	Gather      // row i of Out is row B(i, 0) of A, which has Inner rows
	Scatter     // row B(i, 0) of Out, which has Inner rows, is row i of A

	Copy
	Mul
	Div
	Max // NaN if either is
	Min
	Less // 1 or 0
	Equal
	Gate // B where A is not 0, and else 0, even if B is not finite
	Sqrt
	Exp
	Log
	Tanh
	Sigmoid
)

const (
	// MaxFactor is the largest matrix of Cholesky, InvertLower and Eigen, which give each lane of a warp one row.
	MaxFactor = 32

	// MaxDot is the most entries of one Dot. Past it the kernel's single precision would find the wrong row.
	MaxDot = 1 << 16
)

// Scales reports whether the op heeds Alpha and Beta.
func (op Op) Scales() bool { return op < Cholesky || op > Scatter }

// A View has entry (i, j) at At + i·Row + j·Col of a buffer. Strides give transposes, blocks and diagonals, and a
// stride of 0 repeats.
type View struct{ Buffer, At, Row, Col int }

// From is the view whose first entry is entry (i, j) of v.
func (v View) From(i, j int) View {
	v.At += i*v.Row + j*v.Col
	return v
}

// T is the view of the transpose.
func (v View) T() View {
	v.Row, v.Col = v.Col, v.Row
	return v
}

// An Instruction is an op with its sizes and operands. Those that the op does not read are ignored.
type Instruction struct {
	Op                Op
	Rows, Cols, Inner int
	Alpha, Beta       float64
	Out, A, B, C      View
}

// A Region is the entries of a view that an instruction touches.
type Region struct {
	View
	Rows, Cols int
}

// Reads lists the regions that the instruction reads.
func (in Instruction) Reads() []Region {
	a := Region{in.A, in.Rows, in.Cols}
	b := Region{in.B, in.Rows, in.Cols}
	index := Region{in.B, in.Rows, 1}

	var reads []Region
	switch {
	case in.Op == Product:
		reads = []Region{{in.A, in.Rows, in.Inner}, {in.B, in.Inner, in.Cols}}
	case in.Op == Gather:
		reads = []Region{{in.A, in.Inner, in.Cols}, index}
	case in.Op == Scatter:
		reads = []Region{a, index}
	case in.Op == Dot, Mul <= in.Op && in.Op <= Gate:
		reads = []Region{a, b}
	default:
		reads = []Region{a}
	}

	if in.Beta != 0 {
		out := in.Writes()
		reads = append(reads, Region{in.C, out.Rows, out.Cols})
	}
	return reads
}

// Writes returns the region that the instruction may write.
func (in Instruction) Writes() Region {
	switch in.Op {
	case Dot:
		return Region{in.Out, 1, 1}
	case Eigen:
		return Region{in.Out, 2 * in.Rows, in.Cols}
	case Norm:
		return Region{in.Out, in.Rows, 1}
	case Scatter:
		return Region{in.Out, in.Inner, in.Cols}
	}
	return Region{in.Out, in.Rows, in.Cols}
}

// A Space is a kind of memory. The order is that of cuda/tape.cu.
type Space int32

// The three spaces.
const (
	Shared  Space = iota // by all the problems, which only read it
	Own                  // one problem's, which lasts from run to run
	Scratch              // one team's, used again after a buffer's last reader
)

// A Buffer is memory for so many float64s.
type Buffer struct {
	Size  int
	Space Space

	// At is its place in the Shared or Own space, which the caller lays out. A plan places the Scratch.
	At int
}

// A Program gives the result of taking its instructions in order. No instruction reads the buffer that it writes, and
// those that write a buffer between two reads of it write different entries.
type Program struct {
	Buffers      []Buffer
	Instructions []Instruction

	// When, unless it is nil, is an entry of the Own space. A problem in which it is 0 is passed over.
	When *View
}
