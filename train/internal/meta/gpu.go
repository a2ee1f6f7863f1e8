package meta

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/spdopt/spdopt/internal/device"
	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/tape"
	"github.com/spdopt/spdopt/internal/work"
	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/tasks"
)

// gpu is the engine that runs the graphs as tapes. The pool's headers stay with the host, which also restarts its
// entries.
type gpu struct {
	*run
	session *device.Session
	block   tape.Address
	size    int // of the block

	groups           []*group
	adding, updating program
	control          []float64 // of the update
	news             []float64

	next [][]*miniBatch // of the next meta-step, drawn while the device is busy
}

// deviceName reads the option, and refuses what no GPU can do.
func (m *run) deviceName() (device.Name, error) {
	name, err := device.Parse(m.options.Device)
	if err == nil && name.GPU && m.options.Float32 {
		leaveOut := fault.Remedy{Text: "leave out Float32", Setting: "precision", Value: "float64"}
		err = fault.Inputf("a GPU computes in float64 alone; %w", leaveOut)
	}
	return name, err
}

// CheckDevice is train.CheckDevice.
func CheckDevice(start *model.Learned, families []tasks.Family, o Options) error {
	o, err := o.complete(start, families)
	if err != nil {
		return err
	}
	m := newRun(start, families, o)
	name, err := m.deviceName()
	if err != nil || !name.GPU {
		return err
	}

	place := m.placeOnMachine(name)
	for _, given := range families {
		f, err := newFamily(given, &o)
		if err != nil {
			return err
		}
		if o.Gap && hasGoal(given) {
			f.goal = newGoal(given) // only its shape matters here
		}
		m.training = append(m.training, f)
	}

	_, err = newGPU(m, name, place)
	return err
}

// newGPU opens the device and plans the programs. It refuses what cannot run there, and holds no memory yet.
func newGPU(m *run, name device.Name, place int) (*gpu, error) {
	for _, f := range m.training {
		if !f.inGraph {
			return nil, fault.Inputf("the %s losses are written as Go functions, which cannot run on a GPU; %w",
				cmp.Or(f.Name, "family's"), device.OnCPU)
		}
	}

	d, err := name.Open(place)
	if err != nil {
		return nil, err
	}

	g := &gpu{run: m, session: device.NewSession(d)}
	g.layOut()
	if err := g.plan(); errors.Is(err, fault.ErrInput) {
		return nil, fmt.Errorf("%s at d = %d: %w; %w", m.families[0].Name, m.families[0].Dim, err, device.OnCPU)
	} else if err != nil {
		return nil, err
	}

	need := float64(g.size)
	for _, p := range g.programs() {
		need += g.session.Needs(p.plan, p.problems)
	}
	return g, g.session.Afford(need)
}

func (g *gpu) programs() []*program {
	all := []*program{&g.adding, &g.updating}
	for _, group := range g.groups {
		all = append(all, &group.program)
	}
	return all
}

func (g *gpu) name() string { return g.session.Name() }
func (g *gpu) close() error { return g.session.Close() }

func (g *gpu) write(at int, data []float64) error {
	return g.failure(g.session.Write(g.block.Plus(at), data))
}
func (g *gpu) read(at int, data []float64) error {
	return g.failure(g.session.Read(data, g.block.Plus(at)))
}

func (g *gpu) failure(err error) error {
	if err != nil {
		return fmt.Errorf("the GPU (%s) has failed: %w", g.name(), err)
	}
	return nil
}

// load puts the programs and the run's state on the device.
func (g *gpu) load() (err error) {
	if g.block, err = g.session.Allocate(g.size); err != nil {
		return g.failure(err)
	}

	for _, p := range g.programs() {
		if p.job, err = g.session.Load(p.plan, p.problems); err != nil {
			return g.failure(err)
		}
		if err := g.write(p.ConstantsAt, p.Constants); err != nil {
			return err
		}
	}

	for _, group := range g.groups {
		for lane := range group.lanes {
			if err := g.write(group.at+lane*group.stride, []float64{float64(lane)}); err != nil {
				return err
			}
		}
	}
	return g.upload()
}

