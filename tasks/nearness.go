package tasks

import (
	"cmp"
	"math"
	"math/rand/v2"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/memory"
	"github.com/spdopt/spdopt/internal/work"
	"github.com/spdopt/spdopt/ops/batch"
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
	o.Members, o.Batch, o.Condition = cmp.Or(o.Members, 1), cmp.Or(o.Batch, 256), cmp.Or(o.Condition, 10)
	if err := cmp.Or(validateDim(o.Dim), validateBatch(o.Batch, 1, maxBatch)); err != nil {
		return Family{}, err
	}
	d := o.Dim
	if most := int(memory.MaxBytes / 8 / int64(d*d)); o.Members < 1 || o.Members > most {
		return Family{}, fault.Inputf("the number of members is %d; at size %d it must be from 1 to %d", o.Members, d, most)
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
	full := nearness{a, secondMoment(x)}
	return Family{
		Name: "nearness", Dim: d, Members: o.Members, Samples: nearnessSamples, Batch: o.Batch,
		Fingerprint: fingerprint(nil, "nearness", o),
		Start:       full.start,
		Optimum:     func() float64 { return 0 },
		Full:        func() Sample { return full },
		Draw:        func(key uint64) Sample { return nearness{a, drawSecondMoment(x, o.Batch, key)} },
	}, nil
}

func fillNormal(x []float64, random *rand.Rand) {
	for i := range x {
		x[i] = random.NormFloat64()
	}
}

func randomSPD(n, d int, condition float64, random *rand.Rand) (batch.Matrices, error) {
	a, vectors, values := batch.New(n, d, d), batch.New(1, d, d), make([]float64, d)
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

// secondMoment returns the mean of x x' over the rows of x.
func secondMoment(x batch.Matrices) batch.Matrices {
	c := batch.New(1, x.Cols, x.Cols)
	batch.MulSym(c, x.T(), x)
	floats.Scale(1/float64(x.Rows), c.Data)
	return c
}

// drawSecondMoment returns the second moment of the n rows of x that a key draws.
func drawSecondMoment(x batch.Matrices, n int, key uint64) batch.Matrices {
	s := work.Borrow()
	defer s.Release()
	drawn, random := matricesFrom(s, 1, n, x.Cols), stream(Key(key))
	for i := range n {
		copy(row(drawn, i), row(x, random.below(x.Rows)))
	}
	return secondMoment(drawn)
}

// nearness is the loss of a batch, which depends on the samples only through their second moment C.
type nearness struct{ a, moment batch.Matrices }

// Losses computes tr(R C R') from the residual R = M A − I, which keeps its relative accuracy near 0.
func (p nearness) Losses(loss []float64, gradient, x Point, members []int) {
	grad, m := gradient.Matrices, x.Matrices
	s := work.Borrow()
	defer s.Release()
	d, size := m.Rows, m.Rows*m.Rows
	chunk := min(m.N, max(1, cacheFloats/size))
	as, rs, rcs := matricesFrom(s, chunk, d, d), matricesFrom(s, chunk, d, d), matricesFrom(s, chunk, d, d)
	for from := 0; from < m.N; from += chunk {
		to := min(from+chunk, m.N)
		n := to - from
		a, r, rc := as.Slice(0, n), rs.Slice(0, n), rcs.Slice(0, n)
		for i, k := range members[from:to] {
			copy(a.Data[i*size:], p.a.Data[k*size:(k+1)*size])
		}
		batch.Mul(r, m.Slice(from, to), a)
		for at := 0; at < len(r.Data); at += size {
			for i := at; i < at+size; i += d + 1 {
				r.Data[i]--
			}
		}
		batch.Mul(rc, r, p.moment)
		for i := range n {
			loss[from+i] = max(0, floats.Dot(r.Data[i*size:(i+1)*size], rc.Data[i*size:(i+1)*size]))
		}
		var g batch.Matrices
		if grad.Data != nil {
			g = grad.Slice(from, to)
			batch.Mul(g, rc, a)
			batch.Symmetrize(g, g)
			floats.Scale(2, g.Data)
		}
		markUndefined(loss[from:to], g, m.Slice(from, to))
	}
}

// start returns each member's best multiple of the identity, tr(A C) / tr(A C A).
func (p nearness) start() Point {
	d := p.a.Rows
	start, ac := batch.Identity(p.a.N, d), batch.New(1, d, d)
	for k := range p.a.N {
		batch.Mul(ac, p.a.Slice(k, k+1), p.moment)
		floats.Scale(floats.Dot(p.a.At(k), p.moment.Data)/floats.Dot(ac.Data, p.a.At(k)), start.At(k))
	}
	return Point{Matrices: start}
}
