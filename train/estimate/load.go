package estimate

import "github.com/spdopt/spdopt/model/archive"

// A Model is what an estimator's Fit returns.
type Model interface {
	// Save writes the model to a file that Load reads.
	Save(path string) error
}

// loaders has a line for each kind of saved model but the classifiers, whose kinds are their methods.
var loaders = map[string]func(*archive.File) (Model, error){
	tangentKind: loadTangent,
	metricKind:  loadMahalanobis,
	mixtureKind: loadMixture,
}

// Load reads a saved model of any kind, which is a [Predictor]. A type assertion, such as m.(*Classifier), gives its methods.
func Load(path string) (Model, error) {
	f, err := archive.Read(path)
	if err != nil {
		return nil, err
	}
	if method, ok := classMethodNamed(ClassMethod(f.Kind)); ok {
		return loadClassifier(f, method)
	}
	load, ok := loaders[f.Kind]
	if !ok {
		return nil, f.Errorf("is a file of kind %.40q, not a fitted model; give what classify, kmeans, tangent, metric or gmm saved", f.Kind)
	}
	return load(f)
}
