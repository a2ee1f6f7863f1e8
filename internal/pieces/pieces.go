// Package pieces says how a large stack of matrices is cut into pieces, and how much of it work then holds.
//
// The cut depends on the stack's shape alone. So the work gives the same bits for a file as for an array.
package pieces

import "github.com/spdopt/spdopt/internal/memory"

const (
	largeBytes = 32 << 20 // above which a stack is cut
	pieceBytes = 2 << 20

	// FewMatrices is the number that is never cut, however large they are: a sample would be most of them.
	FewMatrices = 32
)

// IsLarge reports whether n matrices of size d are worked on in pieces.
func IsLarge(n, d int) bool { return memory.Matrices(n, d) > largeBytes && n > FewMatrices }

// Length is the number of matrices of size d in a piece.
func Length(d int) int { return max(4, pieceBytes/(8*d*d)) }

// SampleLength is the number of a large stack's matrices that stand for it in a mean's Hessian.
func SampleLength(n, d int) int { return max(8, min(n/32, 2*Length(d))) }

// InHand is the number of a stack's matrices of which work holds copies at once.
func InHand(n, d int) int {
	if !IsLarge(n, d) {
		return n
	}
	return Length(d) + SampleLength(n, d)
}

// CopyMemory is the bytes of one copy of the matrices in hand.
func CopyMemory(n, d int) float64 { return memory.Matrices(InHand(n, d), d) }

// MeanMemory estimates the work of a mean that has so many matrices in hand. Each has a factor, eigenvectors, a Hessian
// and a projected copy. The rest is scratch.
func MeanMemory(inHand, d int) float64 { return memory.Matrices(4*inHand+30, d) }
