//go:build amd64 && !purego

package kernel

import "golang.org/x/sys/cpu"

func widest() int {
	switch x := &cpu.X86; {
	case !x.HasAVX2 || !x.HasFMA:
		return plain
	case !x.HasAVX512F || !x.HasAVX512DQ || !x.HasAVX512VL:
		return avx2
	}
	return avx512
}
