package tasks

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"slices"

	"github.com/spdopt/spdopt/internal/fault"
)

const maxBatch = 1 << 20

func validateBatch(size, least, most int) error {
	if size < least || size > most {
		return fault.Inputf("the batch size is %d; it must be from %d to %d", size, least, most)
	}
	return nil
}

// validateClasses checks that there is a class, counted from 0, for each of n samples.
func validateClasses(class []int, n int, samples string) error {
	if len(class) != n {
		return fault.Inputf("there are %d labels for %d %s; give one for each", len(class), n, samples)
	}
	if i := slices.IndexFunc(class, func(c int) bool { return c < 0 }); i >= 0 {
		return fault.Inputf("label %d is %d; classes are numbered from 0", i+1, class[i])
	}
	return nil
}

// fingerprint digests a task's data and settings.
func fingerprint(data []float64, settings ...any) string {
	const chunkFloats = 4096 // binary.Write copies what it is given

	h := sha256.New()
	fmt.Fprintln(h, settings...)
	for chunk := range slices.Chunk(data, chunkFloats) {
		_ = binary.Write(h, binary.LittleEndian, chunk) // a hash never fails
	}
	return hex.EncodeToString(h.Sum(nil)[:16])
}
