package dataset

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestNamedMatricesAsPeopleSaveThem(t *testing.T) {
	abc, numbers := []string{"a", "b", "c"}, []string{"0", "1", "2"}
	for text, names := range map[string][]string{
		",a,b,c\na,1,.5,.2\nb,.5,1,0\nc,.2,0,1\n":                                              abc,
		"name;a;b;c\r\nc;0,2;0;1\r\na;1;0,5;0,2\r\nb;0,5;1;0\r\n":                              abc,
		"\"a\" \"b\" \"c\"\n\"a\" 1 .5 .2\n\"b\" .5 1 0\n\"c\" .2 0 1\n":                       abc,
		",Risk in 2026,,,\n,,,,\n,,a,b,c\n,a,1,,\n,b,.5,1,\n,c,.2,0,1\n,,,,\n,Source: us,,,\n": abc,
		",a,b,c\na,1,.5,.2\nb,,1,0\nc,,,1\n":                                                   abc,
		"a,b,c,\n1,.5,.2,a\n.5,1,0,b\n.2,0,1,c\n":                                              abc,
		"a,b,c,,note\n1,.5,.2,a,x\n.5,1,0,b,\n.2,0,1,c,z\n":                                    abc,
		"a,b,c\n1,.5,.2\n.5,1,0\n.2,0,1\n":                                                     abc,
		"# a,b,c\n1,.5,.2\n.5,1,0\n.2,0,1\n":                                                   abc,
		"a,1,.5,.2\nb,.5,1,0\nc,.2,0,1\n":                                                      abc,
		",0,1,2\n0,1,.5,.2\n1,.5,1,0\n2,.2,0,1\n":                                              numbers,
		"0,1,2\n1,.5,.2\n.5,1,0\n.2,0,1\n":                                                     numbers,
		"years,1,5,10\n1,1,.5,.2\n5,.5,1,0\n10,.2,0,1\n":                                       {"1", "5", "10"},
		",NA,'=b,#c\nNA,1,.5,.2\n'=b,.5,1,0\n#c,.2,0,1\n":                                      {"NA", "=b", "#c"},
		",a,b,c\na,100%,50%,20%\nb,50%,1,0%\nc,20%,0%,100%\n":                                  abc,
		"1\n.5,1\n.2,0,1\n":                                                                    nil,
		"1,.5,.2\n,1,0\n,,1\n":                                                                 nil,
	} {
		path := saved(t, "a.csv", text)
		for range 2 {
			m, err := Reader{}.NamedMatrix(path)
			require.NoError(t, err, text)
			assert.Equal(t, []float64{1, 0.5, 0.2, 0.5, 1, 0, 0.2, 0, 1}, m.Matrix.RawMatrix().Data, text)
			assert.Equal(t, names, m.Names(), text)
			path = filepath.Join(t.TempDir(), "again.csv")
			require.NoError(t, m.Write(path))
		}
	}
}

func TestNamedMatricesThatAreRefused(t *testing.T) {
	for text, want := range map[string]string{
		",a,b,c\na,1,,.2\nb,.5,1,0\nc,.2,0,1\n":   "line 2, column 3: the cell is empty",
		",a,b\na,1,.5\nb,.5,1\nsum,1.5,1.5\n":     "3 rows",
		",a,b,c\nb,1,.5,.2\na,.5,1,0\nd,.2,0,1\n": `no row for "c"`,
		",a,b\n-,m,kg\na,1,.5\nb,.5,1\n":          "row of units",
		"5,10\n1,.5\n.5,1\n":                      "if the first row is a header",
		",a,b\na,1,Inf\nb,Inf,1\n":                "not a finite number",
		",a,b,c\na,,,\nb,.5,,\nc,.2,0,\n":         "fill in the diagonal",
		",a,b,c\na,-,,\nb,.5,-,\nc,.2,0,-\n":      "fill in the diagonal",
		"a,b\n1,.5,3\n.5,1,4\n":                   "not a square",
	} {
		_, err := Reader{}.NamedMatrix(saved(t, "a.csv", text))
		refused(t, err, want)
	}
}
