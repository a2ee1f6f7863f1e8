//go:build mpi

package mpi

/*
#cgo pkg-config: ompi-c
#include <mpi.h>

static void start(int *rank, int *size) {
	int provided;
	MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &provided);
	MPI_Comm_rank(MPI_COMM_WORLD, rank);
	MPI_Comm_size(MPI_COMM_WORLD, size);
}

static void share(double *data, int *lengths, int *offsets) {
	MPI_Allgatherv(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, data, lengths, offsets, MPI_DOUBLE, MPI_COMM_WORLD);
}
*/
import "C"

import (
	"math"
	"runtime"
)

// Every MPI call must come from the main thread.
func init() { runtime.LockOSThread() }

// Join enters the job that started this process. Without mpirun, that is a job of one rank.
func Join() (World, error) {
	var rank, size C.int
	C.start(&rank, &size)
	return World{int(rank), int(size)}, nil
}

// Share implements train.Cluster. A failure in MPI ends the job.
func (w World) Share(data []float64, lengths []int) {
	if len(data) > math.MaxInt32 {
		panic("MPI cannot exchange more than 16 GiB at once; use fewer problems")
	}
	counts, offsets := make([]C.int, w.size), make([]C.int, w.size+1)
	for rank, n := range lengths {
		counts[rank], offsets[rank+1] = C.int(n), offsets[rank]+C.int(n)
	}
	C.share((*C.double)(&data[0]), &counts[0], &offsets[0])
}

// Leave waits for the other ranks to leave too. A rank that exits without it ends the whole job.
func (World) Leave() { C.MPI_Finalize() }
