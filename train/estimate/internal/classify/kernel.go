package classify

import (
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/internal/memory"
	"github.com/spdopt/spdopt/internal/work"
	"github.com/spdopt/spdopt/model/archive"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/train/estimate/internal/dense"
	"github.com/spdopt/spdopt/train/estimate/internal/pick"
	"github.com/spdopt/spdopt/train/estimate/internal/saved"
	"github.com/spdopt/spdopt/train/estimate/internal/tangent"
)

// kernel is ridge regression of the classes on the similarities to some landmarks (Nyström's method; Williams and
// Seeger, 2001). For the tangent features f, it scores a class by
//
//	Σ w·exp(−γ|f − landmark|²).
//
// So its memory is bounded, and its time linear in the samples. With no more samples than landmarks it is exact.
type kernel struct {
	tangent.Map
	landmarks batch.Matrices
	weights   batch.Matrices // a row for each class
	gamma     float64
}

const (
	mostLandmarks = 1024
	mostToTuneBy  = 3000
	kernelBlock   = 256 // rows whose similarities are held at once
)

func kernelMemory(n, d, classes int) float64 {
	threads, m := work.Threads(len(ridges)), min(n, mostLandmarks)
	features := memory.Table(2*n, d*(d+1)/2)
	systems := memory.Matrices(3+3*threads, m)
	scores := memory.Table(threads*(min(n, mostToTuneBy)+3*m), classes)
	return features + systems + scores
}

func fitKernel(ctx context.Context, t *trainingSet) (_ rule, err error) {
	if err := t.mapToTangent(ctx); err != nil {
		return nil, err
	}
	all, classes := pick.UpTo(t.features.Rows), len(t.settings.Classes)
	r := kernel{Map: t.tangent, landmarks: dense.Take(t.features, pick.AtMost(all, mostLandmarks))}

	if t.tuned.gamma == 0 {
		some := pick.AtMost(all, mostToTuneBy) // which begin with the landmarks
		*t.tuned, err = tuneKernel(ctx, r.landmarks, dense.Take(t.features, some), pick.From(t.class, some), classes)
		if err != nil {
			return nil, err
		}
	}
	r.gamma = t.tuned.gamma

	sums, err := r.regression(ctx, t.features, t.class, classes)
	if err != nil {
		return nil, err
	}
	if r.weights, _, err = sums.solve(t.tuned.ridge); err != nil {
		return nil, err
	}
	floats.Scale(t.tuned.temperature, r.weights.Data)
	return r, nil
}

// similarities has a row for each row of features, and a column for each landmark.
func (r kernel) similarities(features batch.Matrices) batch.Matrices {
	k := dense.SquaredDistances(features, r.landmarks)
	floats.Scale(-r.gamma, k.Data)
	for i, v := range k.Data {
		k.Data[i] = max(v, -100) // products of far smaller numbers are slow
	}
	batch.Exp(k.Data, k.Data)
	return k
}

// targetsOf has a row for each sample, which is larger by 1 at its class than elsewhere, and has the sum 0.
func targetsOf(class []int, classes int) batch.Matrices {
	y := batch.Of(slices.Repeat([]float64{-1 / float64(classes)}, len(class)*classes), 1, len(class), classes)
	for i, c := range class {
		dense.Row(y, i)[c]++
	}
	return y
}

// A regression has the sums over the samples' similarities K, weights W and targets Y. Its solution is
//
//	Y'WK·(K'WK + ridge·P)⁻¹,  where P has the landmarks' similarities to each other.
type regression struct {
	gram    batch.Matrices // K'WK
	moments batch.Matrices // Y'WK
	penalty batch.Matrices // P
}

func (r kernel) regression(ctx context.Context, features batch.Matrices, class []int, classes int) (regression, error) {
	m, weights := r.landmarks.Rows, pick.BalancingWeights(class)
	s := regression{gram: batch.New(1, m, m), moments: batch.New(1, classes, m), penalty: r.similarities(r.landmarks)}

	part := batch.New(1, m, m)
	for from := 0; from < features.Rows && ctx.Err() == nil; from += kernelBlock {
		to := min(from+kernelBlock, features.Rows)
		k := r.similarities(dense.Range(features, from, to))
		y := targetsOf(class[from:to], classes)
		for i, w := range weights[from:to] {
			floats.Scale(math.Sqrt(w), dense.Row(k, i))
			floats.Scale(math.Sqrt(w), dense.Row(y, i))
		}

		batch.MulSym(part, k.T(), k)
		floats.Add(s.gram.Data, part.Data)
		batch.AddMul(s.moments, y.T(), k)
	}
	return s, ctx.Err()
}

// solve returns the weights, and the inverse Cholesky factor of the system.
func (s regression) solve(ridge float64) (weights, root batch.Matrices, err error) {
	system := s.gram.Clone()
	floats.AddScaled(system.Data, ridge, s.penalty.Data)
	dense.AddDiagonal(system, 1e-14*float64(system.Rows)*floats.Max(system.Data)) // landmarks may coincide
	if root, err = dense.InverseRoot(system); err != nil {
		return weights, root, err
	}
	return divideBy(s.moments, root), root, nil
}

func (r kernel) scores(ctx context.Context, x batch.Matrices) (batch.Matrices, error) {
	features, err := r.Features(ctx, x)
	if err != nil {
		return features, err
	}
	scores := batch.New(1, x.N, r.weights.Rows)
	return scores, work.Each(ctx, (x.N+kernelBlock-1)/kernelBlock, func(block int) error {
		from, to := block*kernelBlock, min((block+1)*kernelBlock, x.N)
		batch.Mul(dense.Range(scores, from, to), r.similarities(dense.Range(features, from, to)), r.weights.T())
		return nil
	})
}

func (r kernel) Put(f *archive.File) {
	r.Map.Put(f)
	saved.PutRows(f, "landmarks", r.landmarks)
	saved.PutRows(f, "weights", r.weights)
	f.Put("gamma", []float64{r.gamma})
}

func loadKernel(f *archive.File, s Settings) (_ rule, err error) {
	var r kernel
	if r.Map, err = tangent.LoadBeside(f, s.Hermitian, "landmarks"); err != nil {
		return nil, err
	}
	if r.landmarks, err = saved.Rows(f, "landmarks", -1, r.Width()); err != nil {
		return nil, err
	}
	if r.weights, err = saved.Rows(f, "weights", len(s.Classes), r.landmarks.Rows); err != nil {
		return nil, err
	}

	gamma, err := saved.Numbers(f, "gamma", 1)
	if err != nil {
		return nil, err
	}
	if gamma[0] <= 0 {
		return nil, f.Errorf(`has a faulty array "gamma"`)
	}
	r.gamma = gamma[0]
	return r, nil
}
