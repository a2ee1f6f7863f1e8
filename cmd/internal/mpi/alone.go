//go:build !mpi

package mpi

import (
	"fmt"
	"os"
	"strconv"
)

// Join refuses to be one of several ranks, as each would train alone and write into the same folder.
func Join() (World, error) {
	for _, name := range []string{"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"} {
		if size, _ := strconv.Atoi(os.Getenv(name)); size > 1 {
			return World{}, fmt.Errorf("started as one of %d ranks (%s), but built without MPI; "+
				"build with -tags mpi", size, name)
		}
	}
	return World{size: 1}, nil
}

// Share implements train.Cluster.
func (World) Share([]float64, []int) {}

// Leave does nothing.
func (World) Leave() {}
