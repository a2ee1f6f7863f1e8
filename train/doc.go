// Package train runs optimizers. [Minimize] runs one on a problem, with any constraints; [Compare] tunes the classical
// solvers and sets them beside any others on equal terms; and [Meta] trains a learned optimizer.
package train
