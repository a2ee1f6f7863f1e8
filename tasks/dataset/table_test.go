package dataset

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
	"gonum.org/v1/gonum/mat"
)

const cleanTable = "a,b,label\n1.5,-2,x\n3,4000,é y\n0.25,6,x\n"

func utf16(text string) string {
	text, _ = unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	return text
}

var (
	cleanRows  = mat.NewDense(3, 2, []float64{1.5, -2, 3, 4000, 0.25, 6})
	tableForms = map[string]string{
		"clean":              cleanTable,
		"gzip":               gzipped(cleanTable),
		"Excel":              "\ufeff" + strings.ReplaceAll(cleanTable, "\n", "\r\n"),
		"old Mac":            strings.ReplaceAll(cleanTable, "\n", "\r"),
		"Unicode text":       utf16(strings.ReplaceAll(cleanTable, ",", "\t")),
		"decimal commas":     "sep=;\na;b;label\n1,5;\u22122;x\n3;4E+03;é y\n0,25;6;x",
		"quoted commas":      "a,b,label\n\"1,5\",-2,x\n3,4000,é y\n\"0,25\",6,x",
		"title and blanks":   "Trial 7;;\n2026;;\n;;\na;b;Label\n1,5;-2;x\n;;\n\n3;4000;é y\n0,25;6;x\n;;\n",
		"margins":            ",,,,\n,a,b,label,\n,1.5,-2,x,\n, 3 ,4000, é y ,\n,0.25,6,x,\n",
		"label first":        "label,a,b\nx,1.5,-2\né y,3,4000\nx,0.25,6\n",
		"remarks":            "a,note,b,label\n1.5,,-2,x\n3,see 2,4000,é y\n0.25,,6,x\n",
		"pandas":             ",a,b,label\n7,1.5,-2,x\n0,3,4000,é y\n2,0.25,6,x\n",
		"pandas twice":       ",Unnamed: 0,a,b,label\n0,7,1.5,-2,x\n1,0,3,4000,é y\n2,2,0.25,6,x\n",
		"numbered rows":      "Row,a,b,label\n1,1.5,-2,x\n2,3,4000,é y\n3,0.25,6,x\n",
		"R write.csv2":       "\"\";\"a\";\"b\";\"label\"\n\"1\";1,5;-2;\"x\"\n\"2\";3;4000;\"é y\"\n\"3\";0,25;6;\"x\"\n",
		"R write.table":      "\"a\" \"b\" \"label\"\n\"1\" 1.5 -2 \"x\"\n\"2\" 3 4000 \"é y\"\n\"3\" 0.25 6 \"x\"\n",
		"savetxt":            "# a b label\n1.5e+00 -2e+00 x\n3e+00 4e+03 \"é y\"\n2.5e-01 6e+00 x\n",
		"percentages":        "a,b,label\n150%,-2,x\n300.0%,4e5%,é y\n25%,6,x\n",
		"French percentages": "a;b;label\n150\u202f%;\u2212200 %;x\n300,0\u00a0%;400000%;é y\n25 %;600%;x\n",
		"savetxt and comma":  "# " + cleanTable,
	}
)

func TestTablesAsProgramsSaveThem(t *testing.T) {
	for name, content := range tableForms {
		t.Run(name, func(t *testing.T) {
			path := saved(t, "t.csv", content)
			table, err := ReadTable(path, "")
			require.NoError(t, err)
			assert.True(t, mat.Equal(cleanRows, table.Rows), "%v", table.Rows)
			assert.Equal(t, []string{"a", "b"}, table.Columns)
			assert.Equal(t, []string{"x", "é y", "x"}, table.Labels.Strings())
			labels, err := ReadLabels(path)
			require.NoError(t, err)
			assert.Equal(t, table.Labels, labels)
		})
	}
}

func TestTablesWithoutNames(t *testing.T) {
	for _, content := range []string{
		"1.5,-2\n3,4000\n0.25,6",
		"1,5;-2;\n3;4000;\n0,25;6;\n",
		"   1.5   -2  \n   3   4000\n   0.25   6\n",
		"# made on day 3\n1.5 -2\n3 4000\n0.25 6\n",
		"Trial report\n\n1.5,-2\n3,4000\n0.25,6\n",
		",0,1\n0,1.5,-2\n1,3,4000\n2,0.25,6\n",
		",0,1\nx,1.5,-2\ny,3,4000\nz,0.25,6\n",
		"150%,-200%\n300%,400000%\n25%,600%\n",
		"5%,95%\n1.5,-2\n3,4000\n0.25,6\n",
	} {
		table, err := ReadTable(saved(t, "t.csv", content), "")
		require.NoError(t, err, content)
		assert.True(t, mat.Equal(cleanRows, table.Rows), content)
	}
}

func TestWhatIsLeftOutIsNoted(t *testing.T) {
	for form, says := range map[string]string{"title and blanks": "starts on line 4", "pandas": "index", "remarks": `"note"`} {
		assert.Contains(t, strings.Join(notesOnTable(t, tableForms[form]), "\n"), says)
	}
}

