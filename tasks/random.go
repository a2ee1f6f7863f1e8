package tasks

import "math/bits"

// Key mixes a seed, a step number and whatever else identifies a mini-batch into one key.
// Different lists give unrelated keys, and a list's key never changes between versions.
func Key(parts ...uint64) uint64 {
	key := uint64(len(parts))
	for _, part := range parts {
		s := stream(key ^ part)
		key = s.next() + key*golden
	}
	return key
}

// A stream is the SplitMix64 generator of Steele, Lea and Flood. It costs nothing to seed and it
// inlines, which matters when a whole mini-batch is drawn in a microsecond.
type stream uint64

const golden = 0x9e3779b97f4a7c15

func (s *stream) next() uint64 {
	*s += golden
	z := uint64(*s)
	z = (z ^ z>>30) * 0xbf58476d1ce4e5b9
	z = (z ^ z>>27) * 0x94d049bb133111eb
	return z ^ z>>31
}

// below returns a number in [0, n), with a bias of at most n/2⁶⁴.
func (s *stream) below(n int) int {
	hi, _ := bits.Mul64(s.next(), uint64(n))
	return int(hi)
}
