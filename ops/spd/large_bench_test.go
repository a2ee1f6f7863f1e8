package spd_test

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"runtime"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/spd"
)

const torchTimes = `
import sys, timeit, torch
d, threads = map(int, sys.argv[1:])
torch.set_num_threads(threads)
a = torch.randn(d, 2 * d, dtype=torch.float64)
a = a @ a.T
def root():
    values, vectors = torch.linalg.eigh(a)
    return (vectors * values.sqrt()) @ vectors.T
for job in lambda: torch.linalg.eigh(a), lambda: torch.linalg.cholesky(a), lambda: a @ a, root:
    print(min(timeit.repeat(job, number=1, repeat=3)))`

// BenchmarkLarge sets our best times on one matrix beside the best of PyTorch's, on as many threads.
func BenchmarkLarge(b *testing.B) {
	python := os.Getenv("SPDOPT_PYTHON")
	if python == "" {
		b.Skip("set SPDOPT_PYTHON to an interpreter that has PyTorch")
	}
	for _, d := range []int{512, 1024, 2048} {
		rows := batch.New(1, d, 2*d)
		a := batch.New(1, d, d)
		dst := batch.New(1, d, d)
		values := make([]float64, d)
		for i := range rows.Data {
			rows.Data[i] = rand.NormFloat64()
		}
		batch.MulSym(a, rows, rows.T())
		output, err := exec.CommandContext(b.Context(), python, "-c", torchTimes, fmt.Sprint(d),
			fmt.Sprint(runtime.GOMAXPROCS(0))).Output()
		require.NoError(b, err)
		peers := bytes.NewReader(output)
		measure := func(job string, run func() error) {
			peer, best := 0.0, time.Hour
			_, err := fmt.Fscan(peers, &peer)
			require.NoError(b, err)
			b.Run(fmt.Sprint(job, "/", d), func(b *testing.B) {
				for b.Loop() {
					start := time.Now()
					require.NoError(b, run())
					best = min(best, time.Since(start))
				}
				b.ReportMetric(best.Seconds()/peer, "of-torch-time")
			})
		}
		measure("eigen", func() error { return batch.SymEig(values, dst, a) })
		measure("cholesky", func() error { return batch.Cholesky(dst, a) })
		measure("product", func() error { batch.Mul(dst, a, a); return nil })
		measure("root", func() error { _, err := spd.Sqrt(b.Context(), a.Sym(0), spd.SqrtOptions{}); return err })
	}
}
