package cli

import (
	"encoding/json"

	"github.com/spdopt/spdopt/internal/num"
)

// MarshalJSON encodes a result or a report, indented.
func MarshalJSON(value any) ([]byte, error) { return json.MarshalIndent(value, "", "  ") }

// A Number is a figure of a result that may not be finite. JSON has no such numbers, so it is then null.
type Number float64

// MarshalJSON implements [json.Marshaler].
func (n Number) MarshalJSON() ([]byte, error) {
	if !num.Finite(float64(n)) {
		return []byte("null"), nil
	}
	return json.Marshal(float64(n))
}

// Numbers is a list that encodes each entry as a [Number].
type Numbers []float64

// MarshalJSON implements [json.Marshaler].
func (list Numbers) MarshalJSON() ([]byte, error) {
	numbers := make([]Number, len(list))
	for i, x := range list {
		numbers[i] = Number(x)
	}
	return json.Marshal(numbers)
}
