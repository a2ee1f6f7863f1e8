package binding

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"reflect"
	"runtime/debug"
	"slices"
	"strings"
	"unsafe"

	"gonum.org/v1/gonum/mat"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/memory"
	"github.com/spdopt/spdopt/internal/num"
	"github.com/spdopt/spdopt/internal/pieces"
	"github.com/spdopt/spdopt/ops/batch"
	"github.com/spdopt/spdopt/ops/spd"
	"github.com/spdopt/spdopt/tasks/dataset"
)

type request struct {
	Operation string
	Settings  json.RawMessage // mostly the fields of the library's own struct
	Arrays    []array
	Model     int64
	Path      []byte // as the file system spells it, which need not be UTF-8
	MaxMemory memory.Bytes
	Pieces    bool // the work passes over a large stack in pieces
	// Offers has the caller's words for each setting that it has, with {} for the value.
	Offers map[string]string

	Labels, Columns []string
}

// An array is laid out as NumPy's are. Each number of a complex one is two of its data.
type array struct {
	Name    string `json:"name"`
	Shape   []int  `json:"shape"`
	Complex bool   `json:"complex"`
	Single  bool   `json:"single,omitempty"` // it is a stack in float32, of which data is only the address

	data []float64
}

// length is the number of float64s that the array takes.
func (a array) length() int {
	length := num.Count(a.Shape)
	if a.Complex {
		length *= 2
	}
	if a.Single {
		length /= 2
	}
	return length
}

// A call is a request and what has been found for it. Its methods that read keep the first fault in err, so that an
// operation reads all that it needs, and then checks once.
type call struct {
	*Job
	request
	ctx  context.Context // the job's, with the request's limit on memory
	err  error
	out  message
	made int64 // the handle of a new model

	hermitian int // the size of the complex matrices that a loss takes, or zero
}

func (c *call) refuse(format string, args ...any) {
	if c.err == nil {
		c.err = fault.Inputf(format, args...)
	}
}

func (c *call) settings(to any) {
	decoder := json.NewDecoder(bytes.NewReader(c.Settings))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(to)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		c.refuse("the setting %s cannot be this %s", strings.ToLower(wrong.Field), wrong.Value)
	} else if err != nil {
		c.refuse("%w", err)
	}
}

// stated is settings for those that must all have values. Only a list may be None, which would otherwise pass for zero.
// It returns the first fault in all that has been read.
func (c *call) stated(to any) error {
	c.settings(to)

	var given map[string]json.RawMessage
	_ = json.Unmarshal(c.Settings, &given) // settings has reported any fault
	for _, name := range slices.Sorted(maps.Keys(given)) {
		if string(given[name]) != "null" {
			continue
		}
		named := func(field string) bool { return strings.EqualFold(field, name) }
		field, _ := reflect.TypeOf(to).Elem().FieldByNameFunc(named)
		if field.Type == nil || field.Type.Kind() != reflect.Slice {
			c.refuse("the setting %s cannot be None", strings.ToLower(name))
		}
	}
	return c.err
}

// array returns the zero array if there is none of that name.
func (c *call) array(name string) array {
	if i := slices.IndexFunc(c.Arrays, func(a array) bool { return a.Name == name }); i >= 0 {
		return c.Arrays[i]
	}
	return array{}
}

// stack reads an array of three axes. It is empty if there is none of that name.
func (c *call) stack(name string) spd.Matrices {
	a := c.array(name)
	if a.Name == "" {
		return spd.Matrices{}
	}
	x, err := c.matricesOf(a)
	c.err = cmp.Or(c.err, err)
	return x
}

func (c *call) matricesOf(a array) (spd.Matrices, error) {
	if len(a.Shape) != 3 || len(a.data) == 0 {
		return spd.Matrices{}, fault.Inputf("%s has shape %v, "+
			"but must be a stack of matrices or epochs, with three axes and not empty", a.Name, a.Shape)
	}
	n := a.Shape[0]
	rows, cols := a.Shape[1], a.Shape[2]
	large := pieces.IsLarge(n, rows)

	switch {
	case a.Single:
		x := outside(unsafe.Slice((*float32)(unsafe.Pointer(&a.data[0])), n*rows*cols), a)
		if large {
			return x, nil
		}
		return x.Whole(c.ctx)
	case !a.Complex && rows == cols && large && c.Pieces:
		return outside(a.data, a), nil
	case !a.Complex:
		return spd.Of(batch.Of(a.data, n, rows, cols), false), nil
	case rows != cols:
		return spd.Matrices{}, fault.Inputf("the matrices are %d×%d, which is not square", rows, cols)
	}
	forms, err := spd.Hermitian{N: n, Dim: rows, Data: asComplex(a.data)}.Real()
	return spd.Of(forms, true), err
}

