// Package spd is the geometry of symmetric positive definite matrices: geodesics, distances, means,
// medians and square roots, and the test that tells such a matrix from a singular one. [Hermitian] has the
// same for complex matrices.
//
// One matrix goes in as a mat.Symmetric and a stack as a batch.Matrices. Inputs are checked and left
// untouched, and results are exactly symmetric. Work on a stack uses GOMAXPROCS threads and gives the
// same bits for any number of them.
package spd
