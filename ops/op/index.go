package op

import (
	"reflect"

	G "gorgonia.org/gorgonia"
)

// announce tells a graph's index where its next node will be. Gorgonia would find that out by a search through all the nodes, which
// makes the building of a graph quadratic: a long unroll would take ten seconds. It does nothing if the fields are not as expected.
func announce(g *G.ExprGraph) {
	if g == nil {
		return
	}

	fields := reflect.ValueOf(g).Elem()
	index, id, all := fields.FieldByName("byID"), fields.FieldByName("counter"), fields.FieldByName("all")
	if index.IsValid() && index.Type() == reflect.TypeFor[map[int64]int]() && id.CanUint() && all.Kind() == reflect.Slice {
		(*(*map[int64]int)(index.Addr().UnsafePointer()))[int64(id.Uint())] = all.Len()
	}
}
