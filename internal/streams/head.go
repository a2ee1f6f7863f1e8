package streams

import (
	"math"
	"math/rand/v2"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/tasks/geometry"
)

// A Head is a softmax over classes that each have a known mean and a precision matrix P to learn, with the logits
// (log det P − e'Pe)/2 for a row's offset e from that mean. Each matrix's large gradients are rare, and all compete.
type Head struct {
	Means batch.Matrices // a row for each class
	Draw  func(r *rand.Rand) (row []float64, class int)
}

// NewHead has classes with means 2·N(0, I) and unit noise, so that the optimum is I.
func NewHead(classes, d int) Head {
	means := normals(rand.New(rand.NewPCG(0, 3)), classes, d)
	floats.Scale(2, means.Data)

	return Head{means, func(r *rand.Rand) ([]float64, int) {
		class := r.IntN(classes)
		return minus(means.Data[class*d:][:d], normals(r, 1, d).Data), class
	}}
}

// Space is that of the precision matrices.
func (h Head) Space() geometry.Geometry {
	return geometry.AffineInvariant{Dim: h.Means.Cols, Matrices: h.Means.Rows}
}

// Loss returns the cross-entropy on so many new rows, and its gradient.
func (h Head) Loss(x []float64, r *rand.Rand, rows int) (loss float64, gradient []float64) {
	classes, d := h.Means.Rows, h.Means.Cols
	p, gradient := batch.Of(x, classes, d, d), make([]float64, len(x))
	logDets, inverses := make([]float64, classes), make([][]float64, classes)
	for k := range classes {
		logDets[k], _ = mat.LogDet(p.Sym(k))
		inverses[k] = inverse(p.At(k))
	}

	offsets, images := batch.New(classes, 1, d), batch.New(classes, 1, d)
	outer, logits := p.Clone(), make([]float64, classes)
	for range rows {
		row, class := h.Draw(r)
		for k := range classes {
			floats.SubTo(offsets.At(k), row, h.Means.Data[k*d:][:d])
		}
		batch.Mul(images, offsets, p)
		batch.Mul(outer, offsets.T(), offsets)
		for k := range logits {
			logits[k] = (logDets[k] - floats.Dot(images.At(k), offsets.At(k))) / 2
		}

		total := floats.LogSumExp(logits)
		loss += (total - logits[class]) / float64(rows)
		for k, logit := range logits {
			pull := math.Exp(logit - total)
			if k == class {
				pull--
			}
			floats.AddScaled(gradient[k*d*d:][:d*d], pull/2/float64(rows), inverses[k])
			floats.AddScaled(gradient[k*d*d:][:d*d], -pull/2/float64(rows), outer.At(k))
		}
	}
	return loss, gradient
}
