package kernel

// Add sets dst to a + b.
func Add(dst, a, b []float64) {
	need(len(dst), a, b)
	add(dst, a, b)
}

func addGo(dst, a, b []float64) {
	a, b = a[:len(dst)], b[:len(dst)]
	for i := range dst {
		dst[i] = a[i] + b[i]
	}
}

// Hadamard sets dst to the elementwise product of a and b.
func Hadamard(dst, a, b []float64) {
	need(len(dst), a, b)
	hadamard(dst, a, b)
}

func hadamardGo[T float](dst, a, b []T) {
	a, b = a[:len(dst)], b[:len(dst)]
	for i := range dst {
		dst[i] = a[i] * b[i]
	}
}

// Axpy adds alpha x to dst.
func Axpy(dst []float64, alpha float64, x []float64) {
	need(len(dst), x)
	axpy(dst, alpha, x)
}

func axpyGo(dst []float64, alpha float64, x []float64) {
	for i, v := range x[:len(dst)] {
		dst[i] += alpha * v
	}
}

// AxpyEach cuts x into as many equal blocks as there are factors, and adds each to dst, times its own.
func AxpyEach(dst, factors, x []float64) {
	const short = 16 // entries, for which a call of the vector kernel takes longer than the loop
	need(len(x), dst)
	size := len(x) / len(factors)

	for k, factor := range factors {
		if size < short {
			axpyGo(dst[k*size:][:size], factor, x[k*size:])
		} else {
			axpy(dst[k*size:][:size], factor, x[k*size:])
		}
	}
}

// Scale sets dst to alpha x.
func Scale(dst []float64, alpha float64, x []float64) {
	need(len(dst), x)
	scaleEach(dst, []float64{alpha}, x, len(dst))
}

// ScaleEach cuts x into as many equal blocks as there are factors, and multiplies each by its own.
func ScaleEach(dst, factors, x []float64) {
	need(len(x), dst)
	switch len(factors) {
	case 0:
	case len(x):
		hadamard(dst[:len(x)], factors, x)
	default:
		scaleEach(dst, factors, x, len(x)/len(factors))
	}
}

func scaleEachGo(dst, factors, x []float64, size int) {
	for i, f := range factors {
		to := dst[i*size:][:size]
		for j, v := range x[i*size:][:size] {
			to[j] = f * v
		}
	}
}

// Dot returns the inner product of a and b.
func Dot(a, b []float64) float64 {
	need(len(a), b)
	var sum [1]float64
	dotEach(sum[:], a, b, len(a))
	return sum[0]
}

// DotEach cuts a and b into as many equal blocks as dst has values, and stores their inner products.
func DotEach(dst, a, b []float64) {
	need(len(a), b)
	switch len(dst) {
	case 0:
	case len(a):
		hadamard(dst, a, b)
	default:
		dotEach(dst, a, b, len(a)/len(dst))
	}
}

func dotEachGo(dst, a, b []float64, size int) {
	for i := range dst {
		x, y := a[i*size:][:size], b[i*size:][:size]
		var even, odd float64
		for j := 1; j < size; j += 2 {
			even += x[j-1] * y[j-1]
			odd += x[j] * y[j]
		}
		if size%2 == 1 {
			even += x[size-1] * y[size-1]
		}
		dst[i] = even + odd
	}
}
