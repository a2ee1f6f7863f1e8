package meta

import (
	"errors"
	"math"

	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/graph"
	"github.com/spdopt/spdopt/internal/device"
	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/memory"
	"github.com/spdopt/spdopt/internal/tape"
	"github.com/spdopt/spdopt/internal/tape/emit"
	"github.com/spdopt/spdopt/internal/unroll"
	"github.com/spdopt/spdopt/ops/op"
)

// A gpu has one block of the device's memory, laid out as
//
//	the weights | Adam's mean | Adam's square | each shard's gradient | news | lanes | the programs' constants and feeds
//
// The news are all that the host reads after an unroll: a summary for each of this rank's shards, and an arrival for
// each of its lanes. A meta-step is one launch for each family, one that adds up each shard, and one for Adam.

// A lane's own memory is its number in its group, then its pool entries without their headers, and then these.
const (
	laneObjective = iota
	laneLoss
	laneTotal
	laneGradient
)

const arrivalSize = 2

// A group is this rank's lanes of one family, which one launch runs.
type group struct {
	feed
	shards []*shard
	lanes  int
	body   int // the size of an entry without its header
	at     int // of the first lane's memory
	stride int

	control []float64 // for each lane, the number of its chosen entry and of that one's member
	program program
}

// A program is a tape with all that it takes to run it.
type program struct {
	*emit.Program
	plan     *tape.Plan
	problems int
	job      device.Job
	fed      []float64
}

const poolAt = 4 // in a lane's memory: after its number, on the next sector

func (g *group) resultsAt() int { return poolAt + g.run.options.depth()*g.body }

// entryAt is the place of an entry's body.
func (g *group) entryAt(lane, k int) int { return g.at + lane*g.stride + poolAt + k*g.body }

// each visits the group's lanes.
func (g *group) each(visit func(s *shard, lane, inGroup int) error) error {
	inGroup := 0
	for _, s := range g.shards {
		for lane := range s.size {
			if err := visit(s, lane, inGroup); err != nil {
				return err
			}
			inGroup++
		}
	}
	return nil
}

func (g *gpu) gradientsAt() int { return len(g.arraysOfAdam()) * len(g.weights) }
func (g *gpu) newsAt() int      { return g.gradientsAt() + len(g.reports.gradients) }

// layOut groups this rank's shards, and gives the lanes their places.
func (g *gpu) layOut() {
	from, to := g.own(len(g.shards))
	news := 0
	for _, s := range g.shards[from:to] {
		f := g.training[s.family]
		if len(g.groups) == 0 || g.groups[len(g.groups)-1].family != f {
			g.groups = append(g.groups, &group{feed: feed{run: g.run, family: f}})
		}

		last := g.groups[len(g.groups)-1]
		last.shards = append(last.shards, s)
		last.lanes += s.size
		news += summarySize + s.size*arrivalSize
	}

	g.news = make([]float64, news)
	g.size = tape.Aligned(g.newsAt() + news)
	for _, group := range g.groups {
		group.body = entrySize(g.rule, group.family.Family) - entryHeader
		group.at = g.size
		group.stride = tape.Aligned(group.resultsAt() + laneGradient + len(g.weights))
		group.control = make([]float64, 2*group.lanes)
		g.size += group.lanes * group.stride
	}
}

// plan writes all the programs.
func (g *gpu) plan() (err error) {
	defer op.Recover(&err)

	batches := g.draw(learning, g.Step)
	for _, group := range g.groups {
		group.batches = batches[group.shards[0].family]
		group.program = g.finish(group.lanes, group.emitUnroll)
	}
	g.adding = g.finish(1, g.emitSums)
	g.updating = g.finish(1, g.emitUpdate)
	return nil
}

