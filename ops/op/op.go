// Package op turns a plain Go function into a Gorgonia op that is safe in any graph.
//
// Such an op never writes to an operand, is never merged with another node, may have several
// results, and reports a panic as an error. It runs and is differentiated on either of Gorgonia's
// machines, and in a clone of its graph. Every op of this module is written with [Def] and [Apply],
// and yours can be too.
package op

import (
	"encoding/binary"
	"fmt"
	"hash"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/chewxy/hm"
	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/spdopt/spdopt/internal/num"
	"github.com/spdopt/spdopt/internal/tape/emit"
)

// Def defines an op for operands of known shapes. All data is float64 and row-major.
type Def struct {
	Name    string
	Results []Result

	// Run overwrites the whole of each result.
	Run func(out, in [][]float64) error

	// RunOne may take the place of Run in an op that has one result and cannot fail. It spares a call, which is much
	// of the time of a small op.
	RunOne func(out []float64, in [][]float64)

	// Back builds each operand's gradient from the results and their gradients. In grad and in
	// the returned list, nil stands for zero, and so does a missing tail; grad is never all nil.
	// Differentiating an op that has no Back is an error, unless it is Constant. If Back builds its
	// nodes from ops that have a Back too, the op can be differentiated twice.
	Back func(out, grad []*G.Node) []*G.Node

	// Emit writes the op as instructions, for a GPU. Only this module's ops have it, and a graph with any other is
	// refused there by that op's name. Each operand and result is a matrix as wide as its last axis, or else a column.
	Emit func(in []emit.Matrix) []emit.Matrix

	// Constant stops the gradient at this op.
	Constant bool
}

// Result describes one result of an op.
type Result struct {
	Shape []int // empty for a scalar

	// Symmetric promises that every matrix of the result is exactly symmetric, which saves later
	// ops from making it so.
	Symmetric bool

	// Radius, unless it is zero, promises that no eigenvalue of the result is larger in size. A GPU needs that to know
	// how long an exponential's series must be.
	Radius float64

	// Optional lets Run be given nil for this result when nothing reads it.
	Optional bool
}

// Apply adds an op to its operands' graph and returns a node for each result.
// It panics with an error if the operands are not float64 nodes of one graph.
func Apply(def Def, operands ...*G.Node) []*G.Node {
	o := &instance{Def: def}
	node := o.apply(operands)
	o.nodes = []*G.Node{node}
	if len(def.Results) > 1 {
		// A Gorgonia node has one value, so the results are views of one packed vector.
		o.nodes = make([]*G.Node, len(def.Results))
		for i, r := range def.Results {
			o.nodes[i] = View(node, o.results[i].from, r)
		}
		MayBeUnused(o.nodes...)
	}
	return o.nodes
}

// MayBeUnused lets a LispMachine run although nothing reads these nodes. That machine refuses a graph
// with a root that is not a scalar, so they get a scalar reader that passes no gradient back.
func MayBeUnused(nodes ...*G.Node) {
	// An unread scalar must stay a root, since that is how the machine knows the cost.
	nodes = slices.DeleteFunc(slices.Clone(nodes), (*G.Node).IsScalar)
	if len(nodes) == 0 {
		return
	}

	nothing := func(_, _ [][]float64) error { return nil }
	Apply(Def{Name: "unused", Results: []Result{{}}, Constant: true, Run: nothing}, nodes...)
}

// reapply adds the op of x again, on other operands of the same shapes. The new node is for running
// only: take gradients first.
func reapply(x *G.Node, operands ...*G.Node) *G.Node {
	old := ours(x)
	if old == nil {
		return G.Must(G.ApplyOp(x.Op(), operands...))
	}
	o := &instance{Def: old.Def, role: old.role, part: old.part}
	o.Back = nil
	return o.apply(operands)
}

// Applied returns the results of an op of this name whose only operand is x, or nil if the graph
// has none. It lets several functions of x share one factorisation.
func Applied(name string, x *G.Node) []*G.Node {
	x = redirected(x)
	for users := x.Graph().To(x.ID()); users.Next(); {
		if o := ours(users.Node().(*G.Node)); o != nil && o.Name == name && len(o.operands) == 1 {
			return counterparts(x.Graph(), o.nodes...)
		}
	}
	return nil
}

// Symmetric reports whether x is known to hold exactly symmetric matrices.
func Symmetric(x *G.Node) bool {
	o := ours(x)
	return o != nil && len(o.Results) == 1 && o.Results[0].Symmetric
}

// Radius returns the bound that is known on the eigenvalues of x, or zero.
func Radius(x *G.Node) float64 {
	if o := ours(x); o != nil && len(o.Results) == 1 {
		return o.Results[0].Radius
	}
	return 0
}

// Like describes a result with the shape of x, symmetric if x and all the others are.
func Like(x *G.Node, others ...*G.Node) Result {
	r := Result{Shape: x.Shape(), Symmetric: Symmetric(x)}
	for _, other := range others {
		r.Symmetric = r.Symmetric && Symmetric(other)
	}
	return r
}

// Operands lists the nodes that x is computed from, in order.
func Operands(x *G.Node) []*G.Node {
	if o := ours(x); o != nil && o.operands[0].Graph() == x.Graph() {
		return slices.Clone(o.operands) // Gorgonia would search the whole graph for x
	}
	if x.Op() == nil {
		return nil
	}

	var operands []*G.Node
	for it := x.Graph().From(x.ID()); it.Next(); {
		operands = append(operands, it.Node().(*G.Node))
	}
	return operands
}