func TestBadTablesAreRefusedWithTheCause(t *testing.T) {
	for says, content := range map[string]string{
		`line 3, column 2 ("b"): the cell is empty`: "a,b\n1,2\n3,\n5,6\n",
		`line 2, column 1 ("a"): "NaN"`:             "a,b\nNaN,2\n3,4\n5,6\n",
		`line 1, column 1: "n/a"`:                   "n/a,2\n3,4\n5,6\n",
		`"1e999" is not a finite`:                   "1,2\n3,1e999\n",
		`"#DIV/0!"`:                                 "a,b\n1,2\n3,4\n#DIV/0!,6\n",
		`"cm" is not a number`:                      "a,b\ncm,kg\n1,2\n3,4\n5,6\n",
		`"Total" is not a number`:                   "a,b\n1,2\n3,4\n5,6\nTotal,12\n",
		`"1 200" has a thousands separator`:         "1.5\t1 200\n2.5\t3 400\n",
		`"1,200" may have a decimal mark`:           "a,b\n1,\"1,200\"\n2,\"3,400\"\n",
		"one decimal mark":                          "a;b\n1,5;1.200\n2,5;3.400\n",
		"decimal commas":                            "a,b\n1,5,2,5\n3,5,4,5\n",
		"names 1 columns but the rows have 2":       "height\n1,5\n2,25\n",
		`"9" in column 3`:                           "a,b\n1,2,9\n3,4\n5,6\n7,8\n",
		"make it the label column":                  "a,species\n1,x\n2,y\n",
		`"$5"`:                                      "a,price,label\n1,$5,x\n2,$6,y\n",
		"line 3 has no label":                       "a,label\n1,x\n2,\n3,y\n",
		"save the file as CSV UTF-8":                "a,label\n1,gr\xfcn\n2,rot\n",
		"two columns":                               "a,label,label\n1,2,3\n",
		"column numbers that pandas writes":         "0,1\n1.5,2.5\n3.5,4.5\n",
		"double the quotes":                         "a,label\n1,x\n2,y\n3,\"z\n4,x\n",
		"without units, currency signs":             "a,b\n$5,6 kg\n$7,8 kg\n",
		`if "|" parts the cells`:                    "1|2\n3|4\n",
		`"1,200" may have`:                          "a,b\n1,\"1,200%\"\n",
		"has no rows":                               "a,b,label\n",
		"is empty":                                  "\n\n",
		"the limit is 4096":                         strings.Repeat("1,", 5000),
		"limit of 4 MiB":                            gzipped(strings.Repeat("a", 5<<20)),
	} {
		_, err := ReadTable(saved(t, "t.csv", content), "")
		refused(t, err, "t.csv: ", says)
	}
}

func TestAPercentageIsANumberButAsALabelAName(t *testing.T) {
	table, err := ReadTable(saved(t, "t.csv", "a,label\n7%,5%\n12.3%,10%\n0.7%,none\n"), "")
	require.NoError(t, err)
	assert.Equal(t, []float64{0.07, 0.123, 0.007}, table.Rows.RawMatrix().Data)
	assert.Equal(t, []string{"5%", "10%", "none"}, table.Labels.Strings())
}

func TestLabelColumnByName(t *testing.T) {
	path := saved(t, "t.csv", "a,Species\n1,x\n2,y\n")
	table, err := ReadTable(path, "species")
	require.NoError(t, err)
	assert.Equal(t, []string{"x", "y"}, table.Labels.Names)
	assert.Contains(t, notesOnTable(t, "a,target\n1,0\n2,1\n")[0], `("target") counts as a feature`)
	_, err = ReadTable(fixture("iris.csv"), "kind")
	refused(t, err, `no column "kind"`, "label")
}

func TestReorderAndTake(t *testing.T) {
	table, err := ReadTable(saved(t, "t.csv", cleanTable), "")
	require.NoError(t, err)
	ordered, err := table.Take([]int{1}).Reorder([]string{"B", "a"})
	require.NoError(t, err)
	assert.Equal(t, []float64{4000, 3}, ordered.Rows.RawRowView(0))
	assert.Equal(t, []string{"é y"}, ordered.Labels.Strings())
	_, err = table.Reorder([]string{"a", "c"})
	refused(t, err, `no column "c"`)
	table.Columns = []string{"Petal Width", "b"}
	ordered, err = table.Reorder([]string{"b", "petal_width"})
	require.NoError(t, err)
	assert.Equal(t, []float64{-2, 1.5}, ordered.Rows.RawRowView(0))
}

func TestEmbeddedDigitsAreThePublishedOnes(t *testing.T) {
	want, err := ReadTable(shared(t, "open/uci/digits.csv"), "")
	require.NoError(t, err)
	assert.Equal(t, want, Digits())
}
