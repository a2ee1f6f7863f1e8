package num

// CountFunc returns the number of items that pass a test.
func CountFunc[T any](items []T, test func(T) bool) (n int) {
	for _, item := range items {
		if test(item) {
			n++
		}
	}
	return n
}
