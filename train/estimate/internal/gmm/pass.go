package gmm

import (
	"context"
	"math"

	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/internal/work"
	"github.com/spdopt/spdopt/ops/batch"
)

const (
	// chunkFloats is the size of a chunk's rows in all the components' frames, which stay in cache.
	chunkFloats = 48 << 10
	maxBlocks   = 64
	// negligible is the responsibility below which a row is left out of a component's sums. With many
	// columns that is most rows, and what they would add is far below any tolerance.
	negligible = 1e-9
)

// A pass evaluates a model on all rows. Threads take blocks of rows, and work through them in chunks.
// The sizes of both depend on the shapes alone, so that sums are grouped alike on every machine.
type pass struct {
	x       *mat.Dense
	centre  []float64
	inverse batch.Matrices // L⁻¹ for each component
	frames  batch.Matrices // the same, transposed and side by side: one product takes y to every frame
	offset  []float64      // the logarithm of each component's weight and normalising constant

	blocks, chunkRows int
}

func newPass(m Model, x *mat.Dense) *pass {
	n, d := x.Dims()
	k := len(m.Weights)
	p := &pass{x: x, centre: m.Centre, inverse: batch.New(k, d+1, d+1), offset: make([]float64, k)}
	p.blocks, p.chunkRows = layout(n, d, k)
	batch.InvertLower(p.inverse, m.Factors)
	p.frames = batch.Of(p.inverse.Data, 1, k*(d+1), d+1).T().Clone()
	for c, weight := range m.Weights {
		// The last term makes up for the leading 1 of y.
		p.offset[c] = math.Log(weight) - m.logDet(c) - float64(d)/2*math.Log(2*math.Pi) + 0.5
	}
	return p
}

func layout(n, d, k int) (blocks, chunkRows int) {
	// A block has sums of its own, and must be long enough to be worth them.
	return min(max(n/max(512, 8*d), 1), maxBlocks), min(max(chunkFloats/(k*(d+1)), 96), 384, n)
}

// run calls visit with each chunk, evaluated, and the number of its block. Those of a block come in order.
func (p *pass) run(ctx context.Context, visit func(block int, c *chunk)) error {
	n, _ := p.x.Dims()
	return work.Each(ctx, p.blocks, func(block int) error {
		c, end := chunk{listed: make([]int, p.chunkRows)}, (block+1)*n/p.blocks
		for from := block * n / p.blocks; from < end && ctx.Err() == nil; from += p.chunkRows {
			s := work.Borrow()
			c.evaluate(s, p, from, min(p.chunkRows, end-from))
			visit(block, &c)
			s.Release()
		}
		return nil
	})
}

// sums returns the log-likelihood and, if asked, each component's Σ r z z' over the responsibilities r.
func (p *pass) sums(ctx context.Context, wantMoments bool) (logLikelihood float64, moments batch.Matrices, err error) {
	likelihoods, parts := make([]float64, p.blocks), make([]batch.Matrices, p.blocks)
	err = p.run(ctx, func(block int, c *chunk) {
		likelihoods[block] += floats.Sum(c.logDensity)
		if wantMoments {
			if parts[block].Data == nil {
				parts[block] = batch.New(p.inverse.N, p.inverse.Rows, p.inverse.Cols)
			}
			c.addMoments(parts[block])
		}
	})
	if err != nil {
		return math.NaN(), batch.Matrices{}, err
	}
	for _, part := range parts[1:] {
		floats.Add(parts[0].Data, part.Data)
	}
	return floats.Sum(likelihoods), parts[0], nil
}

// A chunk is a run of rows, and what a model makes of them.
type chunk struct {
	from       int
	y          []float64 // the lifted rows; later, scratch
	z          []float64 // for each row, its image in each component's frame
	share      []float64 // for each row, the components' responsibilities times its total
	total      []float64
	logDensity []float64
	listed     []int
	moment     []float64
}

// evaluate finds each row's log-density, log Σ_k exp(offset_k − |z_k|²/2), and the terms of that sum.
func (c *chunk) evaluate(s *work.Scratch, p *pass, from, rows int) {
	k, width := len(p.offset), len(p.centre)+1
	y := s.Floats(rows * width)
	z := s.Floats(rows * k * width)
	share := s.Floats(rows * k)
	moment := s.Floats(width * width)
	top, total := s.Floats(rows), s.Floats(rows)
	*c = chunk{from: from, y: y, z: z, share: share, total: total, logDensity: top, listed: c.listed, moment: moment}

	for i := range rows {
		y[i*width] = 1
		floats.SubTo(y[i*width+1:(i+1)*width], p.x.RawRowView(from+i), p.centre)
	}
	batch.Mul(batch.Of(z, 1, rows, k*width), batch.Of(y, 1, rows, width), p.frames)
	batch.Mul(batch.Of(share, rows*k, 1, 1), batch.Of(z, rows*k, 1, width), batch.Of(z, rows*k, width, 1)) // |z|²

	// Each row's largest term is taken out of its sum, which keeps the exponentials in range.
	for i := range rows {
		row, most := share[i*k:][:k], math.Inf(-1)
		for j, offset := range p.offset {
			row[j] = offset - row[j]/2
			most = max(most, row[j])
		}
		for j, v := range row {
			row[j] = max(v-most, -100) // an exponential that underflows is slow
		}
		top[i] = most
	}

	batch.Exp(share, share)
	for i := range total {
		total[i] = floats.Sum(share[i*k:][:k])
	}
	batch.Log(y[:rows], total)
	floats.Add(top, y[:rows])
}

func (c *chunk) addMoments(sums batch.Matrices) {
	k, width := sums.N, sums.Rows
	moment := batch.Of(c.moment, 1, width, width)
	for j := range k {
		// List the rows first: a branch around the work itself would be mispredicted.
		listed, rows := c.listed[:len(c.total)], 0
		for i := range listed {
			listed[rows] = i
			if c.share[i*k+j] > negligible {
				rows++
			}
		}

		for to, i := range listed[:rows] {
			floats.ScaleTo(c.y[to*width:][:width], math.Sqrt(c.share[i*k+j]/c.total[i]), c.z[(i*k+j)*width:][:width])
		}
		if rows > 0 {
			scaled := batch.Of(c.y[:rows*width], 1, rows, width)
			batch.MulSym(moment, scaled.T(), scaled)
			floats.Add(sums.At(j), moment.Data)
		}
	}
}
