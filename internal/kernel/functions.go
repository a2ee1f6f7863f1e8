package kernel

import "math"

// Exp sets dst to exp(x).
func Exp(dst, x []float64) {
	need(len(x), dst)
	exp(dst[:len(x)], x)
}

func expGo(dst, x []float64) {
	for i, v := range x {
		dst[i] = math.Exp(v)
		if v > 709 {
			dst[i] = math.Exp(v-1) * math.E // math.Exp overflows early on amd64
		}
	}
}

// Log sets dst to log(x).
func Log(dst, x []float64) {
	need(len(x), dst)
	log(dst[:len(x)], x)
}

func logGo(dst, x []float64) {
	for i, v := range x {
		dst[i] = math.Log(v)
		if v < 0x1p-1022 {
			dst[i] = math.Log(v*0x1p54) - 54*math.Ln2 // math.Log is wrong at subnormals on amd64
		}
	}
}

// Sigmoid sets dst to 1/(1+exp(-x)). A result below 1e-307 may be 0.
func Sigmoid(dst, x []float64) {
	need(len(x), dst)
	sigmoid(dst[:len(x)], x)
}

// Tanh sets dst to tanh(x).
func Tanh(dst, x []float64) {
	need(len(x), dst)
	tanh(dst[:len(x)], x)
}

// split writes exp(x), for x from -708 to 710, as power·(p+q)/(p−q), with a power of two. The ratio
// q/p is the sixth convergent of the continued fraction of tanh, at half of what is left of x.
func split(x float64) (power, p, q float64) {
	const (
		rounder = 0x1.8p52 + 1023    // rounds to an integer, and leaves its exponent field in the low bits
		ln2High = 0x1.62e42fee00p-01 // short enough for exact multiples
	)
	rounded := x*(1/math.Ln2) + rounder
	k := rounded - rounder
	r := x - k*ln2High - k*(math.Ln2-ln2High)
	s := r * r
	return math.Float64frombits(math.Float64bits(rounded) << 52),
		1 + s*(5.0/44+s*(1.0/792+s*(1.0/665280))), r * (0.5 + s*(1.0/66+s*(1.0/15840)))
}

// clamp keeps a NaN, and is faster than min and max.
func clamp(x, low, high float64) float64 {
	if x < low {
		return low
	}
	if x > high {
		return high
	}
	return x
}

func sigmoidGo[T float](dst, x []T) {
	for i, v := range x {
		power, p, q := split(clamp(-float64(v), -50, 710))
		dst[i] = T((p - q) / ((p - q) + power*(p+q)))
	}
}

func tanhGo[T float](dst, x []T) {
	for i, v := range x {
		power, p, q := split(2 * clamp(float64(v), -20, 20))
		less, more := power-1, power+1
		dst[i] = T((less*p + more*q) / (more*p + less*q))
	}
}
