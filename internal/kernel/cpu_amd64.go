//go:build amd64 && !purego

package kernel

import "golang.org/x/sys/cpu"

func available() []int {
	switch x := &cpu.X86; {
	case !x.HasAVX2 || !x.HasFMA:
		return []int{plain}
	case !x.HasAVX512F || !x.HasAVX512DQ || !x.HasAVX512VL:
		return []int{avx2, plain}
	}
	return []int{avx512, avx2, plain}
}