// Describe names the op of x and the shapes of its operands, for an error message.
func Describe(x *G.Node) string {
	if x.Op() == nil {
		return fmt.Sprintf("an input of shape %v", x.Shape())
	}
	var shapes []tensor.Shape
	for _, operand := range Operands(x) {
		shapes = append(shapes, operand.Shape())
	}
	return fmt.Sprintf("the op %q on shapes %v", x.Op(), shapes)
}

// span is a range of a flat tensor.
type span struct{ from, size int }

func (s span) of(data []float64) []float64 {
	if s.size == 0 {
		return nil
	}
	return data[s.from : s.from+s.size : s.from+s.size]
}

// instance is one node's op. It implements G.SDOp and G.ADOp. A clone of the graph shares it.
type instance struct {
	Def
	serial   uint32
	operands []*G.Node // in the graph that the op was added to
	nodes    []*G.Node // one for each result, likewise
	shape    []int     // of the node's value
	reads    []span    // the part of each operand's value that Run gets
	results  []span    // where each result lies in the node's value

	role role
	part span // the range that a view reads or a pad fills

	// In a lowered graph, memory is assigned once.
	value   G.Value
	in, out [][]float64
	failure error // Gorgonia's wrapping hides an error from errors.Is, so it is kept here too

	// In a plain graph, clones take turns, since Run may keep working memory of its own.
	running  sync.Mutex
	backward *backwardPass // made when a LispMachine first asks
}

var serials atomic.Uint32

func ours(x *G.Node) *instance {
	o, _ := x.Op().(*instance)
	return o
}

func (o *instance) apply(operands []*G.Node) *G.Node {
	o.serial, o.operands = serials.Add(1), slices.Clone(operands)
	for i, x := range operands {
		if x == nil || x.Dtype() != tensor.Float64 {
			panic(fmt.Errorf("%s: operand %d is not a float64 node", o.Name, i+1))
		}
		o.operands[i] = redirected(x)
		if len(o.reads) == i {
			o.reads = append(o.reads, span{0, num.Count(x.Shape())})
		}
	}

	total := 0
	for _, r := range o.Results {
		o.results = append(o.results, span{total, num.Count(r.Shape)})
		total += num.Count(r.Shape)
	}
	o.shape = []int{total}
	if len(o.Results) == 1 {
		o.shape = o.Results[0].Shape
	}

	if len(o.operands) > 0 {
		announce(o.operands[0].Graph())
	}
	node, err := G.ApplyOp(o, o.operands...)
	if err != nil {
		panic(fmt.Errorf("%s: %w", o.Name, err))
	}
	return node
}

// parts cuts the memory of the node's value into its results.
func (o *instance) parts(data []float64) [][]float64 {
	out := make([][]float64, len(o.results))
	for i, s := range o.results {
		out[i] = s.of(data)
	}
	return out
}

func (o *instance) Do(values ...G.Value) (G.Value, error) {
	if o.value != nil {
		o.failure = o.run(o.out, o.in)
		return o.value, o.failure
	}

	// A plain graph gets a new tensor each time: unbinding a node hands the old one to Gorgonia's pool.
	o.running.Lock()
	defer o.running.Unlock()
	data, in := make([]float64, num.Count(o.shape)), make([][]float64, len(values))
	if err := o.read(in, values); err != nil {
		return nil, err
	}
	return wrap(data, o.shape), o.run(o.parts(data), in)
}

func (o *instance) read(in [][]float64, values []G.Value) (err error) {
	defer Recover(&err)
	for i, v := range values {
		in[i] = o.reads[i].of(floats(v))
	}
	return nil
}

// run recovers because the machine runs ops on a goroutine of its own, where a panic would end the process.
func (o *instance) run(out, in [][]float64) (err error) {
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("%s: %v", o.Name, r)
		}
	}()
	c := o.call(out, in)
	return c.do()
}

// A call is an op with its memory. A list of them is far more compact than the ops, which matters where each is small.
type call struct {
	run     func(out, in [][]float64) error
	runOne  func(out []float64, in [][]float64)
	out, in [][]float64
}

func (o *instance) call(out, in [][]float64) call { return call{o.Run, o.RunOne, out, in} }

func (c *call) do() error {
	if c.runOne == nil {
		return c.run(c.out, c.in)
	}
	c.runOne(c.out[0], c.in)
	return nil
}

// Type builds a new value on every call, because Gorgonia recycles the one it is given.
func (o *instance) Type() hm.Type {
	types := make([]hm.Type, 0, len(o.operands)+1)
	for _, x := range o.operands {
		types = append(types, typeOf(x.Dims()))
	}
	return hm.NewFnType(append(types, typeOf(len(o.shape)))...)
}

func typeOf(dims int) hm.Type {
	if dims == 0 {
		return tensor.Float64
	}
	return G.TensorType{Dims: dims, Of: tensor.Float64}
}

func (o *instance) InferShape(...G.DimSizer) (tensor.Shape, error) {
	return tensor.Shape(o.shape).Clone(), nil
}

func (o *instance) WriteHash(h hash.Hash) { h.Write(binary.LittleEndian.AppendUint32(nil, o.serial)) }
func (o *instance) Hashcode() uint32      { return o.serial }
func (o *instance) Arity() int            { return len(o.operands) }
func (o *instance) ReturnsPtr() bool      { return false }
func (o *instance) CallsExtern() bool     { return false }
func (o *instance) OverwritesInput() int  { return -1 }
func (o *instance) String() string        { return o.Name }

// Recover stores in *err the panic that building a node raised. It must be deferred.
func Recover(err *error) {
	switch r := recover().(type) {
	case nil:
	case error:
		*err = r
	default:
		*err = fmt.Errorf("%v", r)
	}
}

// Defined reports whether the op of x was made from a [Def], and so is not one of Gorgonia's own.
func Defined(x *G.Node) bool { return ours(x) != nil }
