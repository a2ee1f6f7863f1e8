package device

import (
	"errors"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/memory"
	"github.com/spdopt/spdopt/internal/tape"
)

// A Session holds memory and programs on a device, and gives them all back at once.
type Session struct {
	tape.Device
	closers []func() error
}

// NewSession returns one that holds nothing yet.
func NewSession(d tape.Device) *Session { return &Session{Device: d} }

// Close gives back all that the session holds.
func (s *Session) Close() (err error) {
	for _, giveBack := range s.closers {
		err = errors.Join(err, giveBack())
	}
	s.closers = nil
	return err
}

// Afford refuses work that needs more float64s than the device has room for.
func (s *Session) Afford(n float64) error {
	room, err := s.Room()
	if err != nil || 8*n <= room {
		return err
	}
	return fault.Inputf("this needs about %v of the GPU's memory, and the %s has %v free; %w, or %w",
		memory.Bytes(8*n), s.Name(), memory.Bytes(room), memory.ErrTooMuch, OnCPU)
}

// Allocate returns room for n float64s with arbitrary values.
func (s *Session) Allocate(n int) (tape.Address, error) {
	at, err := s.Device.Allocate(max(n, 1))
	if err == nil {
		s.closers = append(s.closers, func() error { return s.Free(at) })
	}
	return at, err
}

// A Job is a plan that is ready to run on a number of problems.
type Job struct {
	loaded   tape.Loaded
	problems int
	scratch  tape.Address
}

// Load copies a plan to the device, and gives it scratch memory.
func (s *Session) Load(p *tape.Plan, problems int) (Job, error) {
	loaded, err := s.Device.Load(p)
	if err != nil {
		return Job{}, err
	}
	s.closers = append(s.closers, loaded.Close)

	scratch, err := s.Allocate(min(problems, loaded.Teams()) * p.Scratch)
	return Job{loaded, problems, scratch}, err
}

// Needs bounds the float64s that [Session.Load] takes.
func (s *Session) Needs(p *tape.Plan, problems int) float64 {
	teams := s.Processors() * tape.MaxWarps / (p.Team.Blocks * p.Team.Warps)
	return float64(min(problems, max(teams, 1)))*float64(p.Scratch) + float64(len(p.Words))/2
}

// Run queues the job. It fills in the problems and the scratch of the launch.
func (j Job) Run(at tape.Launch) error {
	at.Problems, at.Scratch = j.problems, j.scratch
	return j.loaded.Run(at)
}
