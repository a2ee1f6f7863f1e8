package model

import (
	"cmp"
	_ "embed"
	"sync"

	G "gorgonia.org/gorgonia"

	"github.com/spdopt/spdopt/graph"
	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/rules"
	"github.com/spdopt/spdopt/model/archive"
	"github.com/spdopt/spdopt/ops/alg"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/spd"
)

// generalFile is what `metatrain --arch general` writes.
//
//go:embed general.safetensors
var generalFile []byte

var pretrained = sync.OnceValues(func() (*Learned, error) {
	f, err := archive.Parse(generalFile)
	if err != nil {
		return nil, err
	}
	return decode(f)
})

// Pretrained returns the general optimizer with the weights that ship with this package.
func Pretrained() (*Learned, error) { return pretrained() }

// Widened returns a frame-only [General] optimizer with the left step and averaging added, as a start for
// training. It returns any other optimizer as it is.
func (o *Learned) Widened() *Learned {
	if !o.architecture.FrameOnly {
		return o
	}
	wide := &Learned{architecture: Architecture{Name: General}}
	wide.rule, _ = wide.architecture.rule() // it has no settings to refuse
	wide, _ = wide.WithWeights(rules.Widened(o.weights))
	return wide
}

// NewSpecialist returns an untrained [Specialist]: the pretrained [General] optimizer, matrix cells that as yet
// do little, and the whitener B. That is the Cholesky factor of the given positive definite matrix, which should
// make the mean square of B'GB a multiple of I for the task's gradients G. train.Untrained estimates it.
func NewSpecialist(whitening batch.Matrices) (*Learned, error) {
	o := &Learned{architecture: Architecture{Name: Specialist, Dim: whitening.Rows}}
	general, err := Pretrained()
	if err = cmp.Or(err, spd.Validate(whitening)); err != nil {
		return nil, err
	}
	whitener := whitening.Clone()
	if whitening.N != 1 || batch.Cholesky(whitener, whitening) != nil {
		return nil, fault.Inputf("a specialist needs one positive definite matrix for its whitener")
	}
	if o.rule, err = o.architecture.rule(); err != nil {
		return nil, err
	}
	return o.WithWeights(rules.SpecialistWeights(general.weights, whitener))
}

// MatrixLSTM is the cell of Eq. 11 of the paper: an LSTM whose input x and state c and h are symmetric
// matrices, of shape [n, d, d]. Gate k is driven by wx[k]'·x·wx[k] + wh[k]'·h·wh[k], which keeps them
// symmetric. [GateWeights] makes wx and wh.
func MatrixLSTM(wx, wh, x, c, h *G.Node) (cNext, hNext *G.Node) {
	return alg.MatrixLSTM(wx, wh, x, c, h)
}

// GateWeights returns random orthogonal d×d matrices for the four gates of a [MatrixLSTM], that of the
// candidate gate multiplied by gain. A small gain starts the cell's output near zero. The weights depend
// on the name as well as the seed. It panics unless d is positive.
func GateWeights(name string, d int, gain float64, seed uint64) graph.Weight {
	return rules.GateWeights(name, d, gain, seed)
}
