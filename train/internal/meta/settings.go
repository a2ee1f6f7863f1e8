package meta

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"maps"
	"math"
	"reflect"
	"slices"

	"github.com/spdopt/spdopt/graph"
	"github.com/spdopt/spdopt/internal/rules"
	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/model/archive"
	"github.com/spdopt/spdopt/tasks"
)

// The names of some settings in a checkpoint.
const (
	dataSetting       = "task and data"
	startSetting      = "untrained optimizer"
	retractionSetting = "retraction"

	// precisionSetting may change when a run resumes, as a GPU has only one.
	precisionSetting = "single precision"
)

// fields points to the settings that a checkpoint records as they are, by their names there.
func fields(a *model.Architecture, o *Options) map[string]any {
	return map[string]any{
		"matrix size": &a.Dim, "conventional LSTM": &a.Conventional, "no skip": &a.NoSkip,
		"bound": &a.Bound, "memory": &a.Memory, "frame only": &a.FrameOnly,

		"unroll": &o.Unroll, "horizon": &o.Horizon, "longest horizon": &o.Longest, "problems": &o.Problems,
		"learning rate": &o.Rate, "seed": &o.Seed, "no pool": &o.NoPool, "full loss": &o.FullLoss,
		"second order": &o.SecondOrder, "gains only": &o.GainsOnly, "gap": &o.Gap, "from start": &o.FromStart,
		"nearer": &o.Nearer, precisionSetting: &o.Float32,
	}
}

// listSettings lists what a checkpoint records of its run.
func (m *run) listSettings() map[string]string {
	a, data := m.start.Architecture(), sha256.New()
	for _, f := range m.families {
		fmt.Fprintln(data, f.Name, f.Dim, f.Members, f.Batch, f.Floor, fingerprint(f))
	}

	settings := map[string]string{
		"architecture":    a.Name,
		retractionSetting: string(m.options.Retraction),
		dataSetting:       fmt.Sprintf("%.8x", data.Sum(nil)),
		startSetting:      m.startDigest(),
	}
	for name, field := range fields(&a, &m.options) {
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

	point := f.Origin(1)
	for i := range point.Matrices.Data {
		point.Matrices.Data[i] += 0.1 / float64(1+i/f.Dim%f.Dim+i%f.Dim) // a Hilbert matrix, which is positive definite
	}

	var id []byte
	loss := make([]float64, 1)
	for member := range f.Members {
		f.Full().Losses(loss, tasks.Point{}, point, []int{member})
		id = fmt.Appendf(id, "%.6g ", loss[0])
	}
	return string(id)
}

// startDigest identifies the optimizer before training. It reads only the first bits of the weights, as the last depend
// on the processor.
func (m *run) startDigest() string {
	a := m.start.Architecture()
	digest := fmt.Appendf(nil, "%.6g %.6g", a.Rate, a.Scale)
	for _, w := range m.start.Weights() {
		digest = binary.LittleEndian.AppendUint16(digest, uint16(math.Float32bits(float32(w))>>16))
	}
	return fmt.Sprintf("%.8x", sha256.Sum256(digest))
}

// compareSettings refuses a checkpoint of another run.
func (m *run) compareSettings(f *archive.File, saved map[string]string) error {
	const advice = "repeat its settings, or train in another place"
	if f.Version == 1 || saved[retractionSetting] == "the caller's own" { // neither says which it was
		saved[retractionSetting] = m.settings[retractionSetting]
	}
	if weights, _ := f.Get("weights", len(m.weights)); !m.options.GainsOnly && slices.Equal(weights, m.weights) {
		m.settings[startSetting] = saved[startSetting] // the start is the checkpoint's own optimizer
	}

	for _, name := range slices.Sorted(maps.Keys(m.settings)) {
		switch was, is := saved[name], m.settings[name]; {
		case was == is || name == precisionSetting:
		case name == dataSetting:
			return f.Errorf("is from a run with another task, other data or another batch size; %s", advice)
		default:
			return f.Errorf("is from a run with other settings (%s: %s there, %s here); %s", name, was, is, advice)
		}
	}
	return nil
}

// readHeader adds the settings that older files had no choice in.
func readHeader(f *archive.File) (saved header, err error) {
	saved.Settings = map[string]string{precisionSetting: "false", "nearer": "false"}
	if err := f.Decode(checkpointKind, checkpointVersion, &saved); err != nil {
		return saved, err
	}
	if saved.Settings == nil {
		return saved, f.Errorf("has no settings")
	}

	if f.Version == 1 {
		saved.Settings["gap"], saved.Settings["from start"] = "false", "false"
		saved.Settings["frame only"] = fmt.Sprint(saved.Settings["architecture"] == model.General)
	}
	return saved, nil
}

// A Description has the fields of train.Checkpoint, which explains them.
type Description struct {
	Architecture model.Architecture
	Options      Options
	Optimizer    *model.Learned
	Families     int
}

// Describe returns what a checkpoint says about its run.
func Describe(f *archive.File) (c Description, err error) {
	saved, err := readHeader(f)
	if err != nil {
		return c, err
	}

	a, o := &c.Architecture, &c.Options
	c.Families = saved.Families
	a.Name = saved.Settings["architecture"]
	o.Iters, o.Note = saved.Iters, saved.Note
	o.Retraction = graph.Retraction(saved.Settings[retractionSetting])
	for name, field := range fields(a, o) {
		if _, err := fmt.Sscan(saved.Settings[name], field); err != nil {
			return c, f.Errorf("has no readable setting %q", name)
		}
	}
	if !rules.Of(a.Name).Adaptive {
		return c, nil
	}

	untrained, err := model.NewLearned(*a, 0)
	if err != nil {
		return c, f.Errorf("cannot be used: %v", err)
	}
	weights, err := f.Get("weights", len(untrained.Weights()))
	if err == nil {
		c.Optimizer, err = untrained.WithWeights(weights)
	}
	return c, err
}
