package metric

import (
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/work"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/train/estimate/internal/dense"
)

// Queries meet the known rows in tiles that stay in cache.
const (
	queryTile = 64
	knownTile = 512
)

// Neighbors labels rows by a vote of the k nearest known rows, which should be centred.
type Neighbors struct {
	Rows  batch.Matrices
	half  []float64 // of each row's squared length
	Class []int
	k     int
}

// NewNeighbors keeps the rows and their classes.
func NewNeighbors(rows batch.Matrices, class []int, k int) Neighbors {
	half := make([]float64, rows.Rows)
	for i := range half {
		half[i] = floats.Dot(dense.Row(rows, i), dense.Row(rows, i)) / 2
	}
	return Neighbors{rows, half, class, min(k, rows.Rows)}
}

type neighbor struct {
	rank  float64 // grows with the distance
	class int
}

// Vote returns each query's class, and fills in the shares of the votes unless they are nil.
func (n Neighbors) Vote(ctx context.Context, queries batch.Matrices, shares *mat.Dense) ([]int, error) {
	class := make([]int, queries.Rows)
	return class, work.Each(ctx, (queries.Rows+queryTile-1)/queryTile, func(tile int) error {
		first := tile * queryTile
		nearest := n.search(dense.Range(queries, first, min(first+queryTile, queries.Rows)))

		for i := range len(nearest) / n.k {
			voters, row := nearest[i*n.k:][:n.k], first+i
			class[row] = commonest(voters)
			if class[row] < 0 {
				return fault.Inputf("row %d is too far from the training rows for float64; check its units", row+1)
			}
			if shares != nil {
				share(shares.RawRowView(row), voters, class[row])
			}
		}
		return nil
	})
}

// search returns the k nearest known rows for each query. They are ranked by |x|²/2 − q·x, which is half the squared
// distance but for the query's own square.
func (n Neighbors) search(queries batch.Matrices) []neighbor {
	nearest := slices.Repeat([]neighbor{{math.Inf(1), -1}}, queries.Rows*n.k)
	buffer := make([]float64, queries.Rows*min(knownTile, n.Rows.Rows))
	for from := 0; from < n.Rows.Rows; from += knownTile {
		known := dense.Range(n.Rows, from, min(from+knownTile, n.Rows.Rows))
		dots := batch.Of(buffer[:queries.Rows*known.Rows], 1, queries.Rows, known.Rows)
		batch.Mul(dots, queries, known.T())
		for i := range queries.Rows {
			n.offer(nearest[i*n.k:(i+1)*n.k], from, dense.Row(dots, i))
		}
	}
	return nearest
}

// share sets each class's part of the votes. The others give up their last bit, so that the winner of a tie has the
// most.
func share(shares []float64, nearest []neighbor, winner int) {
	for _, a := range nearest {
		if a.class >= 0 {
			shares[a.class]++
		}
	}

	total := floats.Sum(shares)
	for k := range shares {
		shares[k] /= total
		if k != winner {
			shares[k] = math.Nextafter(shares[k], 0)
		}
	}
}

// offer updates a sorted list from a query's products with the known rows from one on.
func (n Neighbors) offer(nearest []neighbor, from int, dots []float64) {
	half, worst := n.half[from:][:len(dots)], nearest[n.k-1].rank
	for j, dot := range dots {
		if rank := half[j] - dot; rank < worst {
			place := n.k - 1
			for ; place > 0 && nearest[place-1].rank > rank; place-- {
				nearest[place] = nearest[place-1]
			}
			nearest[place] = neighbor{rank, n.Class[from+j]}
			worst = nearest[n.k-1].rank
		}
	}
}

func commonest(nearest []neighbor) (class int) {
	most := 0
	for i, a := range nearest {
		votes := 0
		for _, b := range nearest[i:] {
			if b.class == a.class {
				votes++
			}
		}
		if votes > most {
			most, class = votes, a.class
		}
	}
	return class
}

// eachRowsDistances visits each row, on all cores, with its squared distances to all of them.
func eachRowsDistances(ctx context.Context, x batch.Matrices, visit func(i int, squares []float64)) error {
	return work.Each(ctx, (x.Rows+queryTile-1)/queryTile, func(tile int) error {
		first := tile * queryTile
		squares := dense.SquaredDistances(dense.Range(x, first, min(first+queryTile, x.Rows)), x)
		for i := range squares.Rows {
			visit(first+i, dense.Row(squares, i))
		}
		return nil
	})
}
