package archive

import (
	"bytes"
	"encoding/binary"
	"io/fs"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/spdopt/spdopt/internal/fault"
)

type settings struct {
	Name string `json:"name"`
	Dim  int    `json:"dim"`
}

func sample(t testing.TB) (*File, []byte) {
	f, err := New("sample", 2, settings{"é <b>", 3})
	require.NoError(t, err)
	f.Put("weights", []float64{1, 2, 3, 4, 5, 6}, 2, 3)
	f.Put("odd", []float64{math.Inf(-1), math.SmallestNonzeroFloat64})
	f.Put("none", nil, 0, 3)
	data, err := f.Bytes()
	require.NoError(t, err)
	return f, data
}

// The fixture pins the container's layout and checksum.
var fixture = filepath.Join("..", "..", "testdata", "archive.safetensors")

func TestFixture(t *testing.T) {
	f, err := Read(fixture)
	require.NoError(t, err)
	var got settings
	require.NoError(t, f.Decode("sample", 2, &got))
	assert.Equal(t, settings{"é <b>", 3}, got)
	weights, err := f.Get("weights", -1, 3)
	require.NoError(t, err)
	assert.Equal(t, []float64{1, 2, 3, 4, 5, 6}, weights)

	want, err := os.ReadFile(fixture)
	require.NoError(t, err)
	_, data := sample(t)
	assert.Equal(t, want, data)
}

func TestNaNKeepsItsBits(t *testing.T) {
	const bits = 0x7ff8_0000_dead_beef
	f, _ := sample(t)
	f.Put("nan", []float64{math.Float64frombits(bits)})
	path := filepath.Join(t.TempDir(), "new", "f")
	require.NoError(t, f.Write(path))
	f, err := Read(path)
	require.NoError(t, err)
	assert.EqualValues(t, uint64(bits), math.Float64bits(f.Arrays["nan"].Data[0]))
}

func TestRefusalsGiveTheReason(t *testing.T) {
	f, err := Read(fixture)
	require.NoError(t, err)
	second := func(_ any, err error) error { return err }
	misshapen, _ := sample(t)
	misshapen.Put("bad", []float64{1}, 2)
	for says, err := range map[string]error{
		`archive.safetensors: is a file of kind "sample"`: f.Decode("metric", 2, nil),
		"format 2, and this program reads up to format 1": f.Decode("sample", 1, nil),
		"settings that do not fit":                        f.Decode("sample", 2, new(int)),
		`no array "bias"`:                                 second(f.Get("bias")),
		"shape [2 3] where [3 -1]":                        second(f.Get("weights", 3, -1)),
		"shape [2 3] where [6]":                           second(f.Get("weights", 6)),
		"archive.go: is not a model":                      second(Read("archive.go")),
		"not one that spdopt saved":                       second(Parse([]byte("\x02\x00\x00\x00\x00\x00\x00\x00{}"))),
		`cannot save array "bad"`:                         second(misshapen.Bytes()),
		"needs a kind":                                    second(new(File).Bytes()),
	} {
		assert.ErrorIs(t, err, fault.ErrInput, says)
		assert.ErrorContains(t, err, says)
	}
	assert.ErrorIs(t, second(Read("absent")), fs.ErrNotExist)
}

func TestEveryCutAndEveryChangedByteIsNoticed(t *testing.T) {
	_, data := sample(t)
	for i := range data {
		_, err := Parse(data[:i])
		assert.ErrorContains(t, err, "cut off", "at %d", i)
		changed := bytes.Clone(data)
		changed[i] ^= 1
		_, err = Parse(changed)
		assert.ErrorIs(t, err, fault.ErrInput, "byte %d", i)
	}
}

func TestPythonLoadsAndRewritesIt(t *testing.T) {
	python := os.Getenv("SPDOPT_PYTHON")
	if python == "" {
		t.Skip("set SPDOPT_PYTHON to a Python that has NumPy and safetensors")
	}
	rewritten := filepath.Join(t.TempDir(), "f")
	out, err := exec.CommandContext(t.Context(), python, "-c", `
import json, sys, safetensors.numpy as st
from safetensors import safe_open
arrays, metadata = st.load_file(sys.argv[1]), safe_open(sys.argv[1], "np").metadata()
assert arrays["weights"].tolist() == [[1, 2, 3], [4, 5, 6]] and arrays["none"].shape == (0, 3)
assert json.loads(metadata["settings"])["dim"] == 3
st.save_file(arrays, sys.argv[2], metadata)`, fixture, rewritten).CombinedOutput()
	require.NoError(t, err, string(out))
	_, err = Read(rewritten)
	assert.NoError(t, err)
}

// The header and the values are fuzzed apart, or few inputs would get past the header's length.
func FuzzParse(f *testing.F) {
	_, data := sample(f)
	end := lengthBytes + binary.LittleEndian.Uint64(data)
	f.Add(data[lengthBytes:end], data[end:])
	f.Add([]byte(`{"__metadata__":{"format":"spdopt"},"a":{"dtype":"U8","shape":[18446744073709551615],"data_offsets":[0,18446744073709551615]}}`), []byte{})
	f.Fuzz(func(t *testing.T, header, values []byte) {
		whole := bytes.Join([][]byte{binary.LittleEndian.AppendUint64(nil, uint64(len(header))), header, values}, nil)
		for _, data := range [][]byte{whole, header} {
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			file, err := Parse(data)
			runtime.ReadMemStats(&after)
			require.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(1<<22+200*len(data)))
			if err != nil {
				require.ErrorIs(t, err, fault.ErrInput)
				continue
			}
			_, err = file.Bytes()
			require.NoError(t, err)
		}
	})
}
