package model

import (
	"github.com/spdopt/spdopt/graph"
	"github.com/spdopt/spdopt/internal/num"
	"github.com/spdopt/spdopt/model/archive"
)

// The weights file has the Architecture as its settings, and an array for each weight of the rule.
const (
	weightsKind    = "optimizer"
	weightsVersion = 2
)

// Save writes the optimizer to a safetensors file. A failure leaves an older file whole.
func (o *Learned) Save(path string) error {
	f, err := archive.New(weightsKind, weightsVersion, o.architecture)
	if err != nil {
		return err
	}
	for _, w := range o.rule.Weights {
		f.Put(w.Name, w.Data, w.Shape...)
	}
	return f.Write(path)
}

// Load opens an optimizer of a built-in architecture that [Learned.Save] or metatrain wrote.
func Load(path string) (*Learned, error) {
	f, err := archive.Read(path)
	if err != nil {
		return nil, err
	}
	return decode(f)
}

// architectureOf reads a file's settings. Format 1 knew only the frame-only general optimizer.
func architectureOf(f *archive.File) (a Architecture, err error) {
	err = f.Decode(weightsKind, weightsVersion, &a)
	a.FrameOnly = a.FrameOnly || f.Version == 1 && a.Name == General
	return a, err
}

func decode(f *archive.File) (*Learned, error) {
	a, err := architectureOf(f)
	if err != nil {
		return nil, err
	}
	if !isBuiltIn(a.Name) {
		return nil, f.Errorf(
			"holds the composed optimizer %q, whose rule is Go code; compose it again and call its Load method", a.Name)
	}
	rule, err := a.rule()
	if err != nil {
		return nil, f.Errorf("cannot be used: %v", err)
	}
	return fill(f, a, rule)
}

// Load returns the same optimizer with the weights of a file, which is how one made by [Compose] is
// opened again.
func (o *Learned) Load(path string) (*Learned, error) {
	f, err := archive.Read(path)
	if err != nil {
		return nil, err
	}
	a, err := architectureOf(f)
	if err != nil {
		return nil, err
	}
	if a != o.architecture {
		return nil, f.Errorf("holds the optimizer %+v, not %+v", a, o.architecture)
	}
	return fill(f, a, o.rule)
}

func fill(f *archive.File, a Architecture, rule graph.Rule) (*Learned, error) {
	var weights []float64
	for _, w := range rule.Weights {
		data, err := f.Get(w.Name, w.Shape...)
		if err != nil {
			return nil, err
		}
		if !num.AllFinite(data) {
			return nil, f.Errorf("has a weight %q that is not finite", w.Name)
		}
		weights = append(weights, data...)
	}
	return (&Learned{architecture: a, rule: rule}).WithWeights(weights)
}
