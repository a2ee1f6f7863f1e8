package spd

// The limits on input, which every package of this module shares.
const (
	// MaxDim is the largest size of a matrix.
	MaxDim = 4096
	// MaxBytes is the most that one array may hold, at eight bytes a number.
	MaxBytes int64 = 16 << 30
)
