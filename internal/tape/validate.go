package tape

import (
	"errors"
	"fmt"
	"math"
)

// maxPlace bounds a place in a space, and a stride. A task has 32 bits for each, and a stride has a sign.
const maxPlace = math.MaxInt32

// ErrTooLarge is the error of a program that the kernel cannot address.
var ErrTooLarge = errors.New("one problem needs more than 16 GiB of one kind of memory")

// Validate refuses a program that would touch memory outside its buffers, or whose result would depend on timing.
// It cannot see the row numbers that Gather and Scatter will read.
func (p Program) Validate() error {
	for _, b := range p.Buffers {
		if b.Size < 1 || b.At < 0 || b.Space < Shared || b.Space > Scratch {
			return fmt.Errorf("the buffer %+v is not valid", b)
		}
		if b.Size > maxPlace-b.At {
			return ErrTooLarge
		}
	}

	if p.When != nil && (!p.holds(Region{*p.When, 1, 1}) || p.Buffers[p.When.Buffer].Space != Own) {
		return errors.New("the condition is not in a problem's own memory")
	}

	written := make([]bool, len(p.Buffers))
	for i, in := range p.Instructions {
		if err := p.check(in, written); err != nil {
			return fmt.Errorf("instruction %d, %+v, %w", i, in, err)
		}
		written[in.Out.Buffer] = true
	}
	return nil
}

func (p Program) check(in Instruction, written []bool) error {
	factorises := Cholesky <= in.Op && in.Op <= Eigen
	out := in.Writes()

	switch {
	case in.Op < Product || in.Op > Sigmoid:
		return errors.New("has no op")
	case factorises && (in.Rows != in.Cols || in.Rows > MaxFactor), in.Op == Dot && in.Rows*in.Cols > MaxDot:
		return errors.New("has a size that one warp cannot take")
	case !in.Op.Scales() && in.Beta != 0:
		return errors.New("cannot add to its result")
	case !p.holds(out):
		return errors.New("writes outside its buffer")
	case p.Buffers[out.Buffer].Space == Shared, p.When != nil && p.When.Buffer == out.Buffer:
		return errors.New("writes what others read")
	case out.Rows > 1 && out.Row == 0, out.Cols > 1 && out.Col == 0:
		return errors.New("writes an entry twice")
	}

	for _, r := range in.Reads() {
		switch {
		case !p.holds(r):
			return errors.New("reads outside its buffer")
		case r.Buffer == out.Buffer:
			return errors.New("reads the buffer that it writes")
		case p.Buffers[r.Buffer].Space == Scratch && !written[r.Buffer]:
			return errors.New("reads what nothing has written")
		}
	}
	return nil
}

// holds reports whether a region is not empty, and lies within its buffer.
func (p Program) holds(r Region) bool {
	if r.Buffer < 0 || r.Buffer >= len(p.Buffers) || min(r.Rows, r.Cols) < 1 {
		return false
	}
	if min(r.At, r.Row, r.Col) < 0 || max(r.At, r.Row, r.Col, r.Rows, r.Cols) > maxPlace {
		return false
	}
	last := float64(r.At) + float64(r.Rows-1)*float64(r.Row) + float64(r.Cols-1)*float64(r.Col)
	return last < float64(p.Buffers[r.Buffer].Size)
}
