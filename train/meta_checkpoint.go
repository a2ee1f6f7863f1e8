package train

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"
	"time"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/model/archive"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/tasks"
)

const (
	checkpointKind    = "checkpoint"
	checkpointVersion = 2
	dataSetting       = "task and data"
	startSetting      = "untrained optimizer"
	checkpointPeriod  = 4 * time.Second
	checkpointShare   = 25 // a run spends at most one part in this many on checkpoints by the clock
)

// checkpoint is the settings of a checkpoint file.
type checkpoint struct {
	metaProgress
	Settings map[string]string `json:"settings"`
	Iters    int               `json:"iters"` // asked for
	Note     string            `json:"note,omitempty"`
}

// listSettings lists what a run must share with the checkpoint that it resumes.
func (m *metaRun) listSettings() map[string]string {
	o, a := &m.options, m.start.Architecture()
	data := sha256.New()
	for _, f := range m.families {
		fmt.Fprintln(data, f.Name, f.Dim, f.Members, f.Batch, f.Floor, fingerprint(f))
	}
	settings := map[string]string{
		"architecture": a.Name, "retraction": retractionName(o.Retraction),
		dataSetting: fmt.Sprintf("%.8x", data.Sum(nil)), startSetting: m.startDigest(),
	}
	for name, field := range sharedSettings(&a, o) {
		settings[name] = fmt.Sprint(reflect.ValueOf(field).Elem())
	}
	return settings
}

// fingerprint identifies a family's data. One that has no fingerprint is known by its losses at a point
// with no symmetry, so that problems that are rotations of each other differ too.
func fingerprint(f tasks.Family) string {
	if f.Fingerprint != "" {
		return f.Fingerprint
	}
	point, full, loss, id := origin(f, 1), lossesOf(f, nil), make([]float64, 1), []byte{}
	for i := range point.Matrices.Data {
		point.Matrices.Data[i] += 0.1 / float64(1+i/f.Dim%f.Dim+i%f.Dim) // a Hilbert matrix, which is positive definite
	}
	for member := range f.Members {
		full(loss, tasks.Point{}, point, []int{member})
		id = fmt.Appendf(id, "%.6g ", loss[0])
	}
	return string(id)
}

// startDigest identifies the optimizer before training. It reads the weights in single precision, as
// their last bits depend on the processor.
func (m *metaRun) startDigest() string {
	a := m.start.Architecture()
	digest := fmt.Appendf(nil, "%.6g %.6g", a.Rate, a.Scale)
	for _, w := range m.start.Weights() {
		digest = binary.LittleEndian.AppendUint16(digest, uint16(math.Float32bits(float32(w))>>16))
	}
	return fmt.Sprintf("%.8x", sha256.Sum256(digest))
}

// arrays names the memory that a checkpoint holds.
func (m *metaRun) arrays() map[string][]float64 {
	arrays := map[string][]float64{"weights": m.weights, "adam.mean": m.adam.mean, "adam.square": m.adam.square, "pool": m.pool}
	if m.best != nil {
		arrays["best"] = m.best
	}
	return arrays
}

func (m *metaRun) saveDue() bool {
	if every := m.options.CheckpointEvery; every > 0 {
		return m.Step%every == 0
	}
	return m.options.Checkpoint != "" && time.Now().After(m.nextSave)
}

func (m *metaRun) save() error {
	if m.options.Checkpoint == "" || m.savedStep == m.Step {
		return nil
	}
	began := time.Now()
	defer func() { m.nextSave = time.Now().Add(max(checkpointPeriod, checkpointShare*time.Since(began))) }()
	m.savedStep = m.Step
	m.share(m.pool, len(m.shards), func(i int) int { return len(m.shards[i].pool) })
	if m.options.Cluster.Rank() != 0 {
		return nil
	}
	f, err := archive.New(checkpointKind, checkpointVersion, checkpoint{m.metaProgress, m.settings, m.options.Iters, m.options.Note})
	if err != nil {
		return err
	}
	for name, data := range m.arrays() {
		f.Put(name, data)
	}
	return f.Write(m.options.Checkpoint)
}

// resume loads the checkpoint, unless it is nil, and checks that all ranks then stand at the same place.
func (m *metaRun) resume(f *archive.File) error {
	if m.options.Checkpoint != "" || m.options.Cluster.Size() > 1 {
		m.settings = m.listSettings()
	}
	if f != nil {
		if err := m.restore(f); err != nil {
			return err
		}
	}
	return m.compareRanks()
}

func (m *metaRun) restore(f *archive.File) error {
	saved, err := decodeCheckpoint(f)
	if err != nil {
		return err
	}
	if f.Version == 1 { // which did not record it
		saved.Settings["retraction"] = m.settings["retraction"]
	}
	if weights, _ := f.Get("weights", len(m.weights)); !m.options.GainsOnly && slices.Equal(weights, m.weights) {
		m.settings[startSetting] = saved.Settings[startSetting] // the start is the checkpoint's own optimizer
	}
	for _, name := range slices.Sorted(maps.Keys(m.settings)) {
		switch was, is := saved.Settings[name], m.settings[name]; {
		case was != is && name == dataSetting:
			return f.Errorf("is from a run with another task, other data or another batch size; repeat its settings, or train in another place")
		case was != is:
			return f.Errorf("is from a run with other settings (%s: %s there, %s here); repeat its settings, or train in another place", name, was, is)
		}
	}
	if saved.Step < 0 || saved.Step > m.options.Iters {
		return f.Errorf("has done %d meta-steps, and %d are asked for; ask for more, or train in another place", saved.Step, m.options.Iters)
	}
	if len(saved.Validations) > 0 {
		m.best = make([]float64, len(m.weights))
	}
	for name, memory := range m.arrays() {
		data, err := f.Get(name, len(memory))
		if err != nil {
			return err
		}
		copy(memory, data)
	}
	m.metaProgress, m.savedStep = saved.metaProgress, saved.Step
	return nil
}

// compareRanks refuses a cluster whose processes would not compute the same thing.
func (m *metaRun) compareRanks() error {
	o := &m.options
	if o.Cluster.Size() == 1 {
		return nil
	}
	facts := maps.Clone(m.settings)
	facts["kernel path (set SPDOPT_KERNEL to one that all run)"] = batch.Kernel()
	facts["meta-steps"] = fmt.Sprint(o.Iters)
	facts["validation"] = fmt.Sprint(o.NoValidation, len(o.Validation))
	facts["checkpoint (every rank must see its folder)"] = fmt.Sprint(o.Checkpoint != "", m.Step)
	names := slices.Sorted(maps.Keys(facts))
	digests := make([]float64, o.Cluster.Size()*len(names))
	for i, name := range names {
		sum := sha256.Sum256([]byte(facts[name]))
		digests[o.Cluster.Rank()*len(names)+i] = float64(binary.LittleEndian.Uint64(sum[:]) >> 11)
	}
	m.share(digests, o.Cluster.Size(), func(int) int { return len(names) })
	for i, digest := range digests {
		if digest != digests[i%len(names)] {
			return fault.Inputf("rank %d and rank 0 differ in their %s", i/len(names), names[i%len(names)])
		}
	}
	return nil
}
