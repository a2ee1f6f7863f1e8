package spd

// MeanMemory estimates the bytes that [Mean] needs for n matrices of size d, those included.
func MeanMemory(n, d int) float64 {
	return 8 * float64(d) * float64(d) * (5*float64(n) + 30)
}

// SqrtMemory estimates the bytes that [Sqrt] needs for a matrix of size d, that included.
func SqrtMemory(d int) float64 {
	return 8 * float64(d) * float64(d) * 12
}
