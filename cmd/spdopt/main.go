// Spdopt takes a file to a result: means, classifiers, metrics, mixtures and other problems over
// symmetric positive definite matrices. Run "spdopt --help" for its commands.
package main

import "github.com/spdopt/spdopt/cmd/internal/cli"

// commands has a line for each command, in the order of the help.
type commands struct {
	cli.Common

	Cov      covCmd      `cmd:"" help:"Estimate covariances from epochs, or texture descriptors from images."`
	Mean     meanCmd     `cmd:"" help:"Average matrices, all together or by class."`
	Distance distanceCmd `cmd:"" help:"Measure the distances between all pairs of matrices."`
	Sqrt     sqrtCmd     `cmd:"" help:"Take the square root of a matrix."`
	Classify classifyCmd `cmd:"" help:"Fit and score a classifier of matrices or epochs."`
	Kmeans   kmeansCmd   `cmd:"" help:"Cluster matrices by k-means."`
	Tangent  tangentCmd  `cmd:"" help:"Turn matrices into tangent-space features."`
	Metric   metricCmd   `cmd:"" help:"Learn a Mahalanobis metric from labels or pairs."`
	Gmm      gmmCmd      `cmd:"" help:"Fit a mixture of Gaussians."`
	Nearest  nearestCmd  `cmd:"" help:"Repair a matrix that should be a correlation matrix."`
	Sparse   sparseCmd   `cmd:"" help:"Estimate a sparse precision matrix by the graphical lasso."`
	Predict  predictCmd  `cmd:"" help:"Apply a saved model to new data."`

	Solve       solveCmd       `cmd:"" help:"Minimise a task's loss with one solver."`
	Compare     compareCmd     `cmd:"" help:"Tune the solvers on a task and compare them."`
	Experiments experimentsCmd `cmd:"" help:"Repeat the experiments of the paper on learned optimizers."`
	Inspect     inspectCmd     `cmd:"" help:"Show what a data file or a saved file holds."`
}

func (commands) Help() string {
	return `Means, classifiers, metrics, mixtures and solvers for symmetric positive definite matrices.

Example:

	spdopt classify covariances.npy --labels labels.npy`
}

func main() { cli.Main("spdopt", &commands{}) }
