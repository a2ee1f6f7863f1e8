package tasks

import (
	"fmt"
	"testing"

	"github.com/spdopt/spdopt/ops/batch"
)

// BenchmarkDrawAndEvaluate times one inner step's share of meta-training: a mini-batch for m matrices.
func BenchmarkDrawAndEvaluate(b *testing.B) {
	random := seeded(1)
	for _, c := range []struct {
		f Family
		m int
	}{
		{must(Nearness(NearnessOptions{Dim: 2, Members: 256})), 128},
		{must(Nearness(NearnessOptions{Dim: 32, Members: 256})), 128},
		{must(Clustering(someSPD(b, 2560, 5, random), someClasses(2560, 20, random), 512)), 20},
		{must(Similarity(someRows(1200, 24, random), someClasses(1200, 10, random), 160)), 12},
		{must(Similarity(someRows(5000, 128, random), someClasses(5000, 10, random), 160)), 12},
	} {
		b.Run(fmt.Sprintf("%s-%d", c.f.Name, c.f.Dim), func(b *testing.B) {
			m, members := someSPD(b, c.m, c.f.Dim, random), someClasses(c.m, c.f.Members, random)
			loss, grad := make([]float64, c.m), m.Clone()
			b.ReportAllocs()
			for key := uint64(0); b.Loop(); key++ {
				c.f.Draw(key).Losses(loss, Point{Matrices: grad}, Point{Matrices: m}, members)
			}
		})
	}
}

func BenchmarkFullSimilarity(b *testing.B) {
	for _, c := range []struct{ n, d int }{{600, 24}, {1200, 24}, {10000, 128}} {
		b.Run(fmt.Sprintf("%dx%d", c.n, c.d), func(b *testing.B) {
			random := seeded(1)
			f := must(Similarity(someRows(c.n, c.d, random), someClasses(c.n, 10, random), 160))
			m := someSPD(b, 1, c.d, random)
			loss, _ := evaluate(f.Full(), m, 0)
			for grad := batch.New(1, c.d, c.d); b.Loop(); {
				f.Full().Losses(loss, Point{Matrices: grad}, Point{Matrices: m}, []int{0})
			}
		})
	}
}
