// Package cuda lets a program use an NVIDIA GPU. Import it for its effect alone:
//
//	import _ "github.com/spdopt/spdopt/graph/cuda"
//
// and then set the Device of train.MetaOptions. It needs the GPU's driver when it runs, and neither a toolkit nor cgo.
//
// The import makes the program dynamically linked. It does nothing under the build tag nogpu, or on any platform but
// 64-bit Linux.
package cuda
