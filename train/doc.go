// Package train holds the loops. [Minimize] runs an optimizer on a problem, and [Compare] tunes the
// classical solvers and sets them beside any others on equal terms.
package train
