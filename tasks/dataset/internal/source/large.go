package source

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"io"
	"io/fs"
	"math"
	"os"
	"unsafe"

	"github.com/spdopt/spdopt/internal/memory"
	"github.com/spdopt/spdopt/internal/npy"
	"github.com/spdopt/spdopt/internal/pieces"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/spd"
)

// OpenLarge leaves a large stack where it is, if its matrices can be read there. It reports no faults, since the
// ordinary reader will.
func OpenLarge(path string) (x spd.Matrices, ok bool) {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() { // a pipe can be opened only once
		return x, false
	}
	file, err := os.Open(path)
	if err != nil {
		return x, false
	}

	f := stackFile{File: file}
	if f.readHeader() != nil || !f.isLargeAndPlain() {
		_ = f.Close()
		return x, false
	}
	return spd.Outside(f.header.Shape[0], f.header.Shape[1], f.read), true
}

// A stackFile is a file whose matrices can be read where they lie.
type stackFile struct {
	*os.File
	opened fs.FileInfo
	header *npy.Header
	start  int64 // of the values
}

func (f *stackFile) readHeader() (err error) {
	if f.opened, err = f.Stat(); err != nil {
		return err
	}
	buffered := bufio.NewReader(f)
	if f.header, err = sniff(buffered); err != nil {
		return err
	}
	at, err := f.Seek(0, io.SeekCurrent)
	f.start = at - int64(buffered.Buffered())
	return err
}

func (f *stackFile) isLargeAndPlain() bool {
	h := f.header
	if h == nil || len(h.Shape) != 3 || h.Shape[1] != h.Shape[2] || h.Shape[1] > memory.MaxDim {
		return false
	}
	n, d := h.Shape[0], h.Shape[1]
	plain := h.Kind == 'f' && (h.Size == 4 || h.Size == 8) && !h.BigEndian && !h.Fortran
	whole := float64(f.opened.Size()-f.start) == float64(n)*float64(d*d*h.Size)
	return plain && whole && pieces.IsLarge(n, d)
}

// read takes each run of adjacent matrices at once.
func (f *stackFile) read(dst batch.Matrices, index []int) (err error) {
	each := int64(dst.Rows * dst.Cols * f.header.Size)
	for from := 0; from < len(index) && err == nil; {
		to := from + 1
		for to < len(index) && index[to] == index[to-1]+1 {
			to++
		}
		err = readFloats(f, dst.Slice(from, to).Data, f.start+int64(index[from])*each, f.header.Size)
		from = to
	}
	return cmp.Or(checkUnchanged(f.File, f.opened), err)
}

var little = binary.LittleEndian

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
