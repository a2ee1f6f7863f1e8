package binding

import (
	"fmt"

	"github.com/spdopt/spdopt/internal/names"
)

// matchVariables gives the order of an input's variables, and the names that are known after it. For a square matrix
// it also gives the order that first puts its rows beside its columns.
func matchVariables(c *call) error {
	var o struct {
		Input              string
		Known, Given, Rows []string
	}
	if c.settings(&o); c.err != nil {
		return c.err
	}

	variables := names.Variables{Names: o.Known}
	rows, notes, err := names.Edges(o.Given, o.Rows)
	if err != nil {
		return fmt.Errorf("%s %w", o.Input, err)
	}
	order, err := variables.Order(names.Better(o.Given, names.Pick(o.Rows, rows)))
	if err != nil {
		return fmt.Errorf("%s %w", o.Input, err)
	}

	c.out.Values = map[string]any{"rows": rows, "order": order, "known": variables.Names}
	c.tell(notes...)
	return nil
}

// matchSamples gives the order of each input that has an entry for each sample.
func matchSamples(c *call) error {
	var o struct {
		Own    []names.Index
		Inputs []struct {
			Input string
			names.Index
		}
	}
	if c.settings(&o); c.err != nil {
		return c.err
	}

	samples := names.Samples{Own: o.Own}
	for _, in := range o.Inputs {
		order, err := samples.Order([]names.Index{in.Index})
		if err != nil {
			return fmt.Errorf("%s %w", in.Input, err)
		}
		c.out.Values[in.Input] = order
	}
	return nil
}
