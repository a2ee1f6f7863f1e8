package prepare

import (
	"context"
	"errors"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/spd"
	"github.com/spdopt/spdopt/tasks/dataset"
	"github.com/spdopt/spdopt/train/estimate/internal/covariance"
)

// Epochs is estimate.EpochMethod. It is empty for a model of matrices.
type Epochs string

// The methods for epochs.
const (
	Plain  Epochs = "plain"
	Sample Epochs = "sample"
	ERP    Epochs = "erp"
	Xdawn  Epochs = "xdawn"
)

var epochMethods = []Epochs{Plain, Sample, ERP, Xdawn}

// Learns reports whether the method needs the labels, and so is fitted inside each fold.
func (m Epochs) Learns() bool { return m == ERP || m == Xdawn }

// shrinks reports whether the method shrinks its covariances, which leaves them no null space.
func (m Epochs) shrinks() bool { return m == Plain || m == ERP }

// Learn fits what depends on the labels, to the listed epochs.
func (p *Steps) Learn(
	ctx context.Context, epochs batch.Matrices, index []int, classes dataset.Labels, filters int,
) error {
	if p.Epochs == ERP {
		p.responses = covariance.MeanResponses(epochs, index, classes)
		return nil
	}

	f, err := covariance.Xdawn{Filters: filters}.Fit(ctx, epochs, index, classes)
	p.responses, p.filters = f.Responses, f.Filters
	if err == nil {
		_, err = p.reduce(ctx, p.Of(epochs)) // as there may be more filters than channels
	}

	if rows := f.Responses.Rows + f.Filters.Rows; errors.Is(err, fault.ErrInput) && rows >= epochs.Cols {
		shrink := fault.Remedy{Text: "shrink them", Setting: "shrinkage", Value: "0.01"}
		return fault.Inputf("with %d classes the filtered epochs and responses have %d rows, "+
			"which %d samples cannot fill; take fewer filters, or %w", len(classes.Names), rows, epochs.Cols, shrink)
	}
	return err
}

// covariances also turns the estimator's advice into settings that a model has.
func (p Steps) covariances(ctx context.Context, epochs batch.Matrices) (spd.Matrices, []fault.Note, error) {
	o := covariance.Options{Shrinkage: p.Shrinkage, Responses: p.responses, Filters: p.filters}
	if !p.Epochs.shrinks() {
		o.Method = covariance.Sample
	}
	r, err := o.Estimate(ctx, epochs)

	remedy, _ := errors.AsType[fault.Remedy](err)
	if p.Epochs == Sample && (remedy.Setting == "shrinkage" || remedy == covariance.ShrinkByOAS) {
		plain := fault.Remedy{Text: "fit with covariances that are shrunk", Setting: "epochs", Value: string(Plain)}
		err = fault.Replace(err, remedy, plain)
	}

	// A model has neither of these settings, but long epochs of its own can do without shrinkage.
	for i, note := range r.Notes {
		if note.Remedy.Setting != "method" && note.Remedy.Setting != "per-channel" {
			continue
		}
		r.Notes[i].Remedy.Setting = ""
		if p.Epochs == Plain && p.Shrinkage == 0 && covariance.MeasuresWell(ctx, epochs.Slice(0, 1)) {
			r.Notes[i] = note.Try(covariance.TakeSample.Text, "epochs", string(Sample))
		}
	}
	return p.Of(r.Matrices), r.Notes, err
}
