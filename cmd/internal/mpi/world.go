// Package mpi joins the ranks of an MPI job into a train.Cluster. It calls Open MPI only when built with
// the tag mpi; the default build needs no cgo, and is a world of one.
package mpi

// A World is the job as one rank sees it.
type World struct{ rank, size int }

// Rank implements train.Cluster.
func (w World) Rank() int { return w.rank }

// Size implements train.Cluster.
func (w World) Size() int { return w.size }
