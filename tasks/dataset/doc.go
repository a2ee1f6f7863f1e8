// Package dataset is where data come from: the files that users bring, which are arrays (.npy, .npz, IDX), tables and
// labels (CSV, TSV) and images, and two small sets of its own. It has the entry points for reading, writing and first
// steps such as principal components, and hands each format to a package of its own.
//
// A file's format is told from its content, not its name, and any file may be gzipped. Every error
// that a file causes names it and matches spd.ErrInput.
package dataset
