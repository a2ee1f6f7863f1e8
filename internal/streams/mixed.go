package streams

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/tasks/geometry"
)

// A Model is what is fitted to the rows of a mixed stream.
type Model string

// The models. The first two are in the affine-invariant geometry.
const (
	Covariance Model = "covariance"
	Precision  Model = "precision"
	Gaussian   Model = "gaussian"
	Mean       Model = "mean"
)

// Traits describe a stream that fits a model to rows of data. None of them moves the optimum but the jump.
type Traits struct {
	Model Model
	Dim   int
	Rows  int     // in a batch; with none the gradient is exact
	Off   float64 // the logarithm of the factor by which the start is wrong; with 0 it is the optimum

	Flag       float64 // the share of the rows in which the first column is not zero
	OneIn      int     // only one batch in so many has data
	Seldom     float64 // the share of the batches that have any gradient but a slight decay
	Sorted     int     // for so many batches the data are small, and then for as many they are large
	HeavyTails bool
	Corrupt    int     // the step whose data are a million times too large
	NaN        float64 // the share of the gradients that are not finite
	Jump       int     // the step at which the optimum moves
}

// Mixed draws some traits, about two for each stream.
func Mixed(seed uint64) Traits {
	r := rand.New(rand.NewPCG(seed, 1))
	between := func(low, high float64) float64 { return low * math.Pow(high/low, r.Float64()) }
	sometimes := func(low, high float64) float64 { return chance(r, 0.15) * between(low, high) }

	t := Traits{Model: []Model{Covariance, Precision, Gaussian, Mean}[r.IntN(4)], Dim: int(math.Round(between(1, 30)))}
	t.Off = []float64{0, 0.1, 1, 1, 3, -3, math.Log(1e12), -math.Log(1e12)}[r.IntN(8)]
	t.Corrupt, t.Jump = int(sometimes(2, 3000)), int(sometimes(100, 1500))
	t.NaN = sometimes(0.01, 0.1)
	if r.IntN(6) == 0 {
		return t
	}

	t.Rows = int(between(1, 64))
	t.Flag, t.Seldom = sometimes(0.01, 0.3), sometimes(0.05, 0.5)
	t.OneIn, t.Sorted = int(sometimes(2, 20)), int(sometimes(3, 100))
	t.HeavyTails = chance(r, 0.15) == 1
	return t
}

// Stream draws the optimum.
func (t Traits) Stream(seed uint64) Stream {
	r, d := rand.New(rand.NewPCG(seed, 2)), t.Dim
	f := fit{Traits: t, root: spread(r, d, 0.5), centre: normals(r, 1, d).Data}
	if t.Model == Covariance || t.Model == Precision {
		clear(f.centre)
	}

	s := Stream{Name: fmt.Sprintf("%+v", t), Space: geometry.AffineInvariant{Dim: d}}
	switch t.Model {
	case Gaussian:
		s.Space = geometry.Gaussian{Dim: d}
	case Mean:
		s.Space = geometry.Euclidean{Rows: d}
	}

	s.Start, s.Gradient = f.start(r), f.gradient
	s.Error = f.distanceFrom(f.optimum(Steps))
	return s
}

// spread is a random positive definite matrix, whose eigenvalues have logarithms of about that size.
func spread(r *rand.Rand, d int, size float64) batch.Matrices {
	log, m := normals(r, d, d), batch.New(1, d, d)
	batch.Symmetrize(log, log)
	batch.Expm(m, square(scaled(size/math.Sqrt(float64(d)), log.Data)))
	return m
}

// A fit has rows (centre + z)·root, for z of mean zero and covariance I.
type fit struct {
	Traits
	root   batch.Matrices
	centre []float64
}

// size is the factor by which the rows have grown at a step.
func (f fit) size(step int) float64 {
	if f.Jump > 0 && step >= f.Jump {
		return 3
	}
	return 1
}

// moments returns the mean and the covariance of the rows that z stands for.
func (f fit) moments(zMean, zCovariance []float64, step int) (mean, covariance []float64) {
	root := square(scaled(f.size(step), f.root.Data))
	row, matrix := batch.New(1, 1, f.Dim), root.Clone()
	batch.Mul(row, batch.Of(minus(f.centre, scaled(-1, zMean)), 1, 1, f.Dim), root)
	batch.Congruence(matrix, square(zCovariance), root)
	return row.Data, matrix.Data
}

