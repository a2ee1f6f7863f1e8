package synthetic

import (
	"fmt"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/internal/num"
	"github.com/spdopt/spdopt/internal/work"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/tasks"
)

const (
	headClasses = 6
	headDim     = 3
	headRows    = 96
)

// A head is a softmax over classes that each have a precision matrix P, with the logits (log det P − e'Pe)/2 for a
// row's offset e from the class's mean. The labels are drawn from the softmax at P = I, so that is the optimum.
type head struct {
	offsets batch.Matrices // of all the rows, for each class
	truth   []float64      // each row's probability of each class
	stretch []float64      // as a problem's, for each class
	batch   int
}

func newHead(r source) head {
	h := head{offsets: batch.New(headClasses, headRows, headDim), batch: int(r.logUniform(4, 64))}

	means := r.normal(headClasses, headDim).Data
	floats.Scale(r.logUniform(0.5, 2), means)
	for row := range headRows {
		x := r.normal(1, headDim).Data
		floats.Add(x, means[row%headClasses*headDim:][:headDim])

		logits := make([]float64, headClasses)
		for k := range logits {
			e := floats.SubTo(h.offsets.At(k)[row*headDim:][:headDim], x, means[k*headDim:][:headDim])
			logits[k] = -floats.Dot(e, e) / 2
		}
		floats.AddConst(-floats.LogSumExp(logits), logits)
		h.truth = append(h.truth, exps(logits)...)
	}

	width := r.logUniform(0.03, 3)
	for range headClasses {
		h.stretch = append(h.stretch, stretchOf(r.centred(headDim, width, width*r.NormFloat64()/2))...)
	}
	return h
}

func heads(members int, seed uint64, number int) tasks.Family {
	all := make([]head, members)
	for i := range all {
		all[i] = newHead(sourceOf(seed, number, i))
	}

	sample := func(key *uint64) tasks.Losses {
		return func(loss []float64, grad, x tasks.Point, members []int) {
			for i, k := range members {
				loss[i] = all[k].loss(
					grad.Share(i, len(members)).Matrices.Data,
					x.Share(i, len(members)).Matrices.Data,
					key,
				)
			}
		}
	}
	return tasks.Family{
		Name:        "synthetic",
		Dim:         headDim,
		Matrices:    headClasses,
		Members:     members,
		Fingerprint: fmt.Sprint(seed, number, "heads"),
		Full:        func() tasks.Sample { return sample(nil) },
		Draw:        func(key uint64) tasks.Sample { return sample(&key) },
	}
}

// labels returns the rows of a mini-batch, and each one's probability of each class. With no key they are all, and the
// truth.
func (h head) labels(key *uint64) (rows []int, labels []float64) {
	if key == nil {
		return num.Sequence(0, headRows), h.truth
	}

	labels = make([]float64, h.batch*headClasses)
	for i := range h.batch {
		draw := tasks.Key(*key, uint64(i))
		row, luck := int(draw%headRows), float64(draw>>11)/(1<<53)

		sums := floats.CumSum(make([]float64, headClasses), h.truth[row*headClasses:][:headClasses])
		class, _ := slices.BinarySearch(sums, luck)
		rows, labels[i*headClasses+min(class, headClasses-1)] = append(rows, row), 1
	}
	return rows, labels
}

// loss is the mean divergence of the softmax from the labels. The gradient may be nil.
func (h head) loss(gradient, x []float64, key *uint64) (loss float64) {
	memory := work.Borrow()
	defer memory.Release()
	rows, labels := h.labels(key)
	stack := func(rows int) batch.Matrices {
		return batch.Of(memory.Floats(headClasses*rows*headDim), headClasses, rows, headDim)
	}

	p, offsets, images := stack(headDim), stack(len(rows)), stack(len(rows))
	floats.MulTo(p.Data, x, h.stretch)
	for k := range headClasses {
		for i, row := range rows {
			copy(offsets.At(k)[i*headDim:], h.offsets.At(k)[row*headDim:][:headDim])
		}
	}
	batch.Mul(images, offsets, p)

	s, inverses := newScratch(memory, headDim), stack(headDim)
	var logDets, logits, pulls [headClasses]float64
	for k := range logDets {
		logDets[k] = s.invert(p.Slice(k, k+1))
		copy(inverses.At(k), s.a.Data)
	}

	for i := range rows {
		of := func(m batch.Matrices, k int) []float64 { return m.At(k)[i*headDim:][:headDim] }
		for k := range logits {
			logits[k] = (logDets[k] - floats.Dot(of(images, k), of(offsets, k))) / 2
		}
		floats.AddConst(-floats.LogSumExp(logits[:]), logits[:])

		for k, label := range labels[i*headClasses:][:headClasses] {
			if label > 0 {
				loss += label * (math.Log(label) - logits[k])
			}
			pull := (math.Exp(logits[k]) - label) / 2 / float64(len(rows))
			pulls[k] += pull
			floats.ScaleTo(of(images, k), -pull, of(offsets, k))
		}
	}

	if gradient != nil {
		batch.MulSym(p, offsets.T(), images)
		for k, pull := range pulls {
			floats.AddScaled(p.At(k), pull, inverses.At(k))
		}
		floats.MulTo(gradient, p.Data, h.stretch)
	}
	return loss/float64(len(rows)) + 1e-12 // which rounding does not take below zero
}
