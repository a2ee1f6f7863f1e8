package num

// FirstNotFinite returns the place of the first entry that is infinite or NaN, or -1.
func FirstNotFinite(x []float64) int {
	for i, v := range x {
		if !Finite(v) {
			return i
		}
	}
	return -1
}
