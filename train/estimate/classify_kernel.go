package estimate

import (
	"cmp"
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
)

// ClassKernel is ridge regression on the tangent features with a Gaussian kernel, tuned by leaving one out.
const ClassKernel ClassMethod = "kernel"

var kernelMethod = classMethod{ClassKernel, 2, fitKernel, loadKernel, func(n, d, classes int) float64 {
	threads, m := work.Threads(len(ridges)), min(n, mostLandmarks)
	return memory.Table(2*n, d*(d+1)/2) + memory.Matrices(3+3*threads, m) + memory.Table(threads*(min(n, mostToTuneBy)+3*m), classes)
}}

// The kernel's memory is bounded, and its time linear in the samples, since the regression is on the similarities to
// some landmarks (Nyström's method). With no more samples than landmarks it is exact.
const (
	mostLandmarks = 1024
	mostToTuneBy  = 3000
	kernelBlock   = 256 // rows whose similarities are held at once
)

// The candidates. A sharpness of 1 gives the similarity 1/e to samples at the median distance.
var (
	sharpnesses = []float64{0.25, 1, 4}
	ridges      = []float64{1, 0.1, 0.01, 0.001}
)

type kernelSettings struct {
	gamma, ridge float64
	temperature  float64 // makes the regression's values logarithms of probabilities
}

// kernel scores a class by Σ w·exp(−γ|f − landmark|²), for the tangent features f.
type kernel struct {
	tangentMap
	landmarks, weights batch.Matrices // the weights have a row for each class
	gamma              float64
}

