package npy

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
)

// Magic begins every .npy file.
const Magic = "\x93NUMPY"

// ErrUnknownFormat is the error of a file that is neither an array nor text.
var ErrUnknownFormat = errors.New("is not a .npy, .npz, IDX, CSV or TSV file")

// A Header describes the values of a binary array.
type Header struct {
	Kind      byte // as in NumPy: b, i, u, f, c, or S and U for text
	Size      int  // bytes in an item
	BigEndian bool
	Fortran   bool
	IDX       bool
	Shape     []int
}

// The header is parsed here because npyio's reader refuses format 3 and Python 2 shapes, allocates
// whatever length a file claims, and panics on a damaged dictionary.
var (
	npyDescr = regexp.MustCompile(`['"]descr['"]\s*:\s*(?:['"]([<>|=]?)([\w?]+)[^'"]*['"]|\[)`)
	npyOrder = regexp.MustCompile(`['"]fortran_order['"]\s*:\s*(True|False)`)
	npyShape = regexp.MustCompile(`['"]shape['"]\s*:\s*\(((?:\s*\d+L?\s*,?){0,32})\s*\)`)
)

// npyAliases has the other spellings of a type that NumPy reads, and so that other programs write. Those of C have
// their sizes on 64-bit Linux and macOS; the file's length shows if that is wrong.
var npyAliases = func() map[string]string {
	aliases := map[string]string{}
	for code, spellings := range map[string]string{
		"b1": "? bool bool_", "O": "object",
		"i1": "b int8 byte", "i2": "h int16 short", "i4": "i int32 intc",
		"i8": "l q p n int64 int int_ intp long longlong",
		"u1": "B uint8 ubyte", "u2": "H uint16 ushort", "u4": "I uint32 uintc",
		"u8": "L Q P N uint64 uint uintp ulong ulonglong",
		"f2": "e float16 half", "f4": "f float32 single", "f8": "d float64 float float_ double",
		"f16": "g float128 longdouble",
		"c8":  "F complex64 csingle", "c16": "D complex128 complex cdouble", "c32": "G complex256 clongdouble",
	} {
		for spelling := range strings.FieldsSeq(spellings) {
			aliases[spelling] = code
		}
	}
	return aliases
}()

// IsComplex reports whether the values are complex. A nil Header is that of a text file.
func (h *Header) IsComplex() bool { return h != nil && h.Kind == 'c' }

// TypeName is NumPy's name for the type of the values.
func (h *Header) TypeName() string {
	switch h.Kind {
	case 'b':
		return "bool"
	case 'S':
		return "bytes"
	case 'U':
		return "str"
	}
	return map[byte]string{'i': "int", 'u': "uint", 'f': "float", 'c': "complex"}[h.Kind] + strconv.Itoa(8*h.Size)
}

// ReadHeader reads the start of a .npy file: the magic, a version, a length, and a Python dictionary of that length.
func ReadHeader(r io.Reader) (*Header, error) {
	const longest = 1 << 16
	var lead struct {
		Magic        [len(Magic)]byte
		Major, Minor byte
	}
	if err := binary.Read(r, little, &lead); err != nil {
		return nil, err
	}
	if lead.Major < 1 || lead.Major > 3 {
		return nil, fmt.Errorf("is in .npy format %d.%d; formats 1 to 3 can be read", lead.Major, lead.Minor)
	}

	var length [4]byte // of which format 1 has two
	if _, err := io.ReadFull(r, length[:2*min(lead.Major, 2)]); err != nil {
		return nil, err
	}
	n := little.Uint32(length[:])
	if n > longest {
		return nil, fmt.Errorf("is damaged: its header claims %d bytes", n)
	}

	text := make([]byte, n)
	if _, err := io.ReadFull(r, text); err != nil {
		return nil, err
	}
	return parseNPYHeader(string(text))
}

func parseNPYHeader(text string) (*Header, error) {
	descr := npyDescr.FindStringSubmatch(text)
	order := npyOrder.FindStringSubmatch(text)
	shape := npyShape.FindStringSubmatch(text)
	if descr == nil || order == nil || shape == nil {
		return nil, fmt.Errorf("is damaged: its header reads %.100q", strings.TrimSpace(text))
	}
	if descr[2] == "" {
		return nil, errors.New("holds records with named fields; " +
			"save a plain array, such as structured_to_unstructured(x) of numpy.lib.recfunctions")
	}

	h := &Header{BigEndian: descr[1] == ">", Fortran: order[1] == "True"}
	for _, digits := range strings.FieldsFunc(shape[1], func(c rune) bool { return c < '0' || c > '9' }) {
		n, _ := strconv.Atoi(digits) // on overflow the largest int, which is past the limit
		h.Shape = append(h.Shape, n)
	}
	if err := h.setType(cmp.Or(npyAliases[descr[2]], descr[2])); err != nil {
		return nil, err
	}
	return h, nil
}

// setType takes a code such as f8 or U12.
func (h *Header) setType(code string) error {
	size, _ := strconv.ParseUint(code[1:], 10, 16)
	h.Kind, h.Size = code[0], int(size)

	switch {
	case h.Kind == 'O':
		return errors.New("holds pickled Python objects, which are not safe to load; " +
			"save it with .astype(float), or .astype(str) for labels")
	case code == "c8" || code == "c16":
	case h.Kind == 'c':
		return fmt.Errorf("holds values of type %.20q; save it with .astype(complex)", code)
	case h.Kind == 'U' && h.Size > 0: // whose size counts characters of UTF-32
		h.Size *= 4
	case h.Kind == 'S' && h.Size > 0:
	case h.converter() == nil:
		return fmt.Errorf("holds values of type %.20q; save it with .astype(float)", code)
	}
	return nil
}

var idxTypes = map[byte]Header{
	0x08: {Kind: 'u', Size: 1}, 0x09: {Kind: 'i', Size: 1}, 0x0b: {Kind: 'i', Size: 2},
	0x0c: {Kind: 'i', Size: 4}, 0x0d: {Kind: 'f', Size: 4}, 0x0e: {Kind: 'f', Size: 8},
}

// ReadIDXHeader reads the format of MNIST: two zeros, a type, a rank, and then the lengths.
func ReadIDXHeader(r io.Reader) (*Header, error) {
	var lead [4]byte
	if _, err := io.ReadFull(r, lead[:]); err != nil {
		return nil, err
	}
	h, ok := idxTypes[lead[2]]
	if !ok {
		return nil, ErrUnknownFormat
	}
	lengths := make([]int32, lead[3])
	if err := binary.Read(r, binary.BigEndian, lengths); err != nil {
		return nil, err
	}
	for _, n := range lengths {
		h.Shape = append(h.Shape, int(n))
	}
	h.BigEndian, h.IDX = true, true
	return &h, nil
}
