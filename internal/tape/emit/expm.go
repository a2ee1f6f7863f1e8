package emit

import "math"

// A tape has no branch, so the exponential is a Taylor series whose degree suits a known bound on the eigenvalues:
//
//	exp X = (p(X/2ˢ))^(2ˢ),  p(Y) = B₀ + Y⁴(B₁ + Y⁴(B₂ + …))
//
// where each B is a combination of I, Y, Y² and Y³ (Paterson and Stockmeyer, 1973).
const (
	seriesReach = 1.5   // of Y's eigenvalues. Past it, a squaring takes fewer levels than more terms do
	seriesError = 2e-15 // the first term that the derivative leaves out
	blockTerms  = 4
)

// A dual is a stack with its derivative along some direction, which is zero where none is wanted.
type dual struct{ value, slope Matrix }

func (x dual) times(y dual) dual {
	n := x.value.Rows / x.value.Cols
	mul := func(a, b Matrix) Matrix { return a.Batch(n).Times(b.Batch(n)).Tall() }

	product := dual{mul(x.value, y.value), x.slope}
	if !x.slope.zero() {
		product.slope = Add(mul(x.slope, y.value), mul(x.value, y.slope))
	}
	return product
}

func (x dual) scale(alpha float64) dual { return dual{x.value.Scale(alpha), x.slope.Scale(alpha)} }

func sumOf(terms ...dual) dual {
	var values, slopes []Matrix
	for _, x := range terms {
		values, slopes = append(values, x.value), append(slopes, x.slope)
	}
	return dual{Add(values...), Add(slopes...)}
}

// Expm is the exponential of each symmetric matrix of a stack, whose eigenvalues are within the radius.
func Expm(x Matrix, radius float64) Matrix { return series(dual{x, x.Scale(0)}, radius).value }

// ExpmDerivative is the change of [Expm] along e.
func ExpmDerivative(x, e Matrix, radius float64) Matrix { return series(dual{x, e}, radius).slope }

func series(x dual, radius float64) dual {
	squarings := max(0, int(math.Ceil(math.Log2(radius/seriesReach))))
	shrink := math.Ldexp(1, -squarings)
	y := x.scale(shrink)

	square := y.times(y)
	powers := []dual{{IdentityLike(x.value), x.slope.Scale(0)}, y, square, square.times(y)}
	fourth := square.times(square)
	block := func(degree int) dual {
		terms := make([]dual, blockTerms)
		for k := range terms {
			terms[k] = powers[k].scale(1 / factorial(degree+k))
		}
		return sumOf(terms...)
	}

	degree := blockTerms
	for math.Pow(radius*shrink, float64(degree))/factorial(degree) > seriesError {
		degree += blockTerms
	}

	sum := sumOf(fourth.scale(1/factorial(degree)), block(degree-blockTerms))
	for degree -= 2 * blockTerms; degree >= 0; degree -= blockTerms {
		sum = sumOf(fourth.times(sum), block(degree))
	}

	for range squarings {
		sum = sum.times(sum)
	}
	return sum
}

func factorial(n int) float64 { return math.Gamma(float64(n + 1)) }
