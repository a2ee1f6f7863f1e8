package op

import (
	"reflect"

	G "gorgonia.org/gorgonia"
)

// announce tells a graph's index where its next node will be. Gorgonia would find that out by a search through all the
// nodes, which makes the building of a graph quadratic: a long unroll would take ten seconds. It does nothing if the
// fields are not as expected.
func announce(g *G.ExprGraph) {
	if g == nil {
		return
	}

	fields := reflect.ValueOf(g).Elem()
	index := fields.FieldByName("byID")
	id := fields.FieldByName("counter")
	all := fields.FieldByName("all")
	if !index.IsValid() || index.Type() != reflect.TypeFor[map[int64]int]() {
		return
	}
	if !id.CanUint() || all.Kind() != reflect.Slice {
		return
	}

	places := *(*map[int64]int)(index.Addr().UnsafePointer())
	places[int64(id.Uint())] = all.Len()
}
