package npy

import (
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
	"unicode/utf8"
)

// This file stands in for npyio's writer, which is fifty times slower and does not align the data.

// NumPy's codes for the types that are written.
const (
	Float64    = "<f8"
	Complex128 = "<c16"
	Int64      = "<i8"
)

// WriteHeader begins a file of format 1. It pads the header so that the values begin on a multiple of 64 bytes.
func WriteHeader(w io.Writer, descr string, shape []int) error {
	const lead = len(Magic) + 4 // the version and the length take two bytes each
	text := fmt.Sprintf("{'descr': '%s', 'fortran_order': False, 'shape': %s, }", descr, Tuple(shape))
	text += strings.Repeat(" ", 63-(lead+len(text))%64) + "\n"

	header := little.AppendUint16([]byte(Magic+"\x01\x00"), uint16(len(text)))
	_, err := w.Write(append(header, text...))
	return err
}

// WriteItems writes the bytes that encode appends for each item.
func WriteItems[T any](w io.Writer, items []T, encode func([]byte, T) []byte) error {
	var buffer []byte
	for i, item := range items {
		buffer = encode(buffer, item)
		if len(buffer) < chunkBytes && i < len(items)-1 {
			continue
		}
		if _, err := w.Write(buffer); err != nil {
			return err
		}
		buffer = buffer[:0]
	}
	return nil
}

// AppendFloat encodes a [Float64].
func AppendFloat(to []byte, v float64) []byte { return little.AppendUint64(to, math.Float64bits(v)) }

// AppendComplex encodes a [Complex128].
func AppendComplex(to []byte, v complex128) []byte {
	return AppendFloat(AppendFloat(to, real(v)), imag(v))
}

// AppendInt encodes an [Int64].
func AppendInt(to []byte, v int64) []byte { return little.AppendUint64(to, uint64(v)) }

// Strings returns the code and the encoding for strings of up to so many characters.
func Strings(longest int) (descr string, encode func([]byte, string) []byte) {
	return "<U" + strconv.Itoa(longest), func(to []byte, text string) []byte {
		for _, c := range text {
			to = little.AppendUint32(to, uint32(c))
		}
		return append(to, make([]byte, 4*(longest-utf8.RuneCountInString(text)))...)
	}
}
