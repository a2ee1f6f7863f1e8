package dataset

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"io"
	"io/fs"
	"math"
	"os"
	"unsafe"

	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/pieces"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/spd"
)

// OpenStack is [Reader.Stack], but leaves a large one where it is: see [spd.Outside]. That takes a plain .npy file of
// float64 or float32, in C order and little-endian. It may have any length, and stays open as long as the stack is in
// use. Reading fails once the file has been written to.
func (r Reader) OpenStack(path string) (spd.Matrices, error) {
	if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && len(r.Drop) == 0 {
		if x, ok := openLarge(path); ok {
			return x, nil
		}
	}
	return r.Stack(path) // which reports any fault
}

// A stackFile is a file whose matrices can be read where they lie.
type stackFile struct {
	*os.File
	opened fs.FileInfo
	header *header
	start  int64 // of the values
}

func openLarge(path string) (x spd.Matrices, ok bool) {
	file, err := os.Open(path)
	if err != nil {
		return x, false
	}
	f := stackFile{File: file}
	if f.readHeader() != nil || !f.isLargeAndPlain() {
		_ = f.Close()
		return x, false
	}
	return spd.Outside(f.header.shape[0], f.header.shape[1], f.read), true
}

func (f *stackFile) readHeader() (err error) {
	if f.opened, err = f.Stat(); err != nil {
		return err
	}
	buffered := bufio.NewReader(f)
	s, err := sniff(buffered)
	if err != nil {
		return err
	}
	at, err := f.Seek(0, io.SeekCurrent)
	f.header, f.start = s.binary, at-int64(buffered.Buffered())
	return err
}

func (f *stackFile) isLargeAndPlain() bool {
	h := f.header
	if h == nil || len(h.shape) != 3 || squareShape(h.shape) != nil {
		return false
	}
	n, d := h.shape[0], h.shape[1]
	plain := h.kind == 'f' && (h.size == 4 || h.size == 8) && !h.bigEndian && !h.fortran
	whole := float64(f.opened.Size()-f.start) == float64(n)*float64(d*d*h.size)
	return plain && whole && pieces.IsLarge(n, d)
}

// read takes each run of adjacent matrices at once.
func (f *stackFile) read(dst batch.Matrices, index []int) (err error) {
	each := int64(dst.Rows * dst.Cols * f.header.size)
	for from, to := 0, 1; from < len(index) && err == nil; from, to = to, to+1 {
		for to < len(index) && index[to] == index[to-1]+1 {
			to++
		}
		err = readFloats(f, dst.Slice(from, to).Data, f.start+int64(index[from])*each, f.header.size)
	}
	return cmp.Or(checkUnchanged(f.File, f.opened), err)
}

// readFloats reads into the end of dst's own memory, and converts from the front.
func readFloats(f io.ReaderAt, dst []float64, at int64, size int) error {
	raw := unsafe.Slice((*byte)(unsafe.Pointer(&dst[0])), 8*len(dst))[(8-size)*len(dst):]
	if _, err := f.ReadAt(raw, at); err != nil {
		return err
	}
	if size == 4 {
		for i := range dst {
			dst[i] = float64(math.Float32frombits(little.Uint32(raw[4*i:])))
		}
	} else if binary.NativeEndian.Uint16([]byte{1, 0}) != 1 {
		for i := range dst {
			dst[i] = math.Float64frombits(little.Uint64(raw[8*i:]))
		}
	}
	return nil
}

// WriteRows saves a table of n rows as [WriteArray] does, or [WriteComplex] if each two columns are a number's parts.
// It gets them from rows, which hands emit some at a time. If rows fails, nothing is saved and its error is returned.
func WriteRows(path string, n, width int, isComplex bool, rows func(emit func(*mat.Dense) error) error) error {
	if err := CheckArrayName(path); err != nil {
		return err
	} else if isComplex && IsText(path) {
		return fault.Inputf("%s: complex numbers are saved as .npy or .npz", path)
	}
	var failure, unwritten error
	err := writePacked(path, func(w io.Writer) error {
		if !IsText(path) {
			_, unwritten = w.Write(npyHeader(map[bool]string{false: "<f8", true: "<c16"}[isComplex], []int{n, width}))
		}
		failure = rows(func(some *mat.Dense) error {
			if raw := some.RawMatrix(); unwritten == nil && IsText(path) {
				unwritten = encodeRows(w, separators[extension(path)], tableRows(raw.Data, raw.Cols, nil, nil))
			} else if unwritten == nil {
				unwritten = encodeItems(w, raw.Data, appendFloat)
			}
			return unwritten
		})
		return cmp.Or(unwritten, failure)
	})
	if failure != nil && unwritten == nil {
		return failure
	}
	return err
}