func (f fit) point(mean, covariance []float64) []float64 {
	switch f.Model {
	case Precision:
		return inverse(covariance)
	case Gaussian:
		return slices.Concat(mean, covariance)
	case Mean:
		return mean
	}
	return covariance
}

func (f fit) optimum(step int) []float64 {
	return f.point(f.moments(make([]float64, f.Dim), batch.Identity(1, f.Dim).Data, step))
}

// start has the covariance wrong by the whole factor, and its shape and the mean by a little of it. A mean alone is
// wrong by a factor of up to a million.
func (f fit) start(r *rand.Rand) []float64 {
	little := min(math.Abs(f.Off), 1)
	mean, covariance := f.moments(scaled(little, normals(r, 1, f.Dim).Data), spread(r, f.Dim, little).Data, 0)
	if f.Model == Mean {
		return scaled(math.Exp(f.Off/2), mean)
	}
	return f.point(mean, scaled(math.Exp(f.Off), covariance))
}

func (f fit) distanceFrom(optimum []float64) func(x []float64) float64 {
	d := f.Dim
	switch f.Model {
	case Mean:
		return func(x []float64) float64 { return floats.Distance(x, optimum, 2) }
	case Gaussian:
		ofCovariance := distanceFrom(optimum[d:])
		return func(x []float64) float64 {
			return math.Hypot(floats.Distance(x[:d], optimum[:d], 2), ofCovariance(x[d:]))
		}
	}
	return distanceFrom(optimum)
}

// draw returns the mean and the second moment of a batch of z.
func (f fit) draw(r *rand.Rand, step int) (mean, moment []float64) {
	mean, size := make([]float64, f.Dim), 1.0
	if f.Corrupt > 0 && step == f.Corrupt {
		size = 1e6
	}
	if f.Rows == 0 {
		mean[0] = size - 1
		return mean, scaled(size*size, batch.Identity(1, f.Dim).Data)
	}

	if f.OneIn > 0 {
		size *= math.Sqrt(float64(f.OneIn)) * chance(r, 1/float64(f.OneIn))
	}
	if f.Sorted > 0 {
		size *= math.Sqrt([]float64{0.2, 1.8}[step/f.Sorted%2])
	}

	z := normals(r, f.Rows, f.Dim)
	if f.HeavyTails {
		z = withHeavyTails(r, z)
	}
	for row := range slices.Chunk(z.Data, f.Dim) {
		if f.Flag > 0 {
			row[0] = math.Copysign(chance(r, f.Flag)/math.Sqrt(f.Flag), row[0])
		}
		floats.Scale(size, row)
		floats.AddScaled(mean, 1/float64(f.Rows), row)
	}
	return mean, secondMoment(z)
}

func (f fit) gradient(x []float64, r *rand.Rand, step int) []float64 {
	zMean, zMoment := f.draw(r, step)
	gradient := f.lossGradient(x, zMean, zMoment, step)

	if f.Seldom > 0 {
		floats.Scale(chance(r, f.Seldom), gradient)
		floats.AddScaled(gradient, 1e-6, x)
	}
	if chance(r, f.NaN) == 1 {
		gradient[0] = math.NaN()
	}
	return gradient
}

func (f fit) lossGradient(x, zMean, zMoment []float64, step int) []float64 {
	d := f.Dim
	mean, scatter := f.moments(zMean, zMoment, step) // about the true mean
	switch f.Model {
	case Covariance:
		return likelihood(x, scatter)
	case Precision:
		return minus(scatter, inverse(x))
	case Mean:
		return minus(x, mean)
	}

	// The scatter about the fitted mean μ, where c is the true mean and m the batch's, adds (m − μ)² − (m − c)².
	own, drawn := minus(mean, x[:d]), minus(mean, f.optimum(step)[:d])
	for i := range d {
		floats.AddScaled(scatter[i*d:][:d], own[i], own)
		floats.AddScaled(scatter[i*d:][:d], -drawn[i], drawn)
	}
	pull := batch.New(1, 1, d)
	batch.Mul(pull, batch.Of(own, 1, 1, d), square(inverse(x[d:])))
	return slices.Concat(scaled(-2, pull.Data), likelihood(x[d:], scatter))
}
