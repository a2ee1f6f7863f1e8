// Package splitmix has the random numbers of mini-batches, which never change between versions.
package splitmix

import "math/bits"

// A Stream is the SplitMix64 generator of Steele, Lea and Flood. It costs nothing to seed and it
// inlines, which matters when a whole mini-batch is drawn in a microsecond.
type Stream uint64

const golden = 0x9e3779b97f4a7c15

func (s *Stream) next() uint64 {
	*s += golden
	z := uint64(*s)
	z = (z ^ z>>30) * 0xbf58476d1ce4e5b9
	z = (z ^ z>>27) * 0x94d049bb133111eb
	return z ^ z>>31
}

// Below returns a number in [0, n), with a bias of at most n/2⁶⁴.
func (s *Stream) Below(n int) int {
	hi, _ := bits.Mul64(s.next(), uint64(n))
	return int(hi)
}

// Skip returns the stream as it will be after n numbers.
func (s Stream) Skip(n int) Stream { return s + Stream(n)*golden }

// Key mixes a list of numbers into one.
func Key(parts ...uint64) uint64 {
	key := uint64(len(parts))
	for _, part := range parts {
		s := Stream(key ^ part)
		key = s.next() + key*golden
	}
	return key
}
