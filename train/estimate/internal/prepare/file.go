package prepare

import (
	"slices"

	"github.com/spdopt/spdopt/model/archive"
	"github.com/spdopt/spdopt/train/estimate/internal/saved"
)

// PutArrays saves the arrays of the steps.
func (p Steps) PutArrays(f *archive.File) {
	if p.Space.Removed() > 0 {
		saved.PutRows(f, "basis", p.Space.Basis)
	}
	if p.Epochs.Learns() {
		saved.PutRows(f, "responses", p.responses)
	}
	if p.Epochs == Xdawn {
		saved.PutRows(f, "filters", p.filters)
	}
}

// LoadArrays completes steps whose settings have been read, for a model whose matrices have size d.
func (p *Steps) LoadArrays(f *archive.File, d int) (err error) {
	if _, reduced := f.Arrays["basis"]; reduced {
		if p.Space.Basis, err = saved.Rows(f, "basis", -1, d); err != nil {
			return err
		}
		if p.Space.Removed() <= 0 || p.Epochs.shrinks() {
			return f.Errorf(`has a faulty array "basis"`)
		}
	}

	whole := d + p.Space.Removed()
	if p.Hermitian && whole%2 != 0 || p.Epochs != "" && !slices.Contains(epochMethods, p.Epochs) {
		return f.Errorf("has settings that do not fit its arrays")
	}

	switch p.Epochs {
	case Xdawn: // which has a filtered response for each filter
		if p.responses, err = saved.Rows(f, "responses", whole/2, -1); err != nil {
			return err
		}
		p.filters, err = saved.Rows(f, "filters", whole-p.responses.Rows, -1)
	case ERP:
		p.responses, err = saved.Rows(f, "responses", -1, -1)
		if err == nil && p.responses.Rows >= d {
			err = f.Errorf(`has a faulty array "responses"`)
		}
	}
	return err
}
