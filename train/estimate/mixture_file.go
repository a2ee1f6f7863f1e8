package estimate

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/model/archive"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/train/estimate/internal/gmm"
)

const (
	mixtureKind    = "mixture"
	mixtureVersion = 2
)

type mixtureSettings struct {
	Width   int      `json:"width"` // the number of columns, kept or not
	Kept    []int    `json:"kept"`
	Columns []string `json:"columns,omitempty"`

	// Constant has the value of each column that did not vary. Format 1 lacks it.
	Constant map[int]float64 `json:"constant,omitempty"`
	// Dependent has, for each column that is a combination of the kept ones, their coefficients and then a constant.
	// Older files lack it.
	Dependent map[int][]float64 `json:"dependent,omitempty"`
}

type savedMixture struct {
	mixtureSettings
	LogLikelihood float64  `json:"log_likelihood"`
	Steps         int      `json:"steps"`
	Converged     bool     `json:"converged"`
	Notes         []string `json:"notes,omitempty"`
}

// Save writes the mixture to a file that [Load] reads. Its arrays are weights, means, covariances and
// cholesky, the covariances' lower triangular factors, which are what Load uses.
func (m *Mixture) Save(path string) error {
	var notes []string
	for _, note := range m.notes {
		notes = append(notes, note.Error())
	}
	f, err := archive.New(mixtureKind, mixtureVersion, savedMixture{m.settings, m.LogLikelihood, m.Steps, m.Converged, notes})
	if err != nil {
		return err
	}
	means, roots := m.model.Gaussians()
	k, d := means.Dims()
	f.Put("weights", m.model.Weights)
	f.Put("means", means.RawMatrix().Data, k, d)
	f.Put("covariances", m.Covariances().Data, k, d, d)
	f.Put("cholesky", roots.Data, k, d, d)
	return f.Write(path)
}

func loadMixture(f *archive.File) (Model, error) {
	var s savedMixture
	if err := f.Decode(mixtureKind, mixtureVersion, &s); err != nil {
		return nil, err
	}
	d := len(s.Kept)
	if d == 0 || s.Kept[0] < 0 || s.Kept[d-1] >= s.Width || !slices.Equal(s.Kept, slices.Compact(slices.Sorted(slices.Values(s.Kept)))) ||
		s.Columns != nil && len(s.Columns) != s.Width {
		return nil, f.Errorf("has a faulty list of columns")
	}
	for _, coefficients := range s.Dependent {
		if len(coefficients) != d+1 {
			return nil, f.Errorf("has a faulty list of columns")
		}
	}
	weights, err := f.Get("weights", -1)
	if err != nil {
		return nil, err
	}
	k := len(weights)
	if !(math.Abs(floats.Sum(weights)-1) < 1e-9 && floats.Min(weights) > 0) {
		return nil, f.Errorf("has weights that are not positive with the sum 1")
	}
	means, err := f.Get("means", k, d)
	if err != nil {
		return nil, err
	}
	roots, err := f.Get("cholesky", k, d, d)
	if err != nil {
		return nil, err
	}
	faulty := slices.ContainsFunc(means, notFinite)
	for at, v := range roots {
		i, j := at/d%d, at%d
		faulty = faulty || notFinite(v) || i == j && v == 0 || i < j && v != 0
	}
	if faulty {
		return nil, f.Errorf("has a mean that is not finite, or a factor that is not lower triangular and invertible")
	}
	var notes []fault.Note
	for _, text := range s.Notes {
		notes = append(notes, fault.Note{Kind: fault.Warning, Text: text})
	}
	return &Mixture{
		LogLikelihood: s.LogLikelihood, Steps: s.Steps, Converged: s.Converged, notes: notes,
		settings: s.mixtureSettings, model: gmm.NewModel(weights, mat.NewDense(k, d, means), batch.Of(roots, k, d, d)),
	}, nil
}
