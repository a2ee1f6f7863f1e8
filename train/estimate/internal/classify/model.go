package classify

import (
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/memory"
	"github.com/spdopt/spdopt/model/archive"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/spd"
	"github.com/spdopt/spdopt/tasks/dataset"
	"github.com/spdopt/spdopt/train/estimate/internal/dense"
	"github.com/spdopt/spdopt/train/estimate/internal/pick"
	"github.com/spdopt/spdopt/train/estimate/internal/prepare"
)

// A Model is a fitted classifier.
type Model struct {
	Method Method
	Settings
	Notes []fault.Note // of the fit
	rule  rule
}

// Settings are what a model's file has beside its arrays.
type Settings struct {
	Metric  spd.Metric `json:"metric"`
	Classes []string   `json:"classes"`
	Shares  []float64  `json:"shares,omitempty"` // of the classes in training, if the model recentres
	prepare.Steps
}

// Size is that of the prepared forms.
func (m Model) Size() int { return m.rule.Size() }

// A Labelling is what a model makes of some samples.
type Labelling struct {
	Labels        dataset.Labels
	Probabilities *mat.Dense
	LogOdds       []float64 // of the second of two classes, which still differ where the probabilities round alike
	Notes         []fault.Note
}

// newLabelling has room for n samples.
func newLabelling(classes []string, n int, probabilities bool) Labelling {
	l := Labelling{Labels: dataset.Labels{Names: classes, Class: make([]int, n)}}
	if probabilities {
		l.Probabilities = mat.NewDense(n, len(classes), nil)
	}
	if len(classes) == 2 {
		l.LogOdds = make([]float64, n)
	}
	return l
}

// set labels sample i.
func (l Labelling) set(i int, scores []float64) {
	l.Labels.Class[i] = floats.MaxIdx(scores)
	if l.Probabilities != nil {
		softmax(l.Probabilities.RawRowView(i), scores)
	}
	if l.LogOdds != nil {
		l.LogOdds[i] = scores[1] - scores[0]
	}
}

func softmax(dst, scores []float64) {
	copy(dst, scores)
	floats.AddConst(-floats.Max(dst), dst)
	batch.Exp(dst, dst)
	floats.Scale(1/floats.Sum(dst), dst)
}

// insert copies a part, whose classes may be fewer, to the listed samples.
func (l Labelling) insert(index []int, part Labelling) {
	own := dataset.Labels{Names: part.Labels.Names, Class: pick.UpTo(len(part.Labels.Names))}
	places, _ := own.In(l.Labels.Names)

	for i, at := range index {
		l.Labels.Class[at] = places.Class[part.Labels.Class[i]]
		if l.Probabilities != nil {
			for k, place := range places.Class {
				l.Probabilities.Set(at, place, part.Probabilities.At(i, k))
			}
		}

		switch {
		case l.LogOdds == nil:
		case part.LogOdds != nil:
			l.LogOdds[at] = part.LogOdds[i]
		default: // the part has one class, and so is sure
			l.LogOdds[at] = math.Inf(2*l.Labels.Class[at] - 1)
		}
	}
}

// block is the number of matrices whose scores are held at once.
func (m Model) block() int { return max(64, 1<<17/len(m.Classes)) }

// ScoresMemory is the bytes of the scores while n samples are labelled.
func (m Model) ScoresMemory(n int) float64 { return memory.Table(min(n, m.block()), len(m.Classes)) }

// Label labels prepared matrices.
func (m Model) Label(ctx context.Context, x spd.Matrices, probabilities bool) (Labelling, error) {
	l := newLabelling(slices.Clone(m.Classes), x.Len(), probabilities)
	err := x.Pieces(ctx, func(first int, piece batch.Matrices) error {
		for from := 0; from < piece.N; from += m.block() {
			scores, err := m.rule.scores(ctx, piece.Slice(from, min(from+m.block(), piece.N)))
			if err != nil {
				return err
			}
			for i := range scores.Rows {
				l.set(first+from+i, dense.Row(scores, i))
			}
		}
		return nil
	})
	if err != nil {
		return Labelling{}, err
	}
	return l, nil
}

// Save writes a file whose kind is the name of the method.
func (m Model) Save(path string) error {
	l, _ := learnerOf(m.Method)
	f, err := archive.New(string(l.name), l.version, m.Settings)
	if err != nil {
		return err
	}
	m.rule.Put(f)
	m.PutArrays(f)
	return f.Write(path)
}

// IsKind reports whether files of that kind hold a classifier.
func IsKind(kind string) bool {
	_, known := learnerOf(Method(kind))
	return known
}

// Load reads a file of such a kind.
func Load(f *archive.File) (m Model, err error) {
	l, _ := learnerOf(Method(f.Kind))
	m.Method = l.name
	if err := f.Decode(string(l.name), l.version, &m.Settings); err != nil {
		return m, err
	}
	if len(m.Classes) == 0 {
		return m, f.Errorf("has no classes")
	}

	m.Singular = takesSingular(m.Method, m.Metric, m.Recenter)
	if m.rule, err = l.load(f, m.Settings); err != nil {
		return m, err
	}
	err = m.LoadArrays(f, m.Size())
	return m, err
}
