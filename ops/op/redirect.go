package op

import (
	"slices"
	"sync"
	"sync/atomic"

	G "gorgonia.org/gorgonia"
)

// A Back is a closure over nodes of the graph that its op was added to, but a clone of that graph and a
// LispMachine need the gradient built in another. So while Back runs for them, each op that is applied
// to a node of the first graph is applied to its stand-in instead.
type redirection struct {
	from    *G.ExprGraph
	standIn func(*G.Node) *G.Node
}

var (
	redirecting sync.Mutex
	inForce     atomic.Pointer[redirection]
)

// redirect puts a redirection in force until end is called.
func redirect(from *G.ExprGraph, standIn func(*G.Node) *G.Node) (end func()) {
	redirecting.Lock()
	inForce.Store(&redirection{from, standIn})
	return func() {
		inForce.Store(nil)
		redirecting.Unlock()
	}
}

func redirected(x *G.Node) *G.Node {
	if r := inForce.Load(); r != nil && x.Graph() == r.from {
		return r.standIn(x)
	}
	return x
}

// counterparts finds nodes in g, which is their graph or a clone of it.
func counterparts(g *G.ExprGraph, nodes ...*G.Node) []*G.Node {
	nodes = slices.Clone(nodes)
	for i, x := range nodes {
		if x.Graph() != g {
			nodes[i] = g.Node(x.ID()).(*G.Node)
		}
	}
	return nodes
}
