package archive

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"math"
	"os"
	"slices"
	"strconv"

	"github.com/nlpodyssey/safetensors"

	"github.com/spdopt/spdopt/internal/atomicfile"
	"github.com/spdopt/spdopt/internal/memory"
	"github.com/spdopt/spdopt/tasks/dataset"
)

const (
	lengthBytes = 8 // a safetensors file opens with the length of its JSON header
	producer    = "spdopt"
)

// Write saves the archive in the way of [atomicfile.Write], so that a failure or a crash leaves
// the old file whole.
func (f *File) Write(path string) error {
	data, err := f.Bytes()
	if err != nil {
		return err
	}
	return atomicfile.Write(path, data)
}

// Bytes gives what [File.Write] saves.
func (f *File) Bytes() ([]byte, error) {
	if f.Kind == "" || f.Version < 1 || !json.Valid(f.Settings) {
		return nil, f.Errorf("needs a kind, a version from 1 and settings in JSON")
	}
	tensors := make(map[string]safetensors.TensorView, len(f.Arrays))
	for name, a := range f.Arrays {
		tensor, err := encode(a)
		if err != nil {
			return nil, f.Errorf("cannot save array %q: %w", name, err)
		}
		tensors[name] = tensor
	}
	metadata := map[string]string{
		"format": producer, "kind": f.Kind, "version": strconv.Itoa(f.Version), "settings": string(f.Settings),
	}
	metadata["sha256"] = checksum(metadata, tensors)
	return safetensors.Serialize(tensors, metadata)
}

// Read opens an archive of any kind. Whatever is wrong with the file is an input error that names
// it; one for a missing file also matches [fs.ErrNotExist].
func Read(path string) (*File, error) {
	f := &File{path: path}
	data, err := load(path)
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		err = pathErr.Err
	}
	if err != nil {
		return nil, f.Errorf("%w", err)
	}
	return f.parse(data)
}

// Parse is [Read] for the bytes of a file.
func Parse(data []byte) (*File, error) { return new(File).parse(data) }

// load reads no more than the start of a file that is plainly something else.
func load(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	head, err := io.ReadAll(io.LimitReader(file, lengthBytes+1))
	if err != nil || !isSafetensors(head) {
		return head, err
	}
	if info, err := file.Stat(); err == nil && info.Size() > memory.MaxBytes {
		return nil, fmt.Errorf("is larger than the limit of %d GiB", memory.MaxBytes>>30)
	}
	rest, err := io.ReadAll(io.LimitReader(file, memory.MaxBytes))
	return append(head, rest...), err
}

// isSafetensors looks for a length that fits 32 bits, and then a JSON object.
func isSafetensors(data []byte) bool {
	return len(data) > lengthBytes && string(data[4:lengthBytes+1]) == "\x00\x00\x00\x00{"
}

func (f *File) parse(data []byte) (*File, error) {
	switch {
	case len(data) <= lengthBytes:
		return nil, f.Errorf("is cut off: it has only %d bytes; copy or save it again", len(data))
	case !isSafetensors(data):
		return nil, f.Errorf("is not a model, optimizer or checkpoint that spdopt saved")
	}
	n, header, err := safetensors.ReadMetadata(data)
	if err != nil {
		return nil, f.Errorf("is cut off or damaged (%.100s); copy or save it again", err)
	}
	metadata := header.Metadata()
	if metadata["format"] != producer {
		return nil, f.Errorf("is a safetensors file, but not one that spdopt saved")
	}
	f.Kind, f.Settings, f.Arrays = metadata["kind"], json.RawMessage(metadata["settings"]), map[string]dataset.Array{}
	f.Version, err = strconv.Atoi(metadata["version"])
	sound := err == nil && f.Version >= 1 && f.Kind != "" && json.Valid(f.Settings)

	tensors, values := map[string]safetensors.TensorView{}, data[lengthBytes+n:]
	for name, info := range header.Tensors() {
		// The offsets are in order, but the library lets the last one wrap round.
		if info.DataOffsets[1] > uint64(len(values)) {
			sound = false
			continue
		}
		tensors[name], err = safetensors.NewTensorView(safetensors.F64, info.Shape,
			values[info.DataOffsets[0]:info.DataOffsets[1]])
		f.Arrays[name] = decode(tensors[name])
		sound = sound && err == nil && info.DType == safetensors.F64 && f.Arrays[name].Check() == nil
	}
	if !sound || metadata["sha256"] != checksum(metadata, tensors) {
		return nil, f.Errorf("is damaged: its content does not match its checksum; copy or save it again")
	}
	return f, nil
}

// checksum covers the content and not its layout, so a file survives being rewritten by another
// safetensors library.
func checksum(metadata map[string]string, tensors map[string]safetensors.TensorView) string {
	sum := sha256.New()
	_, _ = fmt.Fprintf(sum, "%s\n%s\n%s\n", metadata["kind"], metadata["version"], metadata["settings"])
	for _, name := range slices.Sorted(maps.Keys(tensors)) {
		_, _ = fmt.Fprintf(sum, "%s\n%v\n", name, tensors[name].Shape())
		sum.Write(tensors[name].Data())
	}
	return hex.EncodeToString(sum.Sum(nil))
}

func encode(a dataset.Array) (safetensors.TensorView, error) {
	if err := a.Check(); err != nil {
		return safetensors.TensorView{}, err
	}
	shape, data := make([]uint64, len(a.Shape)), make([]byte, 0, 8*len(a.Data))
	for i, n := range a.Shape {
		shape[i] = uint64(n)
	}
	for _, v := range a.Data {
		data = binary.LittleEndian.AppendUint64(data, math.Float64bits(v))
	}
	return safetensors.NewTensorView(safetensors.F64, shape, data)
}

func decode(t safetensors.TensorView) dataset.Array {
	a, data := dataset.Array{Data: make([]float64, t.DataLen()/8)}, t.Data()
	for _, n := range t.Shape() {
		a.Shape = append(a.Shape, int(n))
	}
	for i := range a.Data {
		a.Data[i] = math.Float64frombits(binary.LittleEndian.Uint64(data[8*i:]))
	}
	return a
}
