package kernel

// Taylor polynomials of degree 8, 12 and 18 take three, four and five products (Bader, Blanes and Casas,
// "Computing the matrix exponential with an optimized Taylor polynomial approximation", 2019). Here all
// have one form, in which each of five factors is a combination of I, X, X², X³ and X⁶:
//
//	inner = left·right + inner₀,  exp X ≈ (inner + offset)·inner + result₀.
//
// The paper's constant terms are moved so that exp 0 is exactly I.
type taylor struct {
	reach        float64 // the spectral radius up to which it and its derivative are exact in float64
	powers       int     // how many it reads, I among them
	coefficients [planes * planes]float64
}

const (
	planeLeft = iota
	planeRight
	planeInner
	planeOffset
	planeResult
	planes
)

var (
	degree8 = taylor{0.038, 3, [...]float64{
		0, 0, 1, 0, 0,
		0, 0.019920476822239894, 0.004980119205559973, 0, 0,
		0, 0, 0.12255211501120747, 0, 0,
		2.9743072048476265, 0.8765009801785554, -0.04589946180001601, 0, 0,
		1, 1, 0.13549236135285064, 0, 0,
	}}
	degree12 = taylor{0.24, 4, [...]float64{
		0, -0.13181061013830184, -0.02027855540589259, -0.006759518468630863, 0,
		0, -0.13181061013830184, -0.02027855540589259, -0.006759518468630863, 0,
		0, 0.055, 0.09351801970842014, 0.00610743311326969, 0,
		5.679652535618167, 1.1993238729699403, 0.011788738403814922, 0.011087589636619105, 0,
		1, 0.6876191105410009, -0.1988161637650361, -0.04422604223985715, 0,
	}}
	degree18 = taylor{1.09, 5, [...]float64{
		0, -0.10036558103014462, -0.00802924648241157, -0.00089213849804573, 0,
		0, 0, -0.09233646193671186, -0.016936493900208172, -1.400867981820361e-05,
		0, -0.06764045190713819, 0.06759613017704597, 0.029555257042931552, -1.391802575160607e-05,
		-11.148502971774368, 1.680158138789062, 0.05717798464788655, -0.0069821012248805206, 3.349750170860705e-05,
		1, 0.24591022090110862, 1.3626670832081904, 0.4989210256916943, -0.0006409274300585366,
	}}
)

// reaches reports whether the polynomial serves a matrix X with ‖X²‖_F² = quartic. The fourth root of
// that is a bound on the spectral radius.
func (t *taylor) reaches(quartic float64) bool { return quartic <= t.reach*t.reach*t.reach*t.reach }

// cheapest is the lowest degree that reaches a matrix, or else the highest.
func cheapest(quartic float64) *taylor {
	switch {
	case degree8.reaches(quartic):
		return &degree8
	case degree12.reaches(quartic):
		return &degree12
	}
	return &degree18
}
