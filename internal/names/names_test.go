package names_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/names"
)

func split(list string) []string {
	return strings.FieldsFunc(list, func(c rune) bool { return c == ',' })
}

func checkOutcome(t *testing.T, want any, order []int, err error, about ...any) {
	t.Helper()
	if refusal, refused := want.(string); refused {
		assert.ErrorIs(t, err, fault.ErrInput, about)
		assert.ErrorContains(t, err, refusal, about)
		return
	}
	wanted, _ := want.([]int)
	assert.NoError(t, err, about)
	assert.Equal(t, wanted, order, about)
}

func TestNamesAreMatchedOrRefused(t *testing.T) {
	for _, c := range []struct {
		wanted, given string
		outcome       any
	}{
		{"a,b,c", "c,a,b", []int{1, 2, 0}},
		{"a,b", "A,B", nil},
		{"a,A", "A,a", []int{1, 0}},
		{"a,a,b", "b,a,a", []int{1, 2, 0}},
		{"caf\u00e9,x y,=z", "'=z, X_Y,cafe\u0301", []int{2, 1, 0}},
		{"0,1,2", "2,0,1", []int{1, 2, 0}},
		{"2,0,1", "0,1,2", []int{2, 0, 1}},
		{"a,b", "", nil},
		{"a,b", "0,1", nil},
		{"a,b", "1,2", nil},
		{"0,1", "a,b", nil},
		{"1,5,10", "0,1,2", nil},
		{"2,3,4", "1,2,3", `no column "4"`},
		{"0,1,2", "2,1,7", `no column "0"`},
		{"a,b", "b,c", `no column "a"; its columns are b, c`},
		{"a,b", "a,a", `no column "b"`},
		{"a,b", "a,b,c", `has the column "c"`},
	} {
		order, err := names.Order("column", split(c.wanted), split(c.given))
		checkOutcome(t, c.outcome, order, err, c)
	}
}

func TestTheEdgesOfAMatrix(t *testing.T) {
	for rows, outcome := range map[string]any{
		"oil,gas,gold": []int{2, 0, 1}, "1,2,3": nil, "Au,oil,gas": nil, "oil,Au,gas": `no row for "gold"`,
	} {
		order, notes, err := names.Edges(split("gold,oil,gas"), split(rows))
		checkOutcome(t, outcome, order, err, rows)
		assert.Equal(t, rows == "Au,oil,gas", len(notes) > 0, rows)
	}
}

func TestTheFirstRealNamesSetTheOrder(t *testing.T) {
	var v names.Variables
	for _, given := range []string{"", "0,1", "a,b", "0,1"} {
		order, err := v.Order(split(given))
		checkOutcome(t, nil, order, err, given)
	}
	order, err := v.Order(split("b,a"))
	checkOutcome(t, []int{1, 0}, order, err)
}

// indexes reads the likes of "id:a,b :0,1".
func indexes(text string) (all []names.Index) {
	for column := range strings.FieldsSeq(text) {
		title, list, _ := strings.Cut(column, ":")
		all = append(all, names.Index{Title: title, Names: split(list)})
	}
	return all
}

func TestSamplesAreMatchedOrRefused(t *testing.T) {
	for _, c := range []struct {
		own, given string
		outcome    any
	}{
		{":a,b,c", ":c,a,b", []int{1, 2, 0}},
		{"id:1,2,3", "ID:3,1,2", []int{1, 2, 0}},
		{":0,1,2 id:a,b,c", ":0,1,2 id:c,a,b", []int{1, 2, 0}},
		{":0,1,2 id:a,b,c", ":2,0,1 id:c,a,b", []int{1, 2, 0}},
		{"id:a,b,c", ":c,a,b", []int{1, 2, 0}},
		{":7,0,2", ":0,1,2", nil},
		{":7,0,2", ":3,4,5", nil},
		{":7,0,2", ":0,2,7", []int{2, 0, 1}},
		{":a,b", ":a,c", `no sample "b"`},
		{":0,1,0", ":0,1,0", nil},
		{"id:a,b,c", "file:x,y,z", nil},
		{"id:3,1,2", ":1,2,3", nil},
		{"id:1,2,3", "id:2,3,4", `no sample "1"`},
		{":2,0,1", ":0,1,2", "numbered anew"},
		{":a,a,b", ":b,a,a", "repeat"},
	} {
		order, err := (&names.Samples{Own: indexes(c.own)}).Order(indexes(c.given))
		checkOutcome(t, c.outcome, order, err, c)
	}

	var unnamed names.Samples
	order, err := unnamed.Order(indexes(":a,b"))
	checkOutcome(t, nil, order, err)
	order, err = unnamed.Order(indexes(":b,a"))
	checkOutcome(t, "the data do not name theirs", order, err)
}
