package main

import (
	"cmp"
	"fmt"
	"slices"

	"gonum.org/v1/gonum/stat"

	"github.com/spdopt/spdopt/cmd/internal/cli"
	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/spd"
	"github.com/spdopt/spdopt/train/estimate"
)

type covCmd struct {
	Files      []string `arg:"" name:"epochs" help:"An array (epochs, channels, samples) or one epoch (channels, samples), real or complex; or PNG and JPEG images."`
	Out        string   `required:"" output:"array" placeholder:"FILE" help:"Save the covariances as .npy, of shape (n, d, d)."`
	Method     string   `aliases:"estimator" placeholder:"NAME" help:"For epochs: oas (the default), ledoit-wolf, sample, fixed, cov and corr as in NumPy, or tyler, which resists wild samples."`
	Shrinkage  *float64 `placeholder:"X" help:"Shrink by this fixed amount, from 0 to 1."`
	PerChannel bool     `help:"Shrink the correlations and keep the variances, for channels in different units."`
	Transpose  bool     `help:"Each epoch has a row for each sample and a column for each channel, as a table has."`
	Patch      *int     `placeholder:"N" help:"For images: the side of a patch in pixels, 32 by default; 0 is the whole image."`
	LabelsOut  string   `output:"array" placeholder:"FILE" help:"Save the name of the file that each covariance came from."`

	Layout cli.TableFlags `embed:""`
}

func (covCmd) Help() string {
	return `An image gives a 5×5 texture descriptor for each patch.

Examples:

	spdopt cov epochs.npy --out C.npy
	spdopt cov returns.csv --transpose --method corr --out C.csv
	spdopt cov brick.png grass.png --out C.npy --labels-out labels.csv`
}

type covResult struct {
	Matrices  int     `json:"matrices"`
	Dim       int     `json:"dim"`
	Shrinkage float64 `json:"shrinkage"` // the mean amount
}

func (c covCmd) Run(env *cli.Env) error {
	var all batch.Matrices
	var amounts []float64
	var sources []string
	var kind spd.Matrices
	for _, path := range c.Files {
		read := c.fromEpochs
		if cli.Describe(path).IsImage() || hasExtension(path, ".png", ".jpg", ".jpeg") {
			read = c.fromImage
		}
		stack, shrunk, err := read(env, path)
		x := stack.Forms()
		if err = cmp.Or(err, env.Context.Err()); err != nil {
			return err
		}
		if all.N > 0 && stack.Size() != kind.Size() {
			return fault.Inputf("%s: gives matrices of size %d, but %s gives size %d",
				path, stack.Size(), c.Files[0], kind.Size())
		} else if all.N > 0 && x.Rows != all.Rows {
			return fault.Inputf("%s: of it and %s, one is complex and the other real", path, c.Files[0])
		}
		kind = stack
		if all.N+x.N > 1 {
			if err := checkStackOutput(c.Out); err != nil {
				return err
			}
		}
		if all.N > 0 {
			if err := env.Hold(16 * float64(len(x.Data))); err != nil { // a growing list is copied
				return err
			}
			x.Data = append(all.Data, x.Data...)
		}
		all, amounts = batch.Of(x.Data, all.N+x.N, x.Rows, x.Cols), append(amounts, shrunk...)
		sources = append(sources, slices.Repeat([]string{path}, x.N)...)
	}
	if err := cmp.Or(saveStack(c.Out, kind.With(all), false), saveLabels(c.LabelsOut, sources)); err != nil {
		return err
	}
	r := covResult{all.N, kind.Size(), stat.Mean(amounts, nil)}
	return env.Result(r, fmt.Sprintf("covariances  %d, of size %d\nshrinkage    %.3g on average",
		r.Matrices, r.Dim, r.Shrinkage))
}

func (c covCmd) shrinkage() float64 { return *cmp.Or(c.Shrinkage, new(0.0)) }

func (c covCmd) fromImage(env *cli.Env, path string) (stack spd.Matrices, amounts []float64, err error) {
	if c.Method != "" || c.PerChannel || c.Transpose {
		return stack, nil, fault.Inputf("%s: is an image, and --method, --per-channel and --transpose are for epochs; "+
			"remove them", path)
	}
	patch := *cmp.Or(c.Patch, new(32))
	x, err := env.Reader().Descriptors(path, patch)
	if err != nil {
		return stack, nil, err
	}
	x, err = spd.Shrink(x, c.shrinkage())
	if err == nil {
		if err = spd.Validate(x); err != nil {
			err = fmt.Errorf("of its patches, row by row, %w, or use a larger --patch", err)
		}
	}
	return spd.Of(x, false), slices.Repeat([]float64{c.shrinkage()}, x.N), cli.About(path, err)
}

func (c covCmd) fromEpochs(env *cli.Env, path string) (stack spd.Matrices, amounts []float64, err error) {
	switch {
	case c.Patch != nil:
		return stack, nil, fault.Inputf("%s: --patch is for PNG and JPEG images, and this is not one", path)
	case c.Shrinkage == nil && c.options().Method == estimate.CovarianceFixed:
		return stack, nil, fault.Inputf("--method fixed needs --shrinkage")
	}
	epochs, isComplex, err := env.ReadEpochs(path, c.Transpose)
	if err != nil {
		return stack, nil, err
	}
	o := c.options()
	o.Complex = isComplex
	r, err := o.Estimate(env.Context, epochs)
	env.Tell(path, r.Notes...)
	return spd.Of(r.Matrices, isComplex), r.Amounts, cli.About(path, err)
}

func (c covCmd) options() estimate.CovarianceOptions {
	o := estimate.CovarianceOptions{
		Method: estimate.CovarianceMethod(c.Method), Shrinkage: c.shrinkage(),
		PerChannel: c.PerChannel, Transposed: c.Transpose,
	}
	if c.Shrinkage != nil { // even if it is 0
		o.Method = cmp.Or(o.Method, estimate.CovarianceFixed)
	}
	return o
}
