package binding

import (
	"errors"
	"unsafe"

	"github.com/spdopt/spdopt/internal/device"
	"github.com/spdopt/spdopt/internal/learned"
	"github.com/spdopt/spdopt/internal/tape"
	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/tasks/geometry"
)

// A stack is a learned optimizer on rows of state that the caller keeps.
type stack struct {
	direct
	*learned.Stack
	parts []geometry.Part
}

// newStack tells whether a solver has a rate, and holds a stack if it is a learned one. Given a run's saved state, it
// returns that as rows.
func newStack(c *call) error {
	var o loopSettings
	solver, g, _, err := c.loop(&o)
	if err != nil {
		return err
	}

	_, c.out.Values["has rate"] = solver.(model.Tunable)
	if solver == model.Optimizer(model.Auto{}) {
		solver = model.OnBatches(g)
	}
	optimizer, isLearned := solver.(*model.Learned)
	if !isLearned {
		return nil
	}

	s, err := optimizer.Stack(g, o.State)
	if err != nil {
		return err
	}
	if s.Rows != nil {
		c.out.Arrays = []array{flat("rows", s.Rows)}
	}
	c.out.Values["width"], c.out.Values["units"] = s.Width(), g.Parts()[0].N
	c.hold(&stack{Stack: s, parts: g.Parts()})
	return nil
}

// What a caller asks of a stack.
const (
	verbStep = iota
	verbSettle
	verbTakeIn
	verbAlarm
)

// Tensors are a caller's arrays, each in one piece of the host's memory.
type Tensors struct {
	Rows unsafe.Pointer

	// Parts has the address of each part of the value, and then of the gradient.
	Parts  []unsafe.Pointer
	Single bool

	// Listed, unless it is nil, has the units whose gradients there are.
	Listed []int
}

// UseStack does one of the verbs.
func UseStack(handle int64, verb int, t Tensors) (ok bool) {
	s := Held.Get(handle).(*stack)
	return s.do(func() error {
		s.Rows = unsafe.Slice((*float64)(t.Rows), s.parts[0].N*s.Width())
		defer func() { s.Rows = nil }()

		if t.Single {
			return use[float32](s, verb, t)
		}
		return use[float64](s, verb, t)
	})
}

func use[T learned.Number](s *stack, verb int, t Tensors) error {
	if verb == verbAlarm {
		return s.Alarm()
	}

	view := learned.View[T]{Stack: s.Stack, Value: partsAt[T](s, t.Parts, s.Units())}
	switch verb {
	case verbSettle:
		return view.Settle()
	case verbTakeIn:
		return view.TakeIn()
	}

	units := s.Units()
	if t.Listed != nil {
		units = len(t.Listed)
	}
	return view.Step(partsAt[T](s, t.Parts[len(s.parts):], units), t.Listed)
}

func partsAt[T learned.Number](s *stack, addresses []unsafe.Pointer, units int) (parts learned.Parts[T]) {
	for i, p := range s.parts {
		parts = append(parts, unsafe.Slice((*T)(addresses[i]), units*p.Rows*p.Cols))
	}
	return parts
}

type deviceStack struct {
	direct
	*learned.OnDevice
}

// stackOnDevice holds the programs of a stack on a GPU, or says why it must stay on the host.
func stackOnDevice(c *call) error { //nolint:unparam // every operation has this form
	var o struct {
		Index  int
		Single bool
	}
	c.settings(&o)
	s := Held.Get(c.Model).(*stack)

	var programs *learned.OnDevice
	gpu, err := device.Name{GPU: true, Index: o.Index, Numbered: true}.Open(0)
	if err == nil {
		programs, err = s.OnDevice(gpu, s.parts[0].N, o.Single)
	}
	if err != nil {
		c.out.Values["refusal"], c.out.Values["expected"] = c.explain(err), errors.Is(err, learned.ErrNotOnDevice)
		return nil
	}

	c.out.Values = map[string]any{
		"value": programs.Value, "gradient": programs.Gradient, "shown": programs.Shown,
		"alarms": programs.Alarms, "work": programs.Work,
	}
	c.out.Arrays = []array{flat("constants", programs.Constants)}
	c.hold(&deviceStack{OnDevice: programs})
	return nil
}

// Launch queues a step, or a settling, on a GPU.
func Launch(handle int64, verb int, rows, work, stream uintptr) (ok bool) {
	s := Held.Get(handle).(*deviceStack)
	memory := learned.Memory{Rows: tape.Address(rows), Work: tape.Address(work), Stream: tape.Stream(stream)}

	return s.do(func() error {
		if verb == verbSettle {
			return s.Settle(memory)
		}
		return s.Step(memory)
	})
}
