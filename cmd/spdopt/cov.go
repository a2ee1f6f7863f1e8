package main

import (
	"cmp"
	"fmt"
	"slices"

	"gonum.org/v1/gonum/stat"

	"github.com/spdopt/spdopt/cmd/internal/cli"
	"github.com/spdopt/spdopt/internal/export"
	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/memory"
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

// covariances are those of one file, or of several.
type covariances struct {
	x       spd.Matrices
	amounts []float64 // of shrinkage
	sources []string  // the file of each
}

func (c covCmd) Run(env *cli.Env) error {
	var all covariances
	for _, path := range c.Files {
		read := c.fromEpochs
		if cli.Describe(path).IsImage() || hasExtension(path, ".png", ".jpg", ".jpeg") {
			read = c.fromImage
		}
		x, amounts, err := read(env, path)
		if err = cmp.Or(err, env.Context.Err()); err != nil {
			return err
		}

		if err := c.checkNext(all.x, x, path); err != nil {
			return err
		}
		if err := all.add(env, x, amounts, path); err != nil {
			return err
		}
	}

	if err := cmp.Or(saveStack(c.Out, all.x, false), saveLabels(c.LabelsOut, all.sources)); err != nil {
		return err
	}
	r := covResult{Matrices: all.x.Len(), Dim: all.x.Size(), Shrinkage: stat.Mean(all.amounts, nil)}
	const text = "covariances  %d, of size %d\nshrinkage    %.3g on average"
	return env.Result(r, fmt.Sprintf(text, r.Matrices, r.Dim, r.Shrinkage))
}

func (c covCmd) shrinkage() float64 { return *cmp.Or(c.Shrinkage, new(0.0)) }

// checkNext refuses a file's matrices unless they can be saved with the earlier ones.
func (c covCmd) checkNext(earlier, x spd.Matrices, path string) error {
	switch {
	case earlier.Len() > 0 && x.Size() != earlier.Size():
		return fault.Inputf("%s: gives matrices of size %d, but %s gives size %d",
			path, x.Size(), c.Files[0], earlier.Size())
	case earlier.Len() > 0 && x.IsHermitian() != earlier.IsHermitian():
		return fault.Inputf("%s: of it and %s, one is complex and the other real", path, c.Files[0])
	case earlier.Len()+x.Len() > 1:
		return export.CheckStackName(c.Out)
	}
	return nil
}

func (all *covariances) add(env *cli.Env, x spd.Matrices, amounts []float64, path string) error {
	all.amounts = append(all.amounts, amounts...)
	all.sources = append(all.sources, slices.Repeat([]string{path}, x.Len())...)
	if all.x.Len() == 0 {
		all.x = x
		return nil
	}

	earlier, forms := all.x.Forms(), x.Forms()
	if err := env.Hold(2 * memory.Matrices(forms.N, forms.Rows)); err != nil { // a growing list is copied
		return err
	}
	all.x = x.With(batch.Of(append(earlier.Data, forms.Data...), earlier.N+forms.N, forms.Rows, forms.Cols))
	return nil
}

func (c covCmd) fromImage(env *cli.Env, path string) (stack spd.Matrices, amounts []float64, err error) {
	if c.Method != "" || c.PerChannel || c.Transpose {
		return stack, nil, fault.Inputf("%s: is an image, and --method, --per-channel and --transpose are for epochs; "+
			"remove them", path)
	}
	x, err := env.Reader().Descriptors(path, *cmp.Or(c.Patch, new(32)))
	if err != nil {
		return stack, nil, err
	}

	if x, err = spd.Shrink(x, c.shrinkage()); err != nil {
		return stack, nil, cli.About(path, err)
	}
	if err := spd.Validate(x); err != nil {
		return stack, nil, fmt.Errorf("%s: of its patches, row by row, %w, or use a larger --patch", path, err)
	}
	return spd.Of(x, false), slices.Repeat([]float64{c.shrinkage()}, x.N), nil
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
