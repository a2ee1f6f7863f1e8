package model

import (
	"sync"

	"github.com/spdopt/spdopt/graph"
	"github.com/spdopt/spdopt/internal/unroll"
)

// A ruleForm says on what a rule is compiled: n matrices of size d, or one vector of that length.
type ruleForm struct {
	n, d            int
	vector, inFrame bool
}

// shelves keep an optimizer's compiled rules between runs, since compiling takes as long as a hundred steps. Runs
// borrow them a step at a time, and have their own state.
type shelves struct {
	rule graph.Rule
	sync.Mutex
	kept map[ruleForm]*shelf
}

type shelf struct {
	compile func() (*unroll.Stepper, error)
	sync.Mutex
	idle []*unroll.Stepper
}

func (all *shelves) of(form ruleForm) *shelf {
	const mostForms, mostEntries = 64, 1 << 14 // a larger one, which is not worth its memory, lasts only as long as its run
	all.Lock()
	defer all.Unlock()
	if s := all.kept[form]; s != nil {
		return s
	}
	s := &shelf{compile: func() (*unroll.Stepper, error) {
		if form.vector {
			return unroll.NewVectorStepper(all.rule, form.d)
		} else if form.inFrame {
			return unroll.NewStepper(unroll.InFrame(all.rule), form.n, form.d)
		}
		return unroll.NewStepper(all.rule, form.n, form.d)
	}}
	if all.kept == nil || len(all.kept) == mostForms {
		all.kept = map[ruleForm]*shelf{}
	}
	if form.n*form.d*form.d <= mostEntries || form.vector && form.d <= mostEntries/2 {
		all.kept[form] = s
	}
	return s
}

func (s *shelf) borrow() (*unroll.Stepper, error) {
	s.Lock()
	last := len(s.idle) - 1
	if last < 0 {
		s.Unlock()
		return s.compile()
	}
	defer s.Unlock()
	stepper := s.idle[last]
	s.idle = s.idle[:last]
	return stepper, nil
}

func (s *shelf) putBack(stepper *unroll.Stepper) {
	s.Lock()
	defer s.Unlock()
	s.idle = append(s.idle, stepper)
}
