package experiments

import (
	"fmt"
	"math"

	"github.com/spdopt/spdopt/model"
)

// A figure has the data that it needs and the work that adds its panels to the report.
type figure struct {
	number int
	needs  source
	run    func() error
}

func (l *lab) figures() []figure {
	return []figure{
		{5, source{}, l.nearness},
		{6, l.kylberg(), l.clustering},
		{7, l.mnist(), l.similarityOnMNIST},
		{8, l.cub(), l.similarityOnCUB},
		{9, l.kylberg(), l.ablations},
		{10, source{}, l.rates},
		{11, source{}, l.eigenvector},
	}
}

func (l *lab) nearness() error {
	for _, dim := range []int{2, quickOr(l, 4, 32)} {
		p, err := nearness(dim, l.env.Seed)
		if err != nil {
			return err
		}
		if _, err := l.run(study{name: "nearness", problems: p}); err != nil {
			return err
		}
	}
	return nil
}

func (l *lab) kylbergStudy() (study, error) {
	p, err := kylberg(l.env.Context, l.kylberg(), quickOr(l, 64, 512))
	return study{name: "Kylberg", problems: p}, err
}

func (l *lab) clustering() error {
	s, err := l.kylbergStudy()
	if err == nil {
		_, err = l.run(s)
	}
	return err
}

func (l *lab) similarityOnMNIST() error {
	dim, batchSize := quickOr(l, 8, 128), quickOr(l, 16, 160)
	p, err := mnist(l.env.Context, l.mnist(), dim, batchSize, quickOr(l, 300, math.MaxInt))
	if err == nil {
		_, err = l.run(study{name: "MNIST", problems: p, iters: 600})
	}
	return err
}

func (l *lab) similarityOnCUB() error {
	var tuned []rival
	for i, dim := range quickOr(l, []int{4, 8}, []int{128, 256}) {
		p, err := cub(l.env.Context, l.cub(), dim, quickOr(l, 16, 160))
		if err != nil {
			return err
		}
		s := study{name: "CUB", problems: p, iters: []int{150, 50}[i], seeds: 3, near: tuned}
		if tuned, err = l.run(s); err != nil {
			return err
		}
	}
	return nil
}

// ablations trains each architecture on Kylberg whole, and without each of three parts.
func (l *lab) ablations() error {
	s, err := l.kylbergStudy()
	if err != nil {
		return err
	}

	for _, arch := range []string{model.Paper, model.Frame} {
		variants := []variant{
			{label: "whole", Architecture: model.Architecture{Name: arch}},
			{label: "conventional LSTM", Architecture: model.Architecture{Name: arch, Conventional: true}},
			{label: "no pool", Architecture: model.Architecture{Name: arch}, noPool: true},
			{label: "no skip", Architecture: model.Architecture{Name: arch, NoSkip: true}},
		}
		solvers, err := l.learn(s, variants...)
		if err != nil {
			return err
		}

		for _, part := range s.parts() {
			c, err := l.compare(s, fmt.Sprintf("%s, %s", arch, part.name), part.family, rivals(solvers...))
			if err != nil {
				return err
			}
			for i, v := range variants {
				c.Solvers[i].Name = v.label
			}
		}
	}
	return nil
}
