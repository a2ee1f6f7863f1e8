package geometry

import "fmt"

// Product returns the space whose points have a part from each of the factors, in order. Their sizes and
// kinds may differ. The metric is the sum of theirs.
func Product(factors ...Geometry) Geometry {
	var p product
	var next Factor
	for _, g := range factors {
		if g == nil {
			return product{{}} // for Validate to refuse
		}
		for _, f := range Factors(g) {
			value, own, tangent := Sizes(f.Geometry)
			next = Factor{f.Geometry, next.value.then(value), next.own.then(own), next.tangent.then(tangent)}
			p = append(p, next)
		}
	}
	return p
}

// A Factor is one of the geometries of a [Product], with its place in the product's points and vectors.
type Factor struct {
	Geometry
	value, own, tangent span
}

type span struct{ from, to int }

func (s span) then(n int) span          { return span{s.to, s.to + n} }
func (s span) of(x []float64) []float64 { return x[s.from:s.to:s.to] }

// Factors lists the factors of a product. Any other geometry is its own only factor.
func Factors(g Geometry) []Factor {
	switch g := g.(type) {
	case product:
		return g
	case standard:
		return g.product
	}
	value, own, tangent := Sizes(g)
	return []Factor{{g, span{0, value}, span{0, own}, span{0, tangent}}}
}

// Point views the factor's part of a point of the product.
func (f Factor) Point(x Point) Point { return Point{f.value.of(x.Value), f.own.of(x.Own)} }

// Tangent views the factor's part of a tangent vector of the product.
func (f Factor) Tangent(v []float64) []float64 { return f.tangent.of(v) }

type product []Factor

func (p product) Parts() (parts []Part) {
	for _, f := range p {
		parts = append(parts, f.Parts()...)
	}
	return parts
}

func (p product) Place(x Point) error {
	for i, f := range p {
		if err := f.Place(f.Point(x)); err != nil && len(p) > 1 {
			return fmt.Errorf("part %d: %w", i+1, err)
		} else if err != nil {
			return err
		}
	}
	return nil
}

func (p product) Project(v []float64, x Point) {
	for _, f := range p {
		f.Project(f.Tangent(v), f.Point(x))
	}
}

func (p product) Inner(x Point, u, v []float64) (sum float64) {
	for _, f := range p {
		sum += f.Inner(f.Point(x), f.Tangent(u), f.Tangent(v))
	}
	return sum
}

func (p product) Gradient(dst []float64, x Point, euclidean []float64) {
	for _, f := range p {
		f.Gradient(f.Tangent(dst), f.Point(x), f.value.of(euclidean))
	}
}

func (p product) Retract(dst, x Point, v []float64) bool {
	for _, f := range p {
		if !f.Retract(f.Point(dst), f.Point(x), f.Tangent(v)) {
			return false
		}
	}
	return true
}

func (p product) Transport(v []float64, from, to Point) {
	for _, f := range p {
		f.Transport(f.Tangent(v), f.Point(from), f.Point(to))
	}
}

func (p product) bound(x Point, v []float64, radius float64) {
	for _, f := range p {
		Bound(f.Geometry, f.Point(x), f.Tangent(v), radius)
	}
}

// Default is the geometry of a problem that names none: the matrices and then, unless its length is zero,
// a Euclidean vector.
func Default(matrices AffineInvariant, vector int) Geometry {
	if vector == 0 {
		return matrices
	}
	return standard{Product(matrices, Euclidean{Rows: vector}).(product), matrices}
}

// standard is a product whose metric takes one pass over both factors.
type standard struct {
	product
	matrices AffineInvariant
}

func (s standard) Inner(x Point, u, v []float64) float64 { return s.matrices.Inner(x, u, v) }
func (s standard) norm(v []float64) float64              { return s.matrices.norm(v) }
