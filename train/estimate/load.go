package estimate

import (
	"github.com/spdopt/spdopt/model/archive"
	"github.com/spdopt/spdopt/train/estimate/internal/classify"
)

// A Model is what an estimator's Fit returns.
type Model interface {
	// Save writes the model to a file that Load reads.
	Save(path string) error
}

// Load reads a saved model of any kind, which is a [Predictor]. A type assertion, such as m.(*Classifier), gives its
// methods.
func Load(path string) (Model, error) {
	f, err := archive.Read(path)
	switch {
	case err != nil:
		return nil, err
	case classify.IsKind(f.Kind):
		return loadClassifier(f)
	case f.Kind == tangentKind:
		return loadTangent(f)
	case f.Kind == metricKind:
		return loadMahalanobis(f)
	case f.Kind == mixtureKind:
		return loadMixture(f)
	}
	return nil, f.Errorf("is a file of kind %.40q, not a fitted model; "+
		"give what classify, kmeans, tangent, metric or gmm saved", f.Kind)
}
