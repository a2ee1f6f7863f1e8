package model

import (
	"math"

	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/tasks"
	"gonum.org/v1/gonum/floats"
)

// tangent is a Point whose matrices and vector lie in one slice, so that vector arithmetic is one call.
type tangent struct {
	tasks.Point
	data []float64
}

func (it *Iterate) newTangent() tangent {
	p := &it.problem
	n := p.Matrices * p.Dim * p.Dim
	data := make([]float64, n+p.Vector)
	return tangent{tasks.Point{Matrices: batch.Of(data[:n:n], p.Matrices, p.Dim, p.Dim), Vector: data[n:]}, data}
}

// inner is the metric of the product manifold, in which each matrix counts by its weight.
func (it *Iterate) inner(a, b tangent) float64 {
	if it.problem.Weights == nil {
		return floats.Dot(a.data, b.data)
	}
	sum := floats.Dot(a.Vector, b.Vector)
	for k, w := range it.problem.Weights {
		sum += w * floats.Dot(a.Matrices.At(k), b.Matrices.At(k))
	}
	return sum
}

// norm is the length that goes with inner. It neither overflows nor underflows.
func (it *Iterate) norm(a tangent) float64 {
	if it.problem.Weights == nil {
		return floats.Norm(a.data, 2)
	}
	norm := floats.Norm(a.Vector, 2)
	for k, w := range it.problem.Weights {
		norm = math.Hypot(norm, math.Sqrt(w)*floats.Norm(a.Matrices.At(k), 2))
	}
	return norm
}

// longest returns the largest Frobenius norm among the matrices of a step, or NaN if one is NaN.
func longest(s batch.Matrices) float64 {
	var square float64
	for k := range s.N {
		square = max(square, floats.Dot(s.At(k), s.At(k)))
	}
	return math.Sqrt(square)
}

func isFinite(x float64) bool { return x-x == 0 }

// allFinite relies on NaN and ±Inf surviving a sum, which is vectorised where a test of each is not.
func allFinite(x []float64) bool { return isFinite(floats.Sum(x)) }
