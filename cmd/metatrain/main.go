// Command metatrain learns an optimizer for a task on SPD matrices, and sets it beside the best tuned solvers.
package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spdopt/spdopt/cmd/internal/cli"
	"github.com/spdopt/spdopt/cmd/internal/mpi"
	_ "github.com/spdopt/spdopt/graph/cuda" // for --device cuda
)

const name = "metatrain"

func main() {
	world, err := mpi.Join()
	if err != nil {
		fmt.Fprintf(os.Stderr, "%s: error: %v\n", name, err)
		os.Exit(cli.ExitInput)
	}
	if world.Size() == 1 {
		world.Leave()
		cli.Main(name, &command{})
	}
	os.Exit(runRank(world))
}

// runRank runs one rank of several. Only rank 0 is heard, unless another fails alone.
func runRank(world mpi.World) int {
	// A second signal must not kill: both Slurm and mpirun send SIGTERM to each rank.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	var held strings.Builder
	var stdout, stderr io.Writer = os.Stdout, os.Stderr
	if world.Rank() > 0 {
		stdout, stderr = io.Discard, &held
	}

	c := &command{cluster: world}
	code := cli.Run(ctx, name, c, os.Args[1:], stdout, stderr)

	switch {
	case c.trained:
		world.Leave()
	case code != cli.ExitDone && world.Rank() > 0:
		sayUnlessEnded(fmt.Sprintf("rank %d: %s", world.Rank(), held.String()))
	}
	return code
}

// sayUnlessEnded waits a little before it prints a rank's fault. If rank 0 has the same one, that says so, and its exit
// ends the job meanwhile.
func sayUnlessEnded(text string) {
	ended, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()

	select {
	case <-ended.Done():
	case <-time.After(3 * time.Second):
		fmt.Fprint(os.Stderr, text)
	}
}
