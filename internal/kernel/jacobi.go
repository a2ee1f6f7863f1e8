package kernel

import (
	"math"
	"slices"
	"sync"

	"github.com/spdopt/spdopt/internal/work"
)

// Jacobi's method works on as many matrices at once as four registers have lanes. An entry is one
// value from each matrix, so that every step is the same arithmetic in all vector lanes. It finds the
// small eigenvalues of a badly scaled positive definite matrix to full relative accuracy.
const (
	twinLanes   = 16 // the matrices that the Go twins take at once
	planUnit    = 32 // offsets for each entry, so that an offset times the lanes of a register is in bytes
	jacobiLimit = 12 // the largest size for which it is the faster method
	maxSweeps   = 60 // ten is usual
)

// jacobiPlans has for each size the rotations of one sweep, as offsets into
// the matrix followed by its vectors: the entries pp, qq and pq, then the pairs of entries to rotate, the matrix's
// first. The order is a round-robin tournament, in which consecutive rotations do not wait for each other.
var jacobiPlans = sync.OnceValue(func() (plans [jacobiLimit + 1][]uint16) {
	for d := 2; d <= jacobiLimit; d++ {
		plans[d] = jacobiPlan(d)
	}
	return plans
})

func jacobiPlan(d int) (plan []uint16) {
	entry := func(i, j int) uint16 { return uint16((i*d + j) * planUnit) }
	lower := func(i, j int) uint16 { return entry(max(i, j), min(i, j)) }

	rounds := d - 1 + d%2
	for round := range rounds {
		for seat := d % 2; seat <= rounds/2; seat++ {
			p, q := (round+seat)%rounds, (round+rounds-seat)%rounds
			if seat == 0 {
				q = d - 1
			}

			plan = append(plan, lower(p, p), lower(q, q), lower(p, q))
			for k := range d {
				if k != p && k != q {
					plan = append(plan, lower(p, k), lower(q, k))
				}
			}
			for k := range d {
				plan = append(plan, entry(d+p, k), entry(d+q, k))
			}
		}
	}
	return plan
}

func jacobi(s *work.Scratch, out spectra, a []float64, n int) {
	lanes := 4 * tiling[path].lanes
	d, size := out.d, out.d*out.d
	both := s.Floats(2 * size * lanes)
	values, scales := s.Floats(d*lanes), s.Floats(lanes)
	matrix, vectors := both[:size*lanes], both[size*lanes:]
	plan, cols := jacobiPlans()[d], d
	if out.vectors == nil {
		cols = 0
	}

	for from := 0; from < n; from += lanes {
		count, out := min(lanes, n-from), out.from(from)
		if count < lanes {
			clear(matrix)
		}
		transpose(matrix, a[from*size:], 1, count, size, lanes, size)
		jacobiScale(matrix, scales, count)
		clear(vectors[:cols*d*lanes])
		for i := range cols {
			copy(vectors[i*(d+1)*lanes:], ones[:lanes])
		}

		for sweep, rotated := 0, d > 1; rotated && sweep < maxSweeps; sweep++ {
			rotated = jacobiSweep(both, plan, 4*d-1, d-2+cols, count)
		}

		for i := range d {
			hadamard(values[i*lanes:][:lanes], matrix[i*(d+1)*lanes:], scales)
		}
		jacobiSort(values, vectors, d, cols, count)
		transpose(out.values, values, 1, d, count, d, lanes)
		if cols > 0 {
			transpose(out.vectors, vectors, 1, size, count, size, lanes)
		}
		for i, scale := range scales[:count] {
			if scale > math.MaxFloat64 {
				out.from(i).fail()
			}
		}
	}
}

var ones = slices.Repeat([]float64{1}, 4*tiling[avx512].lanes)

// jacobiScaleGo divides each matrix by the power of two of its largest entry, which is infinite if
// any entry is not finite. It also turns −0 into 0, whose sign would choose a rotation's direction.
func jacobiScaleGo(a, scales []float64, lanes int) {
	for l := range lanes {
		most := uint64(1 << 52)
		for i := l; i < len(a); i += twinLanes {
			most = max(most, math.Float64bits(a[i])&(0x7ff<<52))
		}
		scales[l] = math.Float64frombits(most)
		for i, inverse := l, 1/scales[l]; i < len(a); i += twinLanes {
			a[i] = a[i]*inverse + 0
		}
	}
}

// jacobiSweepGo follows a plan whose rotations are step apart, and reports whether any was needed.
func jacobiSweepGo(work []float64, plan []uint16, step, pairs, lanes int) (rotated bool) {
	for ; len(plan) > 0; plan = plan[step:] {
		for l := range lanes {
			at := func(offset uint16) *float64 { return &work[int(offset)*twinLanes/planUnit+l] }
			pp, qq := *at(plan[0]), *at(plan[1])
			off := *at(plan[2])
			*at(plan[2]) = 0
			if !(off*off > math.Abs(pp*qq)*negligible+tiny) {
				continue
			}
			rotated = true

			// The tangent t of the smaller angle that makes the entry pq zero.
			gap := qq - pp
			t := 2 * off / (gap + math.Copysign(math.Sqrt(gap*gap+4*off*off), gap))
			c := 1 / math.Sqrt(1+t*t)
			s := t * c

			*at(plan[0]), *at(plan[1]) = pp-t*off, qq+t*off
			for pair := plan[3:][:2*pairs]; len(pair) > 1; pair = pair[2:] {
				x, y := at(pair[0]), at(pair[1])
				*x, *y = c**x-s**y, s**x+c**y
			}
		}
	}
	return rotated
}

// jacobiSortGo is a bubble sort of the d values, and with them the rows of cols entries of vectors.
func jacobiSortGo(values, vectors []float64, d, cols, lanes int) {
	for pass := d - 1; pass > 0; pass-- {
		for i := range pass {
			for l := range lanes {
				if v := values[i*twinLanes+l:]; v[twinLanes] < v[0] {
					v[0], v[twinLanes] = v[twinLanes], v[0]
					for k := i * cols; k < (i+1)*cols; k++ {
						p, q := k*twinLanes+l, (k+cols)*twinLanes+l
						vectors[p], vectors[q] = vectors[q], vectors[p]
					}
				}
			}
		}
	}
}