// outside leaves the caller's stack where it is, which may be a file that is mapped into memory.
func outside[T float32 | float64](data []T, a array) spd.Matrices {
	size := a.Shape[1] * a.Shape[2]
	return spd.Outside(a.Shape[0], a.Shape[1], func(dst batch.Matrices, index []int) (err error) {
		defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
		defer func() {
			if recover() != nil {
				err = fault.Inputf("the array cannot be read; its file may have become shorter")
			}
		}()
		for i, from := range index {
			to := dst.Data[i*size:][:size]
			for k, v := range data[from*size:][:size] {
				to[k] = float64(v)
			}
		}
		return nil
	})
}

// realStack is stack for data that may not be complex.
func (c *call) realStack(name string) batch.Matrices {
	if c.array(name).Complex {
		c.refuse("%s is complex, but here it must be real", name)
	}
	return c.stack(name).Forms()
}

func (c *call) weights() []float64 {
	a := c.array("weights")
	if a.Name != "" && (len(a.Shape) != 1 || a.Complex || len(a.data) == 0) {
		c.refuse("the weights must be one real number for each matrix or variable")
	}
	return a.data
}

// matrix reads a real array of two axes. It is nil if there is none of that name.
func (c *call) matrix(name, called string) mat.Matrix {
	a := c.array(name)
	if a.Name == "" {
		return nil
	}
	if a.Complex || len(a.Shape) != 2 || len(a.data) == 0 {
		c.refuse("%s has shape %v; it must have two axes and be real", called, a.Shape)
		return nil
	}
	return mat.NewDense(a.Shape[0], a.Shape[1], a.data)
}

// table reads X, which scikit-learn has checked.
func (c *call) table() dataset.Table {
	x := c.array("X")
	rows := mat.NewDense(x.Shape[0], x.Shape[1], x.data)
	return dataset.Table{Rows: rows, Columns: c.Columns, Labels: dataset.NewLabels(c.Labels)}
}

func (c *call) put(name string, data []float64, shape ...int) {
	c.out.Arrays = append(c.out.Arrays, array{Name: name, Shape: append([]int{}, shape...), data: data})
}

func (c *call) putDense(name string, m *mat.Dense) {
	if m != nil {
		raw := m.RawMatrix()
		c.put(name, raw.Data, raw.Rows, raw.Cols)
	}
}

func (c *call) putIndices(name string, indices []int) {
	data := make([]float64, len(indices))
	for i, index := range indices {
		data[i] = float64(index)
	}
	c.put(name, data, len(data))
}

func (c *call) putStack(name string, x spd.Matrices) {
	if !x.IsHermitian() || x.Len() == 0 {
		c.putReal(name, x.Forms())
		return
	}
	z := spd.HermitianOf(x.Forms())
	stack := array{Name: name, Shape: []int{z.N, z.Dim, z.Dim}, Complex: true, data: asFloats(z.Data)}
	c.out.Arrays = append(c.out.Arrays, stack)
}

func (c *call) putReal(name string, x batch.Matrices) { c.put(name, x.Data, x.N, x.Rows, x.Cols) }

func flat(name string, data []float64) array {
	return array{Name: name, Shape: []int{len(data)}, data: data}
}

func (c *call) tell(notes ...fault.Note) {
	for _, n := range notes {
		c.out.Notes = append(c.out.Notes, note{n.Kind, c.explain(n)})
	}
}

// explain words the remedies in the caller's way.
func (c *call) explain(err error) string {
	return fault.Explain(err, func(r fault.Remedy) string {
		return strings.ReplaceAll(c.Offers[r.Setting], "{}", r.Value)
	})
}

func stackOf(m *mat.SymDense) batch.Matrices {
	return batch.Of(m.RawSymmetric().Data, 1, m.SymmetricDim(), m.SymmetricDim())
}

func asComplex(x []float64) []complex128 {
	return unsafe.Slice((*complex128)(unsafe.Pointer(unsafe.SliceData(x))), len(x)/2)
}

func asFloats(z []complex128) []float64 {
	return unsafe.Slice((*float64)(unsafe.Pointer(unsafe.SliceData(z))), 2*len(z))
}
