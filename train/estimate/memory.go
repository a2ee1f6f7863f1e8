package estimate

import (
	"cmp"
	"context"
	"runtime"

	"github.com/spdopt/spdopt/internal/memory"
	"github.com/spdopt/spdopt/internal/pieces"
	"github.com/spdopt/spdopt/internal/work"
)

func (o CovarianceOptions) memory(n, channels, samples int) float64 {
	d, rows := channels+o.Responses.Rows, 1+min(1, o.Responses.Rows)
	if o.Transposed || o.Complex {
		rows += 2
	}
	scratch := memory.Table(rows*d+1, samples)
	if o.Method == CovarianceTyler {
		scratch += memory.Table(4*d+4, samples)
	}
	return float64(work.Threads(1+n/epochChunk))*scratch + memory.Matrices(n+3, d)
}

func meanMemory(n, d int) float64 { return pieces.MeanMemory(pieces.InHand(n, d), d) }

func (o Classification) memory(n, d, classes int) float64 {
	most := 0.0
	for _, m := range classMethods {
		if m.name == o.Method || cmp.Or(o.Method, ClassAuto) == ClassAuto {
			most = max(most, m.memory(n, d, classes))
		}
	}
	if o.Recenter || o.Shrinkage > 0 { // which copy the matrices
		most += pieces.CopyMemory(n, d)
	}
	return most + meanMemory(n, d)
}

func (o KMeans) memory(n, d int) float64 {
	return pieces.CopyMemory(n, d) + meanMemory(n, d) + memory.Table(n, 6+min(o.Clusters, n))
}

func (o MetricLearner) memory(n, d int) float64 {
	return 6*memory.Table(n, d) + memory.Matrices(12+10*min(4, runtime.GOMAXPROCS(0)), d)
}

// afford refuses to apply a model to matrices of size d, unless there is room for two copies and the results.
func (in Input) afford(ctx context.Context, d int, results float64) error {
	data := stackOf(in.Matrices, false).Forms().Data
	return memory.Admit(ctx, 2*pieces.CopyMemory(in.len(), d)+results, data)
}

func (in Input) len() int { return stackOf(in.Matrices, false).Len() }