func (g *gpu) upload() error { return g.exchange(g.write) }

func (g *gpu) download(all bool) error {
	if all {
		return g.exchange(g.read)
	}
	return g.read(0, g.weights)
}

// exchange copies Adam's arrays and this rank's part of the pool, one way or the other.
func (g *gpu) exchange(move func(at int, data []float64) error) (err error) {
	for k, array := range g.arraysOfAdam() {
		err = cmp.Or(err, move(k*len(array), array))
	}

	depth := g.options.depth()
	for _, group := range g.groups {
		err = cmp.Or(err, group.each(func(s *shard, lane, inGroup int) (err error) {
			for k := range depth {
				err = cmp.Or(err, move(group.entryAt(inGroup, k), s.entry(lane, k, depth).body()))
			}
			return err
		}))
	}
	return err
}

// feed sends a program what changes from run to run.
func (g *gpu) feed(p *program) error {
	p.Feed(p.fed)
	return g.write(p.FeedAt, p.fed)
}

func (g *gpu) launch(p *program, own, stride int) error {
	return g.failure(p.job.Run(tape.Launch{Shared: g.block, Own: g.block.Plus(own), Stride: stride}))
}

func (g *gpu) unroll() (err error) {
	batches := g.next
	if batches == nil {
		batches = g.draw(learning, g.Step)
	}

	for _, group := range g.groups {
		group.batches = batches[group.shards[0].family]
		_ = group.each(func(s *shard, lane, inGroup int) error { // this visit cannot fail
			e, k := g.choose(s, lane)
			copy(group.control[2*inGroup:], []float64{float64(k), e[entryMember]})
			return nil
		})
		err = cmp.Or(err, g.feed(&group.program))
	}
	if err != nil {
		return err
	}

	for _, group := range g.groups {
		err = cmp.Or(err, g.launch(&group.program, group.at, group.stride))
	}
	if err = cmp.Or(err, g.launch(&g.adding, 0, 0), g.drawAhead(), g.read(g.newsAt(), g.news)); err != nil {
		return err
	}
	return cmp.Or(g.takeNews(), g.readGradients())
}

// drawAhead makes the next meta-step's mini-batches, on all the host's threads.
func (g *gpu) drawAhead() error {
	g.next = g.draw(learning, g.Step+1)

	var all []*miniBatch
	for _, group := range g.groups {
		all = append(all, g.next[group.shards[0].family]...)
	}
	return work.Each(context.Background(), len(all), func(i int) error {
		all[i].sample()
		return nil
	})
}

// takeNews fills in the summaries, and sends the device each entry that starts again.
func (g *gpu) takeNews() (err error) {
	news := g.news
	for _, group := range g.groups {
		err = cmp.Or(err, group.each(func(s *shard, lane, inGroup int) error {
			if lane == 0 {
				news = news[copy(s.summary, news):]
			}
			a := arrival{loss: news[0], total: news[1]}
			news = news[arrivalSize:]

			e, k := g.choose(s, lane)
			restarted, err := g.age(s, lane, e, a, uint64(g.Step))
			if !restarted {
				return err
			}
			return g.write(group.entryAt(inGroup, k), e.body())
		}))
	}
	return err
}

// readGradients fetches this rank's, if other ranks need them.
func (g *gpu) readGradients() error {
	if g.options.Cluster.Size() == 1 {
		return nil
	}
	from, to := g.own(len(g.shards))
	n := len(g.weights)
	return g.read(g.gradientsAt()+from*n, g.reports.gradients[from*n:to*n])
}

func (g *gpu) update(shares []float64, rate float64) error {
	if g.options.Cluster.Size() > 1 {
		if err := g.write(g.gradientsAt(), g.reports.gradients); err != nil {
			return err
		}
	}

	copy(g.control, append(shares, rate))
	if err := g.feed(&g.updating); err != nil {
		return err
	}
	return g.launch(&g.updating, 0, 0)
}
