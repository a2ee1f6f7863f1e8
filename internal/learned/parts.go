package learned

// A Number is one of the two precisions of a caller's arrays. The run itself is always in the higher.
type Number interface{ float32 | float64 }

// Parts are a value or a gradient, with a slice for each part of the geometry.
type Parts[T Number] [][]T

// gather copies a unit's share of each part to dst.
func (p Parts[T]) gather(dst []float64, sizes []int, unit int) {
	for i, size := range sizes {
		for k, x := range p[i][unit*size:][:size] {
			dst[k] = float64(x)
		}
		dst = dst[size:]
	}
}

// scatter undoes gather.
func (p Parts[T]) scatter(src []float64, sizes []int, unit int) {
	for i, size := range sizes {
		own := p[i][unit*size:][:size]
		for k := range own {
			own[k] = T(src[k])
		}
		src = src[size:]
	}
}

// holds reports whether a unit's share is the given one, in the parts' precision.
func (p Parts[T]) holds(value []float64, sizes []int, unit int) bool {
	for i, size := range sizes {
		for k, x := range p[i][unit*size:][:size] {
			if x != T(value[k]) {
				return false
			}
		}
		value = value[size:]
	}
	return true
}

func (p Parts[T]) isZero(sizes []int, unit int) bool {
	for i, size := range sizes {
		for _, x := range p[i][unit*size:][:size] {
			if x != 0 {
				return false
			}
		}
	}
	return true
}
