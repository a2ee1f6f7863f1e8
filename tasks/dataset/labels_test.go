package dataset

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spdopt/spdopt/internal/num"
)

var labelForms = []string{
	"10\n2\n10\n-1\n",
	"10,2,10,-1",
	"10 2 10 -1\n",
	"Run 4\n\ngesture\n10\n2\n10\n-1\n",
	"1.000000000000000000e+01\n2.000000000000000000e+00\n1.000000000000000000e+01\n-1.000000000000000000e+00\n",
	"label;\n10,0;\n2,0;\n10,0;\n-1,0;\n",
	",0\n0,10\n1,2\n2,10\n3,-1\n",
	"\"\",\"x\"\n\"1\",10\n\"2\",2\n\"3\",10\n\"4\",-1\n",
	npyFile("<f4", "False", "(4, 1)", []float32{10, 2, 10, -1}),
	npyFile("|S3", "False", "(4,)", []byte("10\x002  10\x00-1\x00")),
	"\x00\x00\x09\x01\x00\x00\x00\x04\x0a\x02\x0a\xff",
}

func TestLabelsInEveryForm(t *testing.T) {
	for _, content := range labelForms {
		l, err := ReadLabels(saved(t, "y", content))
		require.NoError(t, err, content)
		assert.Equal(t, Labels{Class: []int{2, 1, 2, 0}, Names: []string{"-1", "2", "10"}}, l, content)
	}
}

func TestLabelsKeepTheirSpelling(t *testing.T) {
	for content, want := range map[string][]string{
		"007\n7\n":                             {"007", "7"},
		"9007199254740993\n9007199254740992\n": {"9007199254740993", "9007199254740992"},
		"y\nn\ny\n":                            {"y", "n", "y"},
		"y\nNone\nleft hand\n":                 {"None", "left hand"},
		"e\u0301\né\nb\n":                      {"e\u0301", "e\u0301", "b"},
	} {
		l, err := ReadLabels(saved(t, "y", content))
		require.NoError(t, err)
		assert.Equal(t, want, l.Strings())
	}
}

func TestLabelsFromANamedColumn(t *testing.T) {
	path := saved(t, "trials.csv", "label,day\nx,1\ny,2\n")
	l, err := ReadLabels(path + ":day")
	require.NoError(t, err)
	assert.Equal(t, []string{"1", "2"}, l.Strings())
	_, err = ReadLabels(path + ":night")
	refused(t, err, `no column "night"`, "label, day")
}

func TestBadLabelsAreRefusedWithTheCause(t *testing.T) {
	for says, content := range map[string]string{
		`line 2 has "NA"`:  "1\nNA\n2\n",
		"adding :NAME":     "x,y\n1,2\n3,4\n",
		"argmax":           twoByThree,
		`label 2 is "NaN"`: npyFile("<f2", "False", "(2,)", []uint16{0, 0x7e00}),
		"no labels":        "label\n",
	} {
		_, err := ReadLabels(saved(t, "y.csv", content))
		refused(t, err, "y.csv: ", says)
	}
	refused(t, NewLabels([]string{"gesture", "a", "a"}).CheckLen(2), "3 labels for 2", `"gesture" is a header`)
}

func TestLikelySlipsAreNoted(t *testing.T) {
	assert.Empty(t, notesOnLabels(t, []string{"rock", "paper", "1"}))
	for _, slip := range []string{"ROCK", "rock.", "ｒｏｃｋ"} {
		assert.Len(t, notesOnLabels(t, []string{"rock", "paper", slip}), 1, slip)
	}
	assert.Len(t, notesOnLabels(t, []string{"1", "2", "about 2"}), 1)
}

func TestTestLabelsInTrainingClasses(t *testing.T) {
	l, err := NewLabels([]string{"c", "b"}).In([]string{"a", "b", "c"})
	require.NoError(t, err)
	assert.Equal(t, []int{2, 1}, l.Class)
	_, err = l.In([]string{"c"})
	refused(t, err, `label 2 is "b"`)
}

func TestSplitKeepsEachClassesShare(t *testing.T) {
	class := Digits().Labels.Class
	train, test, err := Split(class, 1.0/3, 1)
	require.NoError(t, err)
	assert.Len(t, test, 599)
	assert.Len(t, slices.Compact(slices.Sorted(slices.Values(slices.Concat(train, test)))), len(class))
	for digit := range 10 {
		is := func(i int) bool { return class[i] == digit }
		assert.InDelta(t, num.CountFunc(train, is), 2*num.CountFunc(test, is), 3)
	}
	_, again, _ := Split(class, 1.0/3, 1)
	_, other, _ := Split(class, 1.0/3, 2)
	assert.Equal(t, test, again)
	assert.NotEqual(t, test, other)
	_, _, err = Split([]int{0, 1}, 0.5, 1)
	refused(t, err, "too few")
}
