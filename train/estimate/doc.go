// Package estimate goes from data to a fitted model: covariances of epochs, classifiers, k-means, tangent-space
// features, Mahalanobis metrics, Gaussian mixtures and sparse precisions. [FitGaussian] fits a density in place of
// data. This package has the entry points, and hands each estimator's work to a package under internal.
//
// An estimator is a struct of settings with good defaults. Its Fit checks the input, leaves it untouched
// and returns a model, which never changes again and so is safe for concurrent use. A model's Save writes
// one file, and [Load] reads it back. Every model is a [Predictor].
// Results are the same for any number of threads.
package estimate
