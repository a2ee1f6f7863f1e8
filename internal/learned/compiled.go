package learned

import (
	"sync"

	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/graph"
	"github.com/spdopt/spdopt/internal/num"
	"github.com/spdopt/spdopt/ops/op"
	"github.com/spdopt/spdopt/tasks/geometry"
)

// A Rule keeps its compiled graphs between runs, since compiling takes as long as a hundred steps. Runs borrow them a
// step at a time, and have their own state. It is safe for concurrent use.
type Rule struct {
	graph.Rule

	mutex sync.Mutex
	forms map[formKey]*form
}

type formKey struct {
	kind  kind
	lanes int
}

// A form is the rule on one kind of unit, so many at a time.
type form struct {
	formKey
	layout
	whole graph.Rule
	one   geometry.Geometry

	mutex sync.Mutex
	idle  []*machine
}

const (
	maxLanes    = 64
	laneEntries = 2048 // of the matrices that are stepped together, so that the graph's values stay in cache

	// A form whose graph is larger than this is not worth its memory, and lasts only as long as its run.
	maxKeptEntries = 1 << 14
	maxKeptForms   = 64
)

func (r *Rule) form(k kind, units int) *form {
	point, _ := k.shapes()
	entries := num.Count(point)
	most := min(maxLanes, max(1, laneEntries/entries))
	key := formKey{k, most}
	if passes := (units + most - 1) / most; passes < 8 { // with so few, a last pass that is half empty would count
		key.lanes = (units + passes - 1) / passes
	}

	r.mutex.Lock()
	defer r.mutex.Unlock()
	if f := r.forms[key]; f != nil {
		return f
	}

	f := &form{formKey: key, layout: newLayout(k, r.Rule), whole: r.Rule, one: k.one()}
	if r.forms == nil || len(r.forms) == maxKeptForms {
		r.forms = map[formKey]*form{}
	}
	if entries <= maxKeptEntries {
		r.forms[key] = f
	}
	return f
}

// A machine is a form's two programs, with the working memory of one goroutine.
type machine struct {
	*steps
	collect, act half

	one, other geometry.Point // of one unit
	units      []int          // of the next pass
	fetched    float64        // keeps the compiler from dropping the reads of fetch
}

// A half of a step reads the first parts of each row, and writes some of them.
type half struct {
	*op.Lowered
	reads  int
	writes []int
}

func (f *form) compile() (m *machine, err error) {
	defer op.Recover(&err)
	m = &machine{steps: f.build(f.lanes), one: geometry.NewPoint(f.one), other: geometry.NewPoint(f.one)}

	m.collect, err = lower(m.collected, partBegun)
	if err == nil {
		m.act, err = lower(m.acted, f.inbox(0))
	}
	return m, err
}

func lower(next []*G.Node, reads int) (h half, err error) {
	h.reads = reads
	var outputs []*G.Node
	for part, x := range next {
		if x != nil {
			h.writes, outputs = append(h.writes, part), append(outputs, x)
		}
	}

	h.Lowered, err = op.Lower(outputs)
	return h, err
}

func (f *form) borrow() (*machine, error) {
	f.mutex.Lock()
	last := len(f.idle) - 1
	if last < 0 {
		f.mutex.Unlock()
		return f.compile()
	}

	defer f.mutex.Unlock()
	m := f.idle[last]
	f.idle = f.idle[:last]
	return m, nil
}

func (f *form) putBack(m *machine) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	f.idle = append(f.idle, m)
}
