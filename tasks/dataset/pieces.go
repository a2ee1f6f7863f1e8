package dataset

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"os"
	"unsafe"

	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/spd"
)

// OpenStack is [Reader.Stack], but leaves a large one where it is: see [spd.Outside]. That takes a plain .npy file of float64 or
// float32, in C order and little-endian. It may have any length, and stays open as long as the stack is in use.
func (r Reader) OpenStack(path string) (spd.Matrices, error) {
	if info, err := os.Stat(path); err == nil && info.Mode().IsRegular() && len(r.Drop) == 0 {
		if x, ok := openLarge(path, info.Size()); ok {
			return x, nil
		}
	}
	return r.Stack(path) // which reports any fault
}

func openLarge(path string, size int64) (x spd.Matrices, ok bool) {
	f, err := os.Open(path)
	if err != nil {
		return x, false
	}
	buffered := bufio.NewReader(f)
	s, err := sniff(buffered)
	at, _ := f.Seek(0, io.SeekCurrent)
	h, start := s.binary, at-int64(buffered.Buffered())
	if err != nil || h == nil || h.kind != 'f' || h.size != 4 && h.size != 8 || h.bigEndian || h.fortran || len(h.shape) != 3 || squareShape(h.shape) != nil ||
		!spd.IsLarge(h.shape[0], h.shape[1]) || float64(size-start) != float64(h.shape[0])*float64(h.shape[1]*h.shape[2]*h.size) {
		_ = f.Close()
		return x, false
	}
	each := h.shape[1] * h.shape[2]
	return spd.Outside(h.shape[0], h.shape[1], func(dst batch.Matrices, index []int) error {
		for from, to := 0, 1; from < len(index); from, to = to, to+1 {
			for to < len(index) && index[to] == index[to-1]+1 {
				to++
			}
			if err := readFloats(f, dst.Slice(from, to).Data, start+int64(index[from])*int64(each*h.size), h.size); errors.Is(err, io.EOF) {
				return fault.Inputf("the file has become shorter since it was opened")
			} else if err != nil {
				return err
			}
		}
		return nil
	}), true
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

// WriteRows saves a table of n rows as [WriteArray] does, or [WriteComplex] if each two columns are a number's parts. It gets
// them from rows, which hands emit some at a time. If rows fails, nothing is saved and its error is returned.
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
