package tasks

import (
	"cmp"
	"math"
	"math/rand/v2"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/memory"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/tasks/internal/paper"
)

// nearnessSamples is the number of vectors x that a nearness family has.
const nearnessSamples = 2560

// NearnessOptions describes a family of random metric nearness problems. Only Dim is required.
type NearnessOptions struct {
	Dim       int     // the matrix size
	Members   int     // the number of matrices A; 1 by default
	Batch     int     // the samples in a mini-batch; 256 by default
	Condition float64 // the eigenvalues of A are log-uniform from 1 to Condition, which is 10 by default
	Seed      uint64
}

// Nearness returns random metric nearness problems. Each has a matrix A with uniformly random
// eigenvectors, and the loss mean ‖M A x − x‖², which is 0 at M = A⁻¹. All share 2,560 standard normal
// vectors x, from which mini-batches are drawn with replacement.
func Nearness(o NearnessOptions) (Family, error) {
	o.Members = cmp.Or(o.Members, 1)
	o.Batch = cmp.Or(o.Batch, 256)
	o.Condition = cmp.Or(o.Condition, 10)

	if err := cmp.Or(validateDim(o.Dim), validateBatch(o.Batch, 1, maxBatch)); err != nil {
		return Family{}, err
	}
	d := o.Dim
	if most := int(memory.MaxBytes / 8 / int64(d*d)); o.Members < 1 || o.Members > most {
		return Family{}, fault.Inputf("the number of members is %d; at size %d it must be from 1 to %d",
			o.Members, d, most)
	}
	if !(o.Condition >= 1 && o.Condition <= 1e12) {
		return Family{}, fault.Inputf("the condition number is %g; it must be from 1 to 1e12", o.Condition)
	}

	random := rand.New(rand.NewPCG(Key(o.Seed, 0), Key(o.Seed, 1)))
	x := batch.New(1, nearnessSamples, d)
	fillNormal(x.Data, random)
	a, err := randomSPD(o.Members, d, o.Condition, random)
	if err != nil {
		return Family{}, err
	}

	full := paper.NewNearness(a, x)
	whole := Sample(builtIn{full})
	return Family{
		Name: "nearness", Dim: d, Members: o.Members, Samples: nearnessSamples, Batch: o.Batch,
		Fingerprint: fingerprint(nil, "nearness", o),
		Start:       func() Point { return Point{Matrices: full.Start()} },
		Optimum:     func() float64 { return 0 },
		Full:        func() Sample { return whole },
		Draw:        func(key uint64) Sample { return builtIn{paper.DrawNearness(a, x, o.Batch, key)} },
	}, nil
}

func fillNormal(x []float64, random *rand.Rand) {
	for i := range x {
		x[i] = random.NormFloat64()
	}
}

func randomSPD(n, d int, condition float64, random *rand.Rand) (batch.Matrices, error) {
	a := batch.New(n, d, d)
	vectors, values := batch.New(1, d, d), make([]float64, d)
	for k := range n {
		// The eigenvectors of a symmetrised normal matrix are uniformly distributed.
		one := a.Slice(k, k+1)
		fillNormal(one.Data, random)
		batch.Symmetrize(one, one)
		if err := batch.SymEig(values, vectors, one); err != nil {
			return batch.Matrices{}, err
		}

		for i := range values {
			values[i] = math.Pow(condition, random.Float64())
		}
		batch.Spectral(one, vectors, values)
	}
	return a, nil
}
