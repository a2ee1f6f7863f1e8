// Package op turns a plain Go function into a Gorgonia op that is safe in any graph.
//
// Such an op owns its output, never writes to an operand, is never merged with another node, may
// have several results, and reports a panic as an error. Every op of this module is written with
// [Def] and [Apply], and yours can be too.
package op

import (
	"encoding/binary"
	"fmt"
	"hash"
	"sync/atomic"

	"github.com/chewxy/hm"
	G "gorgonia.org/gorgonia"
	"gorgonia.org/tensor"
)

// Def defines an op for operands of known shapes. All data is float64 and row-major.
type Def struct {
	Name    string
	Results []Result

	// Run overwrites the whole of each result.
	Run func(out, in [][]float64) error

	// Back builds each operand's gradient from the results and their gradients. In grad and in
	// the returned list, nil stands for zero, and so does a missing tail; grad is never all nil.
	// Differentiating an op that has no Back is an error, unless it is Constant.
	Back func(out, grad []*G.Node) []*G.Node

	// Constant stops the gradient at this op.
	Constant bool
}

// Result describes one result of an op.
type Result struct {
	Shape []int // empty for a scalar

	// Symmetric promises that every matrix of the result is exactly symmetric, which saves later
	// ops from making it so.
	Symmetric bool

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
	}
	return o.nodes
}

// Applied returns the results of an op of this name whose only operand is x, or nil if the graph
// has none. It lets several functions of x share one factorisation.
func Applied(name string, x *G.Node) []*G.Node {
	for users := x.Graph().To(x.ID()); users.Next(); {
		if o := ours(users.Node().(*G.Node)); o != nil && o.Name == name && len(o.operands) == 1 {
			return o.nodes
		}
	}
	return nil
}

// Symmetric reports whether x is known to hold exactly symmetric matrices.
func Symmetric(x *G.Node) bool {
	o := ours(x)
	return o != nil && len(o.Results) == 1 && o.Results[0].Symmetric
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
	var operands []*G.Node
	for it := x.Graph().From(x.ID()); it.Next(); {
		operands = append(operands, it.Node().(*G.Node))
	}
	return operands
}

// span is a range of a flat tensor.
type span struct{ from, size int }

func (s span) of(data []float64) []float64 {
	if s.size == 0 {
		return nil
	}
	return data[s.from : s.from+s.size : s.from+s.size]
}

// instance is one node's op. It implements G.SDOp.
type instance struct {
	Def
	serial   uint32
	operands []*G.Node
	nodes    []*G.Node // one for each result
	shape    []int     // of the node's value
	reads    []span    // the part of each operand's value that Run gets
	results  []span    // where each result lies in the node's value

	role role
	part span // the range that a view reads or a pad fills

	value   G.Value
	in, out [][]float64
	wired   bool  // in is set for good, as in a lowered graph
	failure error // Gorgonia's wrapping hides an error from errors.Is, so it is kept here too
}

var serials atomic.Uint32

func ours(x *G.Node) *instance {
	o, _ := x.Op().(*instance)
	return o
}

func size(shape []int) int {
	n := 1
	for _, length := range shape {
		n *= length
	}
	return n
}

func (o *instance) apply(operands []*G.Node) *G.Node {
	o.serial, o.operands = serials.Add(1), operands
	for i, x := range operands {
		if x == nil || x.Dtype() != tensor.Float64 {
			panic(fmt.Errorf("%s: operand %d is not a float64 node", o.Name, i+1))
		}
		if len(o.reads) == i {
			o.reads = append(o.reads, span{0, size(x.Shape())})
		}
	}
	total := 0
	for _, r := range o.Results {
		o.results = append(o.results, span{total, size(r.Shape)})
		total += size(r.Shape)
	}
	o.shape = []int{total}
	if len(o.Results) == 1 {
		o.shape = o.Results[0].Shape
	}
	node, err := G.ApplyOp(o, operands...)
	if err != nil {
		panic(fmt.Errorf("%s: %w", o.Name, err))
	}
	return node
}

// store makes data the memory of the node's value.
func (o *instance) store(data []float64) {
	o.value = wrap(data, o.shape)
	o.in, o.out = make([][]float64, len(o.operands)), make([][]float64, len(o.results))
	for i, s := range o.results {
		o.out[i] = s.of(data)
	}
}

func (o *instance) Do(values ...G.Value) (_ G.Value, err error) {
	defer func() {
		// The machine runs ops on a goroutine of its own, where a panic would end the process.
		if r := recover(); r != nil {
			err = fmt.Errorf("%s: %v", o.Name, r)
		}
		o.failure = err
	}()
	if o.value == nil {
		o.store(make([]float64, size(o.shape)))
	}
	if !o.wired {
		for i, v := range values {
			o.in[i] = o.reads[i].of(floats(v))
		}
	}
	return o.value, o.Run(o.out, o.in)
}

func (o *instance) DiffWRT(n int) []bool {
	wrt := make([]bool, n)
	for i := range wrt {
		wrt[i] = !o.Constant
	}
	return wrt
}

func (o *instance) SymDiff(operands G.Nodes, _, grad *G.Node) (_ G.Nodes, err error) {
	defer Recover(&err)
	grads := make(G.Nodes, len(operands))
	if parts := o.split(grad); parts != nil && !o.Constant {
		if o.Back == nil {
			return nil, fmt.Errorf("%s has no derivative", o.Name)
		}
		copy(grads, o.Back(o.nodes, parts))
	}
	for i, g := range grads {
		if g == nil {
			grads[i] = Fill(operands[i], 0)
		}
	}
	return grads, nil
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
