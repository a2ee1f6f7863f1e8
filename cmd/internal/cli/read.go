package cli

import "github.com/spdopt/spdopt/tasks/dataset"

// ReadTable is [dataset.ReadTable], and prints the reader's notes.
func (e *Env) ReadTable(path, labelColumn string) (dataset.Table, error) {
	table, err := dataset.ReadTable(path, labelColumn)
	for _, note := range table.Notes {
		e.Notef("%s", note)
	}
	return table, err
}

// ReadLabels is [dataset.ReadLabels], and points out labels that look like slips of typing.
func (e *Env) ReadLabels(path string) (dataset.Labels, error) {
	labels, err := dataset.ReadLabels(path)
	for _, note := range labels.Notes() {
		e.Notef("%s: %s", path, note)
	}
	return labels, err
}
