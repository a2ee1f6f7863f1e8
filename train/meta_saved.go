package train

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"reflect"

	"github.com/spdopt/spdopt/graph"
	"github.com/spdopt/spdopt/model"
	"github.com/spdopt/spdopt/model/archive"
)

// A Checkpoint is what a file of [MetaOptions.Checkpoint] says about its run.
type Checkpoint struct {
	Architecture model.Architecture // without Rate and Scale

	// Options has the settings that a resumed run must share, but for Retraction, and also Iters and Note. Files of
	// format 1 lack those two.
	Options MetaOptions

	// Optimizer has the latest weights, and may be given to [Meta] as the start. It is nil but for
	// [model.General] and [model.Specialist].
	Optimizer *model.Learned
}

// ReadCheckpoint opens the checkpoint of a run of [Meta].
func ReadCheckpoint(path string) (Checkpoint, error) {
	f, err := archive.Read(path)
	if err != nil {
		return Checkpoint{}, err
	}
	return describeCheckpoint(f)
}

func describeCheckpoint(f *archive.File) (c Checkpoint, err error) {
	saved, err := decodeCheckpoint(f)
	if err != nil {
		return c, err
	}
	a, o := &c.Architecture, &c.Options
	a.Name, o.Iters, o.Note = saved.Settings["architecture"], saved.Iters, saved.Note
	for name, field := range sharedSettings(a, o) {
		if _, err := fmt.Sscan(saved.Settings[name], field); err != nil {
			return c, f.Errorf("has no readable setting %q", name)
		}
	}
	if !a.Traits().Adaptive {
		return c, nil
	}
	if c.Optimizer, err = model.NewLearned(*a, 0); err != nil {
		return c, f.Errorf("cannot be used: %v", err)
	}
	weights, err := f.Get("weights", len(c.Optimizer.Weights()))
	if err == nil {
		c.Optimizer, err = c.Optimizer.WithWeights(weights)
	}
	return c, err
}

// sharedSettings points to the fields that a run shares with its checkpoint, by their names there.
func sharedSettings(a *model.Architecture, o *MetaOptions) map[string]any {
	return map[string]any{
		"matrix size": &a.Dim, "conventional LSTM": &a.Conventional, "no skip": &a.NoSkip,
		"bound": &a.Bound, "memory": &a.Memory, "frame only": &a.FrameOnly,
		"unroll": &o.Unroll, "horizon": &o.Horizon, "longest horizon": &o.Longest, "problems": &o.Problems,
		"learning rate": &o.Rate, "seed": &o.Seed, "no pool": &o.NoPool, "full loss": &o.FullLoss,
		"second order": &o.SecondOrder, "gains only": &o.GainsOnly, "gap": &o.Gap, "from start": &o.FromStart,
		"single precision": &o.Float32, "nearer": &o.Nearer,
	}
}

// decodeCheckpoint reads a file's settings, and adds those that older files had no choice in.
func decodeCheckpoint(f *archive.File) (saved checkpoint, err error) {
	saved.Settings = map[string]string{"single precision": "false", "nearer": "false"}
	if err = f.Decode(checkpointKind, checkpointVersion, &saved); err == nil && f.Version == 1 && saved.Settings != nil {
		maps.Copy(saved.Settings, map[string]string{
			"gap": "false", "from start": "false", "frame only": fmt.Sprint(saved.Settings["architecture"] == model.General),
		})
	}
	return saved, err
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
	c, err := describeCheckpoint(f)
	if c.Architecture.FrameOnly && start.Architecture() == (model.Architecture{Name: model.General}) {
		start = c.Optimizer
	}
	return f, start, err
}

func retractionName(r graph.Retraction) string {
	for name, known := range map[string]graph.Retraction{"frame": graph.Frame, "spectral": graph.Spectral, "eigen": graph.Eigen} {
		if reflect.ValueOf(r).Pointer() == reflect.ValueOf(known).Pointer() || r == nil && name == "frame" {
			return name
		}
	}
	return "the caller's own"
}
