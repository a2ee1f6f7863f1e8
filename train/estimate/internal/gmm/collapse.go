package gmm

import (
	"errors"
	"fmt"
)

// ErrCollapsed matches the error of a fit whose likelihood has no maximum.
var ErrCollapsed = errors.New("a component collapsed")

// A collapse is a component that has shrunk to rounding level in some direction, or has lost its rows.
type collapse struct {
	rows    float64
	column  int // the first that is constant, or fixed by earlier ones, on its rows
	columns int
}

func (c *collapse) Error() string {
	cause := fmt.Sprintf("onto %.0f rows in which column %d is constant", c.rows, c.column+1)
	switch {
	case c.rows < 0.5:
		cause = "and has no rows left"
	case c.rows < 1.5:
		cause = "onto a single row"
	case c.rows < float64(c.columns)+0.5:
		cause = fmt.Sprintf("onto %.0f rows, too few for a covariance of %d columns", c.rows, c.columns)
	case c.column > 0:
		cause += " or a combination of earlier columns"
	}
	return ErrCollapsed.Error() + " " + cause
}

func (c *collapse) Unwrap() error { return ErrCollapsed }

// collapse reports the first component of m that has collapsed.
func (o *objective) collapse(m Model) error {
	for k, weight := range m.Weights {
		for j, floor := range o.floor {
			if o.penalty > 0 {
				floor = 0 // the penalty is a floor of its own
			}
			if !(m.pivot(k, j) > floor) {
				return &collapse{weight * o.rows(), j, len(o.floor)}
			}
		}
	}
	return nil
}
