package dataset

import (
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
	npyDescr = regexp.MustCompile(`['"]descr['"]\s*:\s*(?:['"]([<>|=]?)(\w)(\d*)[^'"]*['"]|\[)`)
	npyOrder = regexp.MustCompile(`['"]fortran_order['"]\s*:\s*(True|False)`)
	npyShape = regexp.MustCompile(`['"]shape['"]\s*:\s*\(((?:\s*\d+L?\s*,?){0,32})\s*\)`)
)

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
	descr, order, shape := npyDescr.FindStringSubmatch(text), npyOrder.FindStringSubmatch(text), npyShape.FindStringSubmatch(text)
	if descr == nil || order == nil || shape == nil {
		return nil, fmt.Errorf("is damaged: its header reads %.100q", strings.TrimSpace(text))
	}
	if descr[2] == "" {
		return nil, errors.New("holds records with named fields; save a plain array, such as structured_to_unstructured(x) of numpy.lib.recfunctions")
	}
	h := &header{kind: descr[2][0], bigEndian: descr[1] == ">", fortran: order[1] == "True"}
	for _, digits := range strings.FieldsFunc(shape[1], func(c rune) bool { return c < '0' || c > '9' }) {
		n, _ := strconv.Atoi(digits) // on overflow the largest int, which is past the limit
		h.shape = append(h.shape, n)
	}
	size, _ := strconv.ParseUint(descr[3], 10, 16)
	h.size = int(size)
	switch code := descr[2] + descr[3]; {
	case h.kind == 'O':
		return nil, errors.New("holds pickled Python objects, which are not safe to load; save it with .astype(float), or .astype(str) for labels")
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
