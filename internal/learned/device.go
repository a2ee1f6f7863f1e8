package learned

import (
	"errors"
	"runtime"

	"github.com/spdopt/spdopt/internal/guard"
	"github.com/spdopt/spdopt/internal/tape"
	"github.com/spdopt/spdopt/internal/tape/emit"
	"github.com/spdopt/spdopt/ops/op"
)

// OnDevice steps a stack whose rows are on a GPU, in the caller's memory and on its stream. It never waits for the
// device.
//
// The caller copies each unit's value and gradient into its row, calls Step, and copies the shown value out. A step is
// four launches, of which two pass over the units that have nothing to do.
type OnDevice struct {
	// The places in a row of those three, and of the numbers that are zero unless [Stack.Alarm] has something to say.
	Value, Gradient, Shown int
	Alarms                 []int

	// The caller provides Work numbers of working memory, which begin with the Constants.
	Work      int
	Constants []float64

	units, width int
	step, settle []tape.Loaded
}

// Memory is where a launch finds its own.
type Memory struct {
	Rows, Work tape.Address
	Stream     tape.Stream
}

// ErrNotOnDevice says that a stack must be stepped on the host.
var ErrNotOnDevice = errors.New("the GPU back end steps only positive definite matrices")

// OnDevice plans the programs for so many units. With single, the caller's matrices are in float32.
func (s *Stack) OnDevice(d tape.Device, units int, single bool) (_ *OnDevice, err error) {
	k, ok := s.kind.(matrices)
	if !ok {
		return nil, ErrNotOnDevice
	}
	defer op.Recover(&err)

	o := &OnDevice{
		Value: s.at[s.inbox(inboxValue)], Gradient: s.at[s.inbox(inboxGradient)], Shown: s.at[partShown],
		Alarms: []int{s.at[partRecord] + guard.Alarm, s.at[s.inbox(inboxFault)]},
		units:  units, width: s.Width(),
	}
	runtime.SetFinalizer(o, (*OnDevice).close)

	graph, scratch := s.build(1), 0
	load := func(write func(unitProgram)) tape.Loaded {
		u := newUnitProgram(s.form, graph, k.d, single)
		write(u)
		loaded, needs := o.load(d, u.Finish(len(o.Constants)))
		scratch = max(scratch, needs)
		return loaded
	}

	stages := []func(unitProgram){unitProgram.notice, unitProgram.takeIn, unitProgram.collect, unitProgram.act}
	for _, write := range stages {
		o.step = append(o.step, load(write))
	}
	o.settle = []tape.Loaded{o.step[0], o.step[1], load(unitProgram.settle)}

	o.Work = len(o.Constants) + scratch
	return o, nil
}

// load returns a program on the device, and the scratch memory that it needs.
func (o *OnDevice) load(d tape.Device, p *emit.Program) (tape.Loaded, int) {
	constants := make([]float64, tape.Aligned(p.End()))
	copy(constants, o.Constants)
	copy(constants[p.ConstantsAt:], p.Constants)
	o.Constants = constants

	plan, err := tape.NewPlan(p.Program, tape.TeamFor(p.Program, o.units, d.Processors()))
	if err != nil {
		panic(err)
	}
	loaded, err := d.Load(plan)
	if err != nil {
		panic(err)
	}
	return loaded, min(o.units, loaded.Teams()) * plan.Scratch
}

func (o *OnDevice) close() {
	for _, loaded := range append(o.step, o.settle[min(2, len(o.settle)):]...) {
		_ = loaded.Close() // there is nobody left to tell
	}
}

// Step queues [View.Step].
func (o *OnDevice) Step(m Memory) error { return o.launch(o.step, m) }

// Settle queues [View.Settle].
func (o *OnDevice) Settle(m Memory) error { return o.launch(o.settle, m) }

func (o *OnDevice) launch(programs []tape.Loaded, m Memory) error {
	defer runtime.KeepAlive(o)
	at := tape.Launch{
		Problems: o.units,
		Shared:   m.Work,
		Own:      m.Rows,
		Stride:   o.width,
		Scratch:  m.Work.Plus(len(o.Constants)),
		Stream:   m.Stream,
	}

	for _, p := range programs {
		if err := p.Run(at); err != nil {
			return err
		}
	}
	return nil
}