func fitKernel(ctx context.Context, l *trainingSet) (rule, error) {
	if err := l.tangent(ctx); err != nil {
		return nil, err
	}
	rows, classes := pick.UpTo(l.features.Rows), len(l.settings.Classes)
	r := kernel{tangentMap: l.tangentMap, landmarks: dense.Take(l.features, pick.AtMost(rows, mostLandmarks))}
	if l.tuned.gamma == 0 {
		rows = pick.AtMost(rows, mostToTuneBy) // which begin with the landmarks
		tuned, err := tuneKernel(ctx, r.landmarks, dense.Take(l.features, rows), pick.From(l.class, rows), classes)
		if err != nil {
			return nil, err
		}
		*l.tuned = tuned
	}
	r.gamma = l.tuned.gamma
	sums, err := r.regression(ctx, l.features, l.class, classes)
	if err != nil {
		return nil, err
	}
	if r.weights, _, err = sums.solve(l.tuned.ridge); err != nil {
		return nil, err
	}
	floats.Scale(l.tuned.temperature, r.weights.Data)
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

// A regression has K'WK and Y'WK, for the samples' similarities K, weights W and targets Y, and the landmarks' own K.
type regression struct{ gram, moments, penalty batch.Matrices }

func (r kernel) regression(ctx context.Context, features batch.Matrices, class []int, classes int) (regression, error) {
	m, weights := r.landmarks.Rows, classWeights(class)
	s, part := regression{batch.New(1, m, m), batch.New(1, classes, m), r.similarities(r.landmarks)}, batch.New(1, m, m)
	for from := 0; from < features.Rows && ctx.Err() == nil; from += kernelBlock {
		to := min(from+kernelBlock, features.Rows)
		k, y := r.similarities(dense.Range(features, from, to)), targetsOf(class[from:to], classes)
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
	return dense.Product(dense.Product(s.moments, root.T(), batch.Mul), root, batch.Mul), root, nil
}

// tuneKernel returns the settings under which the samples, each left out in turn, get the most probable labels.
func tuneKernel(ctx context.Context, landmarks, features batch.Matrices, class []int, classes int) (kernelSettings, error) {
	some := dense.Take(landmarks, pick.AtMost(pick.UpTo(landmarks.Rows), 256))
	squares := dense.SquaredDistances(some, some).Data
	slices.Sort(squares)
	usual := cmp.Or(squares[(len(squares)+some.Rows)/2-1], squares[len(squares)-1], 1)

	candidates, losses := make([]kernelSettings, len(sharpnesses)*len(ridges)), make([]float64, len(sharpnesses)*len(ridges))
	for i, sharpness := range sharpnesses {
		r := kernel{landmarks: landmarks, gamma: sharpness / usual}
		sums, err := r.regression(ctx, features, class, classes)
		if err == nil {
			err = work.Each(ctx, len(ridges), func(j int) error {
				scores, err := r.leaveOneOut(sums, ridges[j], features, class)
				at := i*len(ridges) + j
				if candidates[at] = (kernelSettings{gamma: r.gamma, ridge: ridges[j]}); err == nil {
					candidates[at].temperature, losses[at] = calibrate(scores, class)
				}
				return err
			})
		}
		if err != nil {
			return kernelSettings{}, err
		}
	}
	return candidates[floats.MinIdx(losses)], nil
}

// leaveOneOut returns the values that each sample would get if the regression lacked it.
func (r kernel) leaveOneOut(sums regression, ridge float64, features batch.Matrices, class []int) (batch.Matrices, error) {
	weights, root, err := sums.solve(ridge)
	if err != nil {
		return weights, err
	}
	scores, shares := targetsOf(class, weights.Rows), classWeights(class)
	for from := 0; from < features.Rows; from += kernelBlock {
		k := r.similarities(dense.Range(features, from, min(from+kernelBlock, features.Rows)))
		fitted, whitened := dense.Product(k, weights.T(), batch.Mul), dense.Product(k, root.T(), batch.Mul)
		for i := range k.Rows {
			leverage := min(shares[from+i]*floats.Dot(dense.Row(whitened, i), dense.Row(whitened, i)), 1-1e-6)
			for c, y := range dense.Row(scores, from+i) {
				dense.Row(scores, from+i)[c] = y - (y-dense.Row(fitted, i)[c])/(1-leverage)
			}
		}
	}
	return scores, nil
}

// calibrate returns the factor on the scores that makes the true classes most probable, and minus the logarithm of that.
func calibrate(scores batch.Matrices, class []int) (temperature, loss float64) {
	weights, row := classWeights(class), make([]float64, scores.Cols)
	loss = math.Inf(1)
	for t := 0.25; t < 64; t *= 1.25 {
		sum := 0.0
		for i, c := range class {
			softmax(row, floats.ScaleTo(row, t, dense.Row(scores, i)))
			sum -= weights[i] * math.Log(row[c]+1e-12)
		}
		if sum < loss {
			temperature, loss = t, sum
		}
	}
	return temperature, loss
}

func (r kernel) scores(ctx context.Context, x batch.Matrices) (batch.Matrices, error) {
	features, err := r.features(ctx, x)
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

func (r kernel) put(f *archive.File) {
	r.tangentMap.put(f)
	putRows(f, "landmarks", r.landmarks)
	putRows(f, "weights", r.weights)
	f.Put("gamma", []float64{r.gamma})
}

func loadKernel(f *archive.File, s classifierSettings) (_ rule, err error) {
	var r kernel
	if r.tangentMap, err = loadTangentMap(f, s.preparation); err != nil {
		return nil, err
	}
	r.tangentMap = r.sized(f, "landmarks")
	if r.landmarks, err = savedRows(f, "landmarks", -1, r.width()); err != nil {
		return nil, err
	}
	if r.weights, err = savedRows(f, "weights", len(s.Classes), r.landmarks.Rows); err != nil {
		return nil, err
	}
	gamma, err := savedNumbers(f, "gamma", 1)
	if err != nil {
		return nil, err
	}
	if r.gamma = gamma[0]; r.gamma <= 0 {
		return nil, f.Errorf(`has a faulty array "gamma"`)
	}
	return r, nil
}
