package classify

import (
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/tasks/dataset"
	"github.com/spdopt/spdopt/train/estimate/internal/pick"
)

// mostImbalance is how far the classes' shares in a recording may be from the usual ones, in total variation.
const mostImbalance = 0.4

func sharesOf(class []int, classes int) []float64 {
	shares := make([]float64, classes)
	for _, k := range class {
		shares[k] += 1 / float64(len(class))
	}
	return shares
}

// Imbalance warns of a recording that holds the classes in unusual shares, since recentring then moves them onto each
// other.
func (s Settings) Imbalance(labels, recordings []string) []fault.Note {
	truth, err := dataset.NewLabels(labels).In(s.Classes)
	if err != nil || len(labels) == 0 { // these are not the model's classes
		return nil
	}
	if len(recordings) != len(labels) {
		recordings = make([]string, len(labels))
	}
	usual := s.Shares
	if len(usual) != len(s.Classes) { // older files lack them
		usual = sharesOf(pick.UpTo(len(s.Classes)), len(s.Classes))
	}

	ids := dataset.NewLabels(recordings)
	for _, members := range pick.Members(ids.Class, len(ids.Names)) {
		own := sharesOf(pick.From(truth.Class, members), len(usual))
		if floats.Distance(usual, own, 1)/2 > mostImbalance {
			note := fault.Notef(fault.Warning, "a recording holds the classes in very different shares from the rest, "+
				"and recentring then removes much of what tells them apart")
			return []fault.Note{note.Try("leave it out, or calibrate on a balanced stretch", "", "")}
		}
	}
	return nil
}

// loneClass names a class that lies in one group, since it is never on both sides of a fold.
func loneClass(labels dataset.Labels, groups []string) []fault.Note {
	if groups == nil {
		return nil
	}
	for k, members := range pick.Members(labels.Class, len(labels.Names)) {
		if len(slices.Compact(pick.From(groups, members))) == 1 {
			const text = "the class %.40q lies in one group, so cross-validation always misses it"
			return []fault.Note{fault.Notef(fault.Warning, text, labels.Names[k])}
		}
	}
	return nil
}
