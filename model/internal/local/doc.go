// Package local is the test of convergence. It studies a loss near one point, from its gradients there, tells whether
// the point is a minimum in every direction, and finds a better one if it is not.
//
// A small gradient g proves nothing, since it depends on the units, and the curvatures may differ by many orders. The
// distance left to go is Newton's step,
//
//	v = −H⁻¹g,
//
// so a point is a minimum if no coordinate of v exceeds Target.Near, where a change of 1 is as large as the thing that
// it changes. The Hessian H is known only by its products with vectors, which are differences of the gradient, and
// the equation is solved by the Lanczos iteration (Nocedal and Wright, "Numerical Optimization", §7.1).
//
// That iteration finds the small curvatures last, and they hide the longest steps. So it is first tried on a problem
// whose answer is known, the probe: for a random displacement e, it solves Hx = He. The least curvature that it needs
// to find e again says how far to trust it on g. What it cannot find is flat, falling or mismeasured, and is then
// looked at directly.
//
// In the order to read it:
//
//	survey.go         the stages of the test
//	verdict.go        the quick look, which settles most points, and the close look, which settles the rest
//	probe.go          the probe
//	newton.go         the Lanczos iteration, and Newton's step from it
//	curvature.go      products with H, the gradient's noise, and the scaling that evens out the curvatures
//	improve.go        the search for a better point
//	collapsed.go      singular matrices, whose gradient vanishes at wrong points too
//	neighbourhood.go  the coordinates: of a definite matrix in cone.go, of numbers in plain.go, and else in surface.go
package local
