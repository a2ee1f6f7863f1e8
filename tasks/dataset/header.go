package dataset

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

// A header describes the values of a binary array.
type header struct {
	kind      byte // as in NumPy: b, i, u, f, or S and U for text
	size      int  // bytes in an item
	bigEndian bool
	fortran   bool
	idx       bool
	shape     []int
}

const maxNPYHeader = 1 << 16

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

func readNPYHeader(r io.Reader) (*header, error) {
	var lead struct {
		Magic        [6]byte
		Major, Minor byte
	}
	if err := binary.Read(r, binary.LittleEndian, &lead); err != nil {
		return nil, err
	}
	if lead.Major < 1 || lead.Major > 3 {
		return nil, fmt.Errorf("is in .npy format %d.%d; formats 1 to 3 can be read", lead.Major, lead.Minor)
	}
	var length [4]byte
	if _, err := io.ReadFull(r, length[:2*min(lead.Major, 2)]); err != nil {
		return nil, err
	}
	n := binary.LittleEndian.Uint32(length[:])
	if n > maxNPYHeader {
		return nil, fmt.Errorf("is damaged: its header claims %d bytes", n)
	}
	text := make([]byte, n)
	if _, err := io.ReadFull(r, text); err != nil {
		return nil, err
	}
	return parseNPYHeader(string(text))
}

func parseNPYHeader(text string) (*header, error) {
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
	code := cmp.Or(npyAliases[descr[2]], descr[2])
	h := &header{kind: code[0], bigEndian: descr[1] == ">", fortran: order[1] == "True"}
	for _, digits := range strings.FieldsFunc(shape[1], func(c rune) bool { return c < '0' || c > '9' }) {
		n, _ := strconv.Atoi(digits) // on overflow the largest int, which is past the limit
		h.shape = append(h.shape, n)
	}
	size, _ := strconv.ParseUint(code[1:], 10, 16)
	h.size = int(size)
	switch {
	case h.kind == 'O':
		return nil, errors.New("holds pickled Python objects, which are not safe to load; " +
			"save it with .astype(float), or .astype(str) for labels")
	case code == "c8" || code == "c16":
	case h.kind == 'c':
		return nil, fmt.Errorf("holds values of type %.20q; save it with .astype(complex)", code)
	case h.kind == 'U' && h.size > 0:
		h.size *= 4
	case h.kind == 'S' && h.size > 0:
	case h.converter() == nil:
		return nil, fmt.Errorf("holds values of type %.20q; save it with .astype(float)", code)
	}
	return h, nil
}

var idxTypes = map[byte]header{
	0x08: {kind: 'u', size: 1}, 0x09: {kind: 'i', size: 1}, 0x0b: {kind: 'i', size: 2},
	0x0c: {kind: 'i', size: 4}, 0x0d: {kind: 'f', size: 4}, 0x0e: {kind: 'f', size: 8},
}

// readIDXHeader reads the format of MNIST: two zeros, a type, a rank, and then the lengths.
func readIDXHeader(r io.Reader) (*header, error) {
	var lead [4]byte
	if _, err := io.ReadFull(r, lead[:]); err != nil {
		return nil, err
	}
	h, ok := idxTypes[lead[2]]
	if !ok {
		return nil, errUnknownFormat
	}
	lengths := make([]int32, lead[3])
	if err := binary.Read(r, binary.BigEndian, lengths); err != nil {
		return nil, err
	}
	for _, n := range lengths {
		h.shape = append(h.shape, int(n))
	}
	h.bigEndian, h.idx = true, true
	return &h, nil
}