// finish writes one program, and gives its constants and feeds the end of the block.
func (g *gpu) finish(problems int, write func(*emit.Builder)) program {
	b := emit.New()
	write(b)
	p := b.Finish(g.size)
	g.size = p.End()

	plan, err := tape.NewPlan(p.Program, tape.TeamFor(p.Program, problems, g.session.Processors()))
	if errors.Is(err, tape.ErrTooLarge) {
		err = fault.Inputf("the GPU back end addresses 16 GiB, and this needs more; %w", memory.ErrTooMuch)
	}
	if err != nil {
		panic(err)
	}
	return program{Program: p, plan: plan, problems: problems, fed: make([]float64, p.FeedSize)}
}

// emitUnroll writes the steps of one lane, from its chosen entry and back to it.
func (g *group) emitUnroll(b *emit.Builder) {
	m, o := g.run, g.unrollOptions(1)
	if o.Dim > tape.MaxFactor && (o.Retraction == graph.Spectral || o.Retraction == graph.Eigen) {
		o.Retraction = graph.Frame // the same step, with no eigenvalues
	}
	u := unroll.Build(G.NewGraph(), m.rule, o)

	control := b.Feed(g.lanes, 2, func(dst []float64) { copy(dst, g.control) })
	control = emit.Gather(control, b.In(tape.Own, 0, 1, 1))
	chosen, member := control.Col(0), control.Col(1)
	pool := b.In(tape.Own, poolAt, m.options.depth(), g.body)
	ends, gradients := u.Emit(b.In(tape.Shared, 0, 1, len(m.weights)), emit.Gather(pool, chosen), member)

	end := emit.Beside(ends...)
	b.StoreRow(pool, chosen, end)

	results := append([]emit.Matrix{
		laneObjective: op.Emit(b, u.Objective),
		laneLoss:      op.Emit(b, u.Losses),
		laneTotal:     emit.Sum(end),
	}, gradients...)
	storeRow(b, g.resultsAt(), results...)
}

// storeRow stores matrices one after another in the Own space, and returns the place after them.
func storeRow(b *emit.Builder, at int, parts ...emit.Matrix) int {
	for _, part := range parts {
		b.Store(b.In(tape.Own, at, part.Rows, part.Cols), part)
		at += part.Size()
	}
	return at
}

// emitSums writes the report of each shard, and the news. Its Own space is the whole block.
func (g *gpu) emitSums(b *emit.Builder) {
	shard, _ := g.own(len(g.shards))
	weights, news := len(g.weights), g.newsAt()

	for _, group := range g.groups {
		all := b.In(tape.Shared, group.at, group.lanes, group.stride)
		first := 0
		for _, s := range group.shards {
			lanes := all.Block(first, group.resultsAt(), s.size, laneGradient+weights)
			objective := emit.Sum(lanes.Col(laneObjective))
			gradient := emit.ColSums(lanes.Block(0, laneGradient, s.size, weights))
			norm := emit.Sqrt(emit.Dot(gradient, gradient))
			finite := emit.Less(emit.Add(emit.Abs(objective), norm), b.Number(math.Inf(1)))

			storeRow(b, g.gradientsAt()+shard*weights, emit.Gate(finite, gradient))
			news = storeRow(b, news, objective, norm, lanes.Block(0, laneLoss, s.size, arrivalSize))
			first += s.size
			shard++
		}
	}
}

// emitUpdate writes Adam's step. Its Own space is the whole block.
func (g *gpu) emitUpdate(b *emit.Builder) {
	u := g.buildUpdate(G.NewGraph())
	g.control = u.control
	unroll.BindRow(b.Feed(1, len(u.control), func(dst []float64) { copy(dst, u.control) }), u.shares, u.rate)
	op.Bind(u.gradients, b.In(tape.Shared, g.gradientsAt(), len(g.shards), len(g.weights)))

	var arrays []emit.Matrix
	for k, before := range u.before {
		arrays = append(arrays, b.In(tape.Own, k*len(g.weights), len(g.weights), 1))
		op.Bind(before, arrays[k])
	}

	for k, array := range arrays {
		at := 0
		for _, after := range u.after[k] {
			part := op.Emit(b, after)
			b.Store(array.Block(at, 0, part.Rows, 1), part)
			at += part.Rows
		}
	}
}
