// Package constrain minimises a loss under smooth constraints and an L1 penalty,
//
//	minimise  f(x) + Σⱼ wⱼ|xⱼ|   over x in a geometry,   subject to  lᵢ ≤ cᵢ(x) ≤ uᵢ,
//
// by the augmented Lagrangian method, or method of multipliers (Hestenes, 1969; Powell, 1969; for inequalities
// Rockafellar, 1973; on manifolds Liu and Boumal, 2020). Each scalar constraint has a multiplier λᵢ and a penalty
// parameter ρᵢ. With Πᵢ the projection onto [lᵢ, uᵢ], its residual is
//
//	rᵢ(x) = cᵢ(x) − Πᵢ(cᵢ(x) + λᵢ/ρᵢ).
//
// That is zero just if the constraint holds, and has no multiplier unless it is at a bound. A round of the method is
//
//	x  ← argmin L(x),  where  L(x) = f(x) + Σᵢ (λᵢrᵢ + ρᵢrᵢ²/2)     the subproblem, for any unconstrained solver
//	λᵢ ← λᵢ + ρᵢrᵢ(x)                                               the update of the multipliers
//
// and the ρᵢ grow if the residuals have not fallen enough. Since ∇L = ∇f + Σᵢ (λᵢ + ρᵢrᵢ)∇cᵢ, a minimum of L with no
// residual meets the Karush–Kuhn–Tucker conditions. The L1 penalty takes part as the constraints xⱼ = zⱼ, for a copy z
// of the point that bears the penalty.
//
// A run has converged when no residual is left, the solver calls x a minimum of L, and the multipliers balance ∇f. It
// is infeasible if no point is found for the rounds to begin from, and has stalled if they stop gaining.
//
// No unknown, constraint or loss has a preferred unit. Before each round the method measures three kinds of scale at
// the current point, and every tolerance and penalty parameter is a pure number times these:
//
//	an entry's size      the change of xⱼ that counts as a step of length 1
//	a constraint's unit  the change of cᵢ over such a step, which is the norm of its Riemannian gradient
//	the loss's scale     the change of f over such a step, by its slope or by its curvature
//
// The code has a few more words:
//
//	function      one of the user's constraints, which may have many values
//	row           one such value cᵢ, as it has one row of the Jacobian; the other kind is always a row of a matrix
//	term          what a row, or an entry with an L1 weight, adds to L
//	level         the |b| of a row that is linearised as a·x = b: a scale that the constraint itself states
//	imbalance     ∇f + Σᵢ λᵢ∇cᵢ, which is zero at the answer
//	force         that sum for one entry, but of absolute values, so that it does not cancel
//	plain number  an entry of a Euclidean part, whose size the point does not show
//	nominal size  an entry's size or, if it is on its way to zero, the size that it had
//	linear model  what stands in for a function that seems linear, to save its calls; it may fail further off
//
// The method, in the order to read it:
//
//	minimize.go     the state of a run, and its two phases
//	feasibility.go  phase one, which finds a point that meets the constraints
//	lagrangian.go   phase two: the rounds above, and the test of convergence
//	term.go, l1.go  what a constraint and the L1 penalty add to L
//	subproblem.go   L as a whole, and one run of the unconstrained solver
//	refine.go       further rounds, for what is too small for the solver to see
//	polish.go       the last small move, onto the constraints and the exact zeros
//	result.go       the figures of the result, and its note
//
// The scales are in scales.go. It takes the sizes of matrices from layout.go and nominal.go, and those of plain
// numbers from plain.go; stretch.go is the change of variables that gives the solver those sizes. The user's
// constraints are called through function.go, with differences.go for their Jacobians and linear.go to save calls.
package constrain
