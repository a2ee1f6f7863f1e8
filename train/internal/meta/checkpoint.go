package meta

import (
	"errors"
	"io/fs"
	"time"

	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/model/archive"
	"github.com/spdopt/spdopt/tasks"
)

const (
	checkpointKind    = "checkpoint"
	checkpointVersion = 3
	checkpointPeriod  = 4 * time.Second
	checkpointShare   = 25 // a run spends at most one part in this many on checkpoints by the clock
)

// header is the settings of a checkpoint file.
type header struct {
	progress
	Settings map[string]string `json:"settings"`
	Iters    int               `json:"iters"`    // asked for
	Families int               `json:"families"` // how many; since format 3
	Note     string            `json:"note,omitempty"`
}

// arrays names the memory that a checkpoint holds.
func (m *run) arrays() map[string][]float64 {
	arrays := map[string][]float64{"weights": m.weights, "adam.mean": m.mean, "adam.square": m.square, "pool": m.pool}
	if m.best != nil {
		arrays["best"] = m.best
	}
	return arrays
}

func (m *run) saveDue() bool {
	if every := m.options.CheckpointEvery; every > 0 {
		return m.Step%every == 0
	}
	return m.options.Checkpoint != "" && time.Now().After(m.nextSave)
}

// save writes nothing before it has all the state, so a device that fails leaves the last checkpoint whole.
func (m *run) save() error {
	o := &m.options
	if o.Checkpoint == "" || m.savedStep == m.Step {
		return nil
	}

	began := time.Now()
	defer func() { m.nextSave = time.Now().Add(max(checkpointPeriod, checkpointShare*time.Since(began))) }()
	m.savedStep = m.Step

	if err := m.engine.download(true); err != nil {
		return err
	}
	m.share(m.pool, len(m.shards), func(i int) int { return len(m.shards[i].pool) })
	if o.Cluster.Rank() != 0 {
		return nil
	}

	head := header{m.progress, m.settings, o.Iters, len(m.families), o.Note}
	f, err := archive.New(checkpointKind, checkpointVersion, head)
	if err != nil {
		return err
	}
	for name, data := range m.arrays() {
		f.Put(name, data)
	}
	return f.Write(o.Checkpoint)
}

// resume returns the run of the checkpoint, or a new one, and checks that all ranks then stand at the same place.
func resume(start *model.Learned, families []tasks.Family, o Options) (*run, error) {
	saved, start, err := openCheckpoint(o.Checkpoint, start)
	if err != nil {
		return nil, err
	}

	m := newRun(start, families, o)
	if o.Checkpoint != "" || o.Cluster.Size() > 1 {
		m.settings = m.listSettings()
	}
	if saved != nil {
		if err := m.restore(saved); err != nil {
			return nil, err
		}
	}
	return m, m.compareRanks()
}

// openCheckpoint returns the file at path, or nil if there is none, and the optimizer to start from. A run of the
// frame-only general optimizer goes on as that, whichever general one is built in by now.
func openCheckpoint(path string, start *model.Learned) (*archive.File, *model.Learned, error) {
	if path == "" {
		return nil, start, nil
	}

	f, err := archive.Read(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, start, nil
	} else if err != nil {
		return nil, nil, err
	}

	c, err := Describe(f)
	if c.Architecture.FrameOnly && start.Architecture() == (model.Architecture{Name: model.General}) {
		start = c.Optimizer
	}
	return f, start, err
}

func (m *run) restore(f *archive.File) error {
	saved, err := readHeader(f)
	if err != nil {
		return err
	}
	if err := m.compareSettings(f, saved.Settings); err != nil {
		return err
	}
	if saved.Step < 0 || saved.Step > m.options.Iters {
		return f.Errorf("has done %d meta-steps, and %d are asked for; ask for more, or train in another place",
			saved.Step, m.options.Iters)
	}

	if len(saved.Validations) > 0 {
		m.best = make([]float64, len(m.weights))
	}
	if f.Version < 3 {
		m.widenPool(f)
	}
	for name, array := range m.arrays() {
		data, err := f.Get(name, len(array))
		if err != nil {
			return err
		}
		copy(array, data)
	}

	m.progress, m.savedStep = saved.progress, saved.Step
	return m.checkMembers(f)
}

// checkMembers refuses a damaged pool, since a GPU does not check the numbers by which it finds a member's data.
func (m *run) checkMembers(f *archive.File) error {
	depth := m.options.depth()
	for _, s := range m.shards {
		for i := range s.size * depth {
			member := s.entry(i/depth, i%depth, depth)[entryMember]
			if !(member >= 0 && member < float64(m.families[s.family].Members)) {
				return f.Errorf("has a run of member %g, and there is no such", member)
			}
		}
	}
	return nil
}
