// Package model holds the optimizers, classical and learned, behind the one interface [Optimizer].
// Package train runs, tunes and compares them.
//
// An optimizer moves an [Iterate], and sees the problem's geometry only through it: gradients, inner
// products, steps and the transport of vectors. The classical solvers therefore run in every geometry, and
// so does one that you write with the same methods. The learned optimizers work in the frame of
// [geometry.AffineInvariant].
package model
