package model

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/model/archive"
	"github.com/spdopt/spdopt/tasks/geometry"
)

// A stepper's file has its points, and the arrays "state.0", "state.1", … in the order in which the solver has named them to
// [Iterate.keep]. That order is part of the format.
const stepperKind, stepperVersion = "stepper", 1

type stepperSettings struct {
	Solver   string   `json:"solver"`
	Parts    [][4]int `json:"parts"` // the count, rows and columns of each, and the size of its steps
	Steps    int      `json:"steps"`
	Undoable bool     `json:"undoable"`
	Reported bool     `json:"reported"`
}

// keep names the arrays that make up a solver's state, which is then all that a [Stepper] has to save.
func (it *Iterate) keep(arrays ...*[]float64) { it.state = append(it.state, arrays...) }

func (s *Stepper) settings() stepperSettings {
	it := s.it
	settings := stepperSettings{Solver: s.optimizer.Name(), Steps: it.steps, Undoable: it.undoable, Reported: it.answer.reported}
	for _, p := range it.parts {
		settings.Parts = append(settings.Parts, [4]int{p.N, p.Rows, p.Cols, p.Tangent})
	}
	return settings
}

// arrays views all of the state but the answer.
func (s *Stepper) arrays() map[string][]float64 {
	here, before := s.it.Here(), s.it.Before()
	arrays := map[string][]float64{"shown": s.shown, "here": here.Value, "here.own": here.Own, "before": before.Value, "before.own": before.Own}
	for i, part := range s.it.state {
		arrays[fmt.Sprint("state.", i)] = *part
	}
	return arrays
}

func (s *Stepper) file() (*archive.File, error) {
	if s.it.state == nil {
		return nil, fault.Inputf("the state of %s cannot be saved, as it is not one of this package's solvers", s.optimizer.Name())
	}
	f, err := archive.New(stepperKind, stepperVersion, s.settings())
	if err != nil {
		return nil, err
	}
	for name, data := range s.arrays() {
		f.Put(name, data)
	}
	f.Put("result", s.it.answered().Value)
	return f, nil
}

// MarshalBinary returns the state as the content of a safetensors file. It has neither weights nor settings.
func (s *Stepper) MarshalBinary() ([]byte, error) {
	f, err := s.file()
	if err != nil {
		return nil, err
	}
	return f.Bytes()
}

// Save writes what [Stepper.MarshalBinary] returns. A failure leaves an older file whole.
func (s *Stepper) Save(path string) error {
	f, err := s.file()
	if err != nil {
		return err
	}
	return f.Write(path)
}

// UnmarshalBinary takes on a saved state, after which the run goes on to the same bits. The stepper must have been made with the same
// solver and geometry. Its start does not matter, and a rate may differ. After an error it is as it was.
func (s *Stepper) UnmarshalBinary(data []byte) error {
	f, err := archive.Parse(data)
	if err != nil {
		return err
	}
	return s.restore(f)
}

// Load is [Stepper.UnmarshalBinary] for a file.
func (s *Stepper) Load(path string) error {
	f, err := archive.Read(path)
	if err != nil {
		return err
	}
	return s.restore(f)
}

func (s *Stepper) restore(f *archive.File) error {
	var saved stepperSettings
	if err := f.Decode(stepperKind, stepperVersion, &saved); err != nil {
		return err
	}
	own, arrays := s.settings(), s.arrays()
	if saved.Solver != own.Solver || !slices.Equal(saved.Parts, own.Parts) || len(f.Arrays) != len(arrays)+1 || saved.Steps < 0 {
		return f.Errorf("has the state of %s on the parts %v, not of this %s on %v; give the same solver, averaging and shapes",
			saved.Solver, saved.Parts, own.Solver, own.Parts)
	}
	result, err := f.Get("result", len(s.shown))
	for name, data := range arrays {
		_, missing := f.Get(name, len(data))
		err = cmp.Or(err, missing)
	}
	if err != nil {
		return err
	}
	for name, data := range arrays {
		copy(data, f.Arrays[name].Data)
	}
	it := s.it
	it.steps, it.undoable, it.answer = saved.Steps, saved.Undoable, answer{}
	it.here.valid, it.before.valid = true, true
	if saved.Reported {
		it.answer = answer{it.positionOf(geometry.Point{Value: result, Own: slices.Clone(it.here.Own)}), true, true}
	}
	return nil
}
