package model

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/model/archive"
	"github.com/spdopt/spdopt/tasks/geometry"
)

// A stepper's file has its points, its progress, and the arrays "state.0", "state.1", … in the order in which the
// solver has named them to [Iterate.keep]. That order is part of the format. Its length never changes during a run,
// which PyTorch's distributed checkpoints need.
//
// Format 1 has the progress among the settings, and a learned optimizer's state as it was before it had a guard.
const stepperKind, stepperVersion = "stepper", 2

type stepperSettings struct {
	Solver string   `json:"solver"`
	Parts  [][4]int `json:"parts"` // the count, rows and columns of each, and the size of its steps
}

// stepperProgress is saved as three numbers.
type stepperProgress struct {
	Steps    int  `json:"steps"`
	Undoable bool `json:"undoable"`
	Reported bool `json:"reported"`
}

func (p stepperProgress) numbers() []float64 {
	truth := map[bool]float64{true: 1}
	return []float64{float64(p.Steps), truth[p.Undoable], truth[p.Reported]}
}

// keep names the arrays that make up a solver's state, which is then all that a [Stepper] has to save.
func (it *Iterate) keep(arrays ...*[]float64) { it.state = append(it.state, arrays...) }

func (s *Stepper) settings() stepperSettings {
	settings := stepperSettings{Solver: s.optimizer.Name()}
	for _, p := range s.it.parts {
		settings.Parts = append(settings.Parts, [4]int{p.N, p.Rows, p.Cols, p.Tangent})
	}
	return settings
}

func (s *Stepper) points() map[string][]float64 {
	here, before := s.it.Here(), s.it.Before()
	return map[string][]float64{
		"shown": s.shown, "here": here.Value, "here.own": here.Own, "before": before.Value, "before.own": before.Own,
	}
}

func stateName(i int) string { return fmt.Sprint("state.", i) }

func (s *Stepper) file() (*archive.File, error) {
	it := s.it
	if it.state == nil {
		return nil, fault.Inputf("the state of %s cannot be saved, as it is not one of this package's solvers",
			s.optimizer.Name())
	}
	f, err := archive.New(stepperKind, stepperVersion, s.settings())
	if err != nil {
		return nil, err
	}

	for name, data := range s.points() {
		f.Put(name, data)
	}
	for i, data := range it.state {
		f.Put(stateName(i), *data)
	}
	f.Put("result", it.answered().Value)
	f.Put("progress", stepperProgress{it.steps, it.undoable, it.answer.reported}.numbers())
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

// UnmarshalBinary takes on a saved state, after which the run goes on to the same bits. The stepper must have been made
// with the same solver and geometry. Its start does not matter, and a rate may differ. After an error it is as it was.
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

// restore fills a new stepper, and takes that one's place only if all is well.
func (s *Stepper) restore(f *archive.File) error {
	p, err := s.check(f)
	if err != nil {
		return err
	}

	next := *s
	if err := next.beginAt(s.it.space, s.it.Here().Clone()); err != nil {
		return err
	}
	if err := cmp.Or(next.restorePoints(f, p), next.restoreState(f)); err != nil {
		return err
	}

	*s = next
	return nil
}

// check refuses the file of another solver or space, and returns its progress.
func (s *Stepper) check(f *archive.File) (stepperProgress, error) {
	var saved struct {
		stepperSettings
		stepperProgress
	}
	if err := f.Decode(stepperKind, stepperVersion, &saved); err != nil {
		return stepperProgress{}, err
	}

	if own := s.settings(); saved.Solver != own.Solver || !slices.Equal(saved.Parts, own.Parts) {
		return stepperProgress{}, f.Errorf("has the state of %s on the parts %v, not of this %s on %v; %s",
			saved.Solver, saved.Parts, own.Solver, own.Parts, sameSolver)
	}

	if f.Version > 1 {
		numbers, err := f.Get("progress", 3)
		if err != nil {
			return stepperProgress{}, err
		}
		saved.stepperProgress = stepperProgress{int(numbers[0]), numbers[1] != 0, numbers[2] != 0}
	}
	if saved.Steps < 0 {
		return stepperProgress{}, f.Errorf("has taken %d steps", saved.Steps)
	}
	return saved.stepperProgress, nil
}

const sameSolver = "give the same solver, averaging and shapes"

func (s *Stepper) restorePoints(f *archive.File, p stepperProgress) error {
	for name, own := range s.points() {
		data, err := f.Get(name, len(own))
		if err != nil {
			return err
		}
		copy(own, data)
	}

	it := s.it
	it.steps, it.undoable = p.Steps, p.Undoable
	result, err := f.Get("result", len(s.shown))
	if err == nil && p.Reported {
		it.answer = answer{it.positionOf(geometry.Point{Value: result, Own: slices.Clone(it.here.Own)}), true, true}
	}
	return err
}

func (s *Stepper) restoreState(f *archive.File) (err error) {
	var saved [][]float64
	for i := 0; f.Arrays[stateName(i)].Shape != nil; i++ {
		saved = append(saved, f.Arrays[stateName(i)].Data)
	}

	own := s.it.state
	if run := s.it.learned; run != nil && f.Version == 1 {
		if saved, err = run.Migrate(s.it.Here(), saved, !run.optimizer.architecture.FrameOnly); err != nil {
			return f.Errorf("cannot be used: %v; %s", err, sameSolver)
		}
		copy(run.Result, s.it.answered().Value)
		own = own[1+len(run.Stacks):]
	}

	if !slices.EqualFunc(own, saved, func(own *[]float64, saved []float64) bool { return len(*own) == len(saved) }) {
		return f.Errorf("has the state of %s with other settings; %s", s.optimizer.Name(), sameSolver)
	}
	for i, data := range saved {
		copy(*own[i], data)
	}
	return nil
}
