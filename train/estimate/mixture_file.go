package estimate

import (
	"cmp"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/num"
	"github.com/spdopt/spdopt/model/archive"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/train/estimate/internal/gmm"
	"github.com/spdopt/spdopt/train/estimate/internal/saved"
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
	s := savedMixture{
		mixtureSettings: m.settings,
		LogLikelihood:   m.LogLikelihood, Steps: m.Steps, Converged: m.Converged,
	}
	for _, note := range m.notes {
		s.Notes = append(s.Notes, note.Error())
	}
	f, err := archive.New(mixtureKind, mixtureVersion, s)
	if err != nil {
		return err
	}

	means, roots := m.model.Gaussians()
	f.Put("weights", m.model.Weights)
	f.Put("means", means.RawMatrix().Data, roots.N, roots.Rows)
	saved.PutStack(f, "covariances", m.Covariances())
	saved.PutStack(f, "cholesky", roots)
	return f.Write(path)
}

func loadMixture(f *archive.File) (Model, error) {
	var s savedMixture
	if err := f.Decode(mixtureKind, mixtureVersion, &s); err != nil {
		return nil, err
	}
	if !s.sound() {
		return nil, f.Errorf("has a faulty list of columns")
	}
	model, err := loadComponents(f, len(s.Kept))
	if err != nil {
		return nil, err
	}

	m := &Mixture{
		LogLikelihood: s.LogLikelihood, Steps: s.Steps, Converged: s.Converged,
		settings: s.mixtureSettings, model: model,
	}
	for _, text := range s.Notes {
		m.notes = append(m.notes, fault.Note{Kind: fault.Warning, Text: text})
	}
	return m, nil
}

// sound reports whether the lists of columns agree with each other.
func (s mixtureSettings) sound() bool {
	d := len(s.Kept)
	for _, coefficients := range s.Dependent {
		if len(coefficients) != d+1 {
			return false
		}
	}
	rising := slices.Equal(s.Kept, slices.Compact(slices.Sorted(slices.Values(s.Kept))))
	inRange := d > 0 && s.Kept[0] >= 0 && s.Kept[d-1] < s.Width
	return rising && inRange && (s.Columns == nil || len(s.Columns) == s.Width)
}

func loadComponents(f *archive.File, d int) (gmm.Model, error) {
	weights, err := f.Get("weights", -1)
	if err != nil {
		return gmm.Model{}, err
	}
	if !(math.Abs(floats.Sum(weights)-1) < 1e-9 && floats.Min(weights) > 0) {
		return gmm.Model{}, f.Errorf("has weights that are not positive with the sum 1")
	}

	k := len(weights)
	means, errMeans := f.Get("means", k, d)
	roots, errRoots := f.Get("cholesky", k, d, d)
	if err := cmp.Or(errMeans, errRoots); err != nil {
		return gmm.Model{}, err
	}
	if num.FirstNotFinite(means) >= 0 || !areCholeskyFactors(roots, d) {
		return gmm.Model{}, f.Errorf("has a mean that is not finite, " +
			"or a factor that is not lower triangular and invertible")
	}
	return gmm.NewModel(weights, mat.NewDense(k, d, means), batch.Of(roots, k, d, d)), nil
}

func areCholeskyFactors(entries []float64, d int) bool {
	for at, v := range entries {
		i, j := at/d%d, at%d
		if !num.Finite(v) || i == j && v == 0 || i < j && v != 0 {
			return false
		}
	}
	return true
}
