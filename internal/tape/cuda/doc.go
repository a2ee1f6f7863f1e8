// Package cuda runs tapes on an NVIDIA GPU. It calls the driver alone: no toolkit, no cuBLAS and no cgo.
//
// The kernel is tape.cu, and generate.sh compiles it to the PTX files beside it. The folder standin has a driver that
// runs that source on a CPU, for tests. The package is empty but on 64-bit Linux, and under the tag nogpu.
package cuda
