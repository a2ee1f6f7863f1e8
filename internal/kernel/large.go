package kernel

import (
	"context"

	"github.com/spdopt/spdopt/internal/work"
)

const (
	// largeSize is the size of matrix above which the work on one is cut up, for the cache and for the cores.
	largeSize = 256
	// A tile of a large result has at most this many rows and columns, so that its part of A stays in the
	// second-level cache.
	tileSide = 384
)

// together runs n jobs on all cores. No result may depend on which thread has a job.
func together(n int, job func(i int)) {
	_ = work.Each(context.Background(), n, func(i int) error {
		job(i)
		return nil
	})
}

// spans cuts n into pieces of at most length, and runs those together.
func spans(n, length int, job func(from, to int)) {
	together((n+length-1)/length, func(i int) { job(i*length, min(n, (i+1)*length)) })
}

func (l *layout) isLarge() bool {
	products := float64(l.rows) * float64(l.cols) * float64(l.inner)
	return min(l.rows, l.cols, l.inner) >= 48 && products > largeSize*largeSize*largeSize
}

// tiles is blocks for large products. It sums each entry in the same order, so the cut changes no bit.
func (l layout) tiles(c, a, b []float64, transB, lower bool) {
	side := func(n int) (length, count int) {
		count = (n + tileSide - 1) / tileSide
		if count > 1 {
			count += count % 2 // as the number of cores mostly is
		}
		length = roundUp((n+count-1)/count, 32)
		return length, (n + length - 1) / length
	}
	height, down := side(l.rows)
	width, across := side(l.cols)
	bCol, bRow := 1, l.bRow
	if transB {
		bCol, bRow = bRow, bCol
	}

	for t := range l.n {
		together(down*across, func(tile int) {
			i, j := tile/across*height, tile%across*width
			if lower && j > i {
				return
			}

			s := work.Borrow()
			defer s.Release()
			part, depth := l, tiling[path].depth
			part.n = 1
			part.rows, part.cols = min(height, l.rows-i), min(width, l.cols-j)
			packed := s.Floats((part.rows + 8) * (depth + 8))

			for k := 0; k < l.inner; k += part.inner {
				part.inner, part.add = share(l.inner-k, depth, 4), l.add || k > 0
				part.aRow, part.aCol = part.inner|8, 1 // rows that are a power of two apart would evict each other
				if from := a[t*l.aStep+i*l.aRow+k*l.aCol:]; l.aCol == 1 {
					for r := range part.rows {
						copy(packed[r*part.aRow:], from[r*l.aRow:][:part.inner])
					}
				} else {
					transpose(packed, from, 1, part.inner, part.rows, part.aRow, l.aCol)
				}
				part.strips(c[t*l.cStep+i*l.cRow+j:], packed, b[t*l.bStep+k*bRow+j*bCol:], transB, lower && i == j)
			}
		})
	}
}
