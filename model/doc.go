// Package model holds the optimizers, classical and learned, behind the one interface [Optimizer].
// Package train runs, tunes and compares them.
//
// Every optimizer works in a moving frame. An [Iterate] keeps a factor A of each matrix M = AA', and
// writes a tangent vector ξ as S = A⁻¹ξA⁻ᵀ. There the Riemannian gradient is A'GA, the affine-invariant
// metric is the Frobenius product, the exponential map is A ← A·expm(S/2), and parallel transport along
// that step is the identity. Momentum and curvature pairs therefore need no transport, and M stays
// positive definite by construction.
package model
