package dataset

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"runtime"
	"slices"
	"strconv"
	"strings"
)

var little = binary.LittleEndian

// numbers decodes the values that follow the header, straight into their row-major places.
func (s source) numbers() (Array, error) {
	h := s.binary
	convert := h.converter()
	if h.kind == 'c' {
		return Array{}, errComplex
	} else if convert == nil {
		return Array{}, errors.New("holds text where numbers are needed")
	}
	n, r, err := s.checkSize()
	if err != nil {
		return Array{}, err
	}
	a := Array{Shape: h.shape, Data: make([]float64, n)}
	place := newWalk(h.shape, h.fortran)
	err = h.chunks(r, n, func(chunk []byte) error {
		for ; len(chunk) > 0; chunk = chunk[h.size:] {
			a.Data[place.next()] = convert(chunk)
		}
		return nil
	})
	return a, err
}

// checkSize counts the values, and makes sure that the file is long enough to justify allocating for
// them. A compressed file's length is unknown, so one byte for each value is read ahead instead.
func (s source) checkSize() (int, io.Reader, error) {
	h, r := s.binary, s.body
	n, err := count(h.shape, max(h.size, 8))
	switch {
	case err != nil:
		return 0, nil, err
	case n == 0:
		return 0, nil, fmt.Errorf("is empty: its shape is %s", tuple(h.shape))
	case s.size >= int64(n*h.size):
		return n, r, s.admit(8 * float64(n))
	case s.size >= 0:
		return 0, nil, h.cutOff(n)
	case int64(n*max(h.size, 8)) > s.room:
		return 0, nil, fmt.Errorf("has shape %s, so it %w", tuple(h.shape), errExpansion)
	}
	if err := s.admit(10 * float64(n)); err != nil {
		return 0, nil, err
	}
	ahead, err := io.ReadAll(io.LimitReader(r, int64(n)))
	if err == nil && len(ahead) < n {
		err = h.cutOff(n)
	}
	return n, io.MultiReader(bytes.NewReader(ahead), r), err
}

func (h *header) cutOff(n int) error {
	return fmt.Errorf("is cut off: it holds less than the %d bytes that shape %s needs; copy or save it again", n*h.size, tuple(h.shape))
}

// chunks passes n items to use, little-endian and some thousands at a time.
func (h *header) chunks(r io.Reader, n int, use func([]byte) error) error {
	word := h.size
	switch h.kind {
	case 'U':
		word = 4
	case 'c':
		word /= 2
	}
	buffer := make([]byte, min(n, max(1, 1<<16/h.size))*h.size)
	for left := n * h.size; left > 0; left -= len(buffer) {
		buffer = buffer[:min(left, len(buffer))]
		if _, err := io.ReadFull(r, buffer); errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return h.cutOff(n)
		} else if err != nil {
			return err
		}
		if h.bigEndian && word > 1 && h.kind != 'S' {
			for item := range slices.Chunk(buffer, word) {
				slices.Reverse(item)
			}
		}
		if err := use(buffer); err != nil {
			return err
		}
	}
	// Reading on to the end also makes gzip and zip verify their checksums.
	switch _, err := io.ReadFull(r, buffer[:1]); {
	case err == nil:
		return fmt.Errorf("holds more data than its shape %s calls for; save one array to a file", tuple(h.shape))
	case !errors.Is(err, io.EOF):
		return err
	}
	return nil
}

// converter gives the function that reads the number at the start of a slice, or nil if the items are not numbers.
func (h *header) converter() func([]byte) float64 {
	switch string(h.kind) + strconv.Itoa(h.size) {
	case "b1", "u1":
		return func(b []byte) float64 { return float64(b[0]) }
	case "u2", "u4", "u8":
		return func(b []byte) float64 { return float64(unsigned(b[:h.size])) }
	case "i1", "i2", "i4", "i8":
		return func(b []byte) float64 { return float64(signed(b[:h.size])) }
	case "f2":
		return half
	case "f4":
		return func(b []byte) float64 { return float64(math.Float32frombits(little.Uint32(b))) }
	case "f8":
		return func(b []byte) float64 { return math.Float64frombits(little.Uint64(b)) }
	case "f16": // as in NumPy, the meaning is that of this machine's long double
		if runtime.GOARCH == "amd64" {
			return extended
		}
	}
	return nil
}

// text spells a value. Integers never pass through float64, so they keep every digit.
func (h *header) text(item []byte) string {
	switch h.kind {
	case 'b':
		return [2]string{"False", "True"}[min(item[0], 1)]
	case 'u':
		return strconv.FormatUint(unsigned(item), 10)
	case 'i':
		return strconv.FormatInt(signed(item), 10)
	case 'f':
		return strconv.FormatFloat(h.converter()(item), 'f', -1, 64)
	case 'U':
		runes := make([]rune, len(item)/4)
		for i := range runes {
			runes[i] = rune(little.Uint32(item[4*i:]))
		}
		return strings.TrimRight(string(runes), "\x00")
	}
	return string(bytes.TrimRight(item, "\x00"))
}

func unsigned(item []byte) uint64 {
	var word [8]byte
	copy(word[:], item)
	return little.Uint64(word[:])
}

func signed(item []byte) int64 {
	spare := 64 - 8*len(item)
	return int64(unsigned(item)<<spare) >> spare
}

// half reads an IEEE 754 binary16.
func half(b []byte) float64 {
	bits := little.Uint16(b)
	sign, exponent, fraction := 1-2*float64(bits>>15), int(bits>>10&31), float64(bits&1023)
	switch {
	case exponent == 0:
		return sign * math.Ldexp(fraction, -24)
	case exponent < 31:
		return sign * math.Ldexp(1024+fraction, exponent-25)
	case fraction == 0:
		return sign * math.Inf(1)
	}
	return math.NaN()
}

// extended reads an x87 80-bit float.
func extended(b []byte) float64 {
	digits, top := little.Uint64(b), little.Uint16(b[8:])
	if top&0x7fff == 0x7fff && digits<<1 != 0 {
		return math.NaN()
	}
	return (1 - 2*float64(top>>15)) * math.Ldexp(float64(digits), int(top&0x7fff)-16383-63)
}

// A walk gives the row-major place of each value in the order of the file.
type walk struct {
	place                int
	shape, stride, index []int // empty for a row-major file
}

func newWalk(shape []int, fortran bool) walk {
	if !fortran {
		return walk{}
	}
	w := walk{shape: shape, stride: make([]int, len(shape)), index: make([]int, len(shape))}
	for axis, stride := len(shape)-1, 1; axis >= 0; axis-- {
		w.stride[axis] = stride
		stride *= shape[axis]
	}
	return w
}

func (w *walk) next() int {
	place := w.place
	for axis, length := range w.shape {
		w.place += w.stride[axis]
		if w.index[axis]++; w.index[axis] < length {
			return place
		}
		w.place -= length * w.stride[axis]
		w.index[axis] = 0
	}
	w.place++
	return place
}
