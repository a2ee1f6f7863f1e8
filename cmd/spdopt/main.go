// Spdopt takes a file to a result: means, classifiers, metrics, mixtures and other problems over
// symmetric positive definite matrices. Run "spdopt --help" for its commands.
package main

import "github.com/spdopt/spdopt/cmd/internal/cli"

// commands has a line for each command, in the order of the help.
type commands struct {
	cli.Common

	Solve   solveCmd   `cmd:"" help:"Minimise a task's loss with one solver."`
	Compare compareCmd `cmd:"" help:"Tune the solvers on a task and compare them."`
	Inspect inspectCmd `cmd:"" help:"Show what a data file or a saved file holds."`
}

func (commands) Help() string {
	return `Means, classifiers, metrics, mixtures and solvers for symmetric positive definite matrices.

Example:

	spdopt classify covariances.npy --labels labels.npy`
}

func main() { cli.Main("spdopt", &commands{}) }
