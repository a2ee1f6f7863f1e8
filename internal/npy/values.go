package npy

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

// converter gives the function that reads the number at the start of a slice, or nil if the items are not numbers.
func (h *Header) converter() func([]byte) float64 {
	switch string(h.Kind) + strconv.Itoa(h.Size) {
	case "b1", "u1":
		return func(b []byte) float64 { return float64(b[0]) }
	case "u2", "u4", "u8":
		return func(b []byte) float64 { return float64(unsigned(b[:h.Size])) }
	case "i1", "i2", "i4", "i8":
		return func(b []byte) float64 { return float64(signed(b[:h.Size])) }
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

// Text spells a value. Integers never pass through float64, so they keep every digit.
func (h *Header) Text(item []byte) string {
	switch h.Kind {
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

// ErrComplex is the error of complex values where real ones are needed.
var ErrComplex = errors.New("holds complex numbers; only real ones can be used here")

// chunkBytes is about how much is read or written at once.
const chunkBytes = 1 << 16

// Values is the part of a file that follows its header. The file is known to be long enough for them.
type Values struct {
	*Header
	N    int // the number of them
	Body io.Reader
}

// Floats decodes real values, straight into their row-major places.
func (v Values) Floats() ([]float64, error) {
	data := make([]float64, v.N)
	convert, place := v.converter(), newWalk(v.Shape, v.Fortran)
	return data, v.Chunks(func(chunk []byte) error {
		for ; len(chunk) > 0; chunk = chunk[v.Size:] {
			data[place.next()] = convert(chunk)
		}
		return nil
	})
}

// Complexes gives each complex value to set, with its row-major place.
func (v Values) Complexes(set func(at int, z complex128)) error {
	part := Header{Kind: 'f', Size: v.Size / 2}
	convert, place := part.converter(), newWalk(v.Shape, v.Fortran)
	return v.Chunks(func(chunk []byte) error {
		for ; len(chunk) > 0; chunk = chunk[v.Size:] {
			set(place.next(), complex(convert(chunk), convert(chunk[part.Size:])))
		}
		return nil
	})
}

// CheckReal refuses values that [Values.Floats] cannot decode.
func (h *Header) CheckReal() error {
	switch {
	case h.IsComplex():
		return ErrComplex
	case h.converter() == nil:
		return errors.New("holds text where numbers are needed")
	}
	return nil
}

// CutOff is the error of a file that is too short for its n values.
func (h *Header) CutOff(n int) error {
	return fmt.Errorf("is cut off: it holds less than the %d bytes that shape %s needs; copy or save it again",
		n*h.Size, Tuple(h.Shape))
}

// Chunks passes the items to use, little-endian and some thousands at a time.
func (v Values) Chunks(use func([]byte) error) error {
	buffer := make([]byte, min(v.N, max(1, chunkBytes/v.Size))*v.Size)
	for left := v.N * v.Size; left > 0; left -= len(buffer) {
		buffer = buffer[:min(left, len(buffer))]
		_, err := io.ReadFull(v.Body, buffer)
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return v.CutOff(v.N)
		}
		if err != nil {
			return err
		}

		v.makeLittleEndian(buffer)
		if err := use(buffer); err != nil {
			return err
		}
	}

	// Reading on to the end also makes gzip and zip verify their checksums.
	switch _, err := io.ReadFull(v.Body, buffer[:1]); {
	case err == nil:
		return fmt.Errorf("holds more data than its shape %s calls for; save one array to a file", Tuple(v.Shape))
	case !errors.Is(err, io.EOF):
		return err
	}
	return nil
}

func (h *Header) makeLittleEndian(items []byte) {
	if !h.BigEndian || h.Kind == 'S' {
		return
	}
	word := h.Size
	switch h.Kind {
	case 'U':
		word = 4
	case 'c':
		word /= 2
	}
	for item := range slices.Chunk(items, word) {
		slices.Reverse(item)
	}
}

// half reads an IEEE 754 binary16.
func half(b []byte) float64 {
	bits := little.Uint16(b)
	sign := 1 - 2*float64(bits>>15)
	exponent := int(bits >> 10 & 31)
	fraction := float64(bits & 1023)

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

// next counts like an odometer whose first axis turns fastest.
func (w *walk) next() int {
	place := w.place
	for axis, length := range w.shape {
		w.place += w.stride[axis]
		w.index[axis]++
		if w.index[axis] < length {
			return place
		}
		w.place -= length * w.stride[axis]
		w.index[axis] = 0
	}
	w.place++
	return place
}
