//go:build linux && (amd64 || arm64) && !nogpu

package cuda

import (
	"cmp"
	"embed"
	"errors"
	"fmt"
	"runtime"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/spdopt/spdopt/internal/tape"
)

//go:embed *.ptx
var kernels embed.FS

// Kernels has the least compute capability of each kernel, the best first. All but the last use the tensor cores.
var Kernels = []int{90, 80, 70}

// The numbers of the driver's CUdevice_attribute.
const (
	attributeProcessors  = 16
	attributeMajor       = 75
	attributeMinor       = 76
	attributeCooperative = 95
)

// A gpu works in its device's primary context, which PyTorch and JAX use too.
type gpu struct {
	name            string
	processors      int
	context, kernel uintptr
}

// Open loads the interpreter on a GPU, after [Count]. It takes the best kernel that the card can run, up to newest.
func Open(index, newest int) (tape.Device, error) {
	var card int32
	if err := call("cuDeviceGet", uintptr(unsafe.Pointer(&card)), uintptr(index)); err != nil {
		return nil, err
	}

	var name [256]byte
	err := call("cuDeviceGetName", uintptr(unsafe.Pointer(&name)), uintptr(len(name)), uintptr(card))
	attribute := func(which uintptr) int {
		var value int32
		err = cmp.Or(err, call("cuDeviceGetAttribute", uintptr(unsafe.Pointer(&value)), which, uintptr(card)))
		return int(value)
	}
	g := &gpu{name: unix.ByteSliceToString(name[:]), processors: attribute(attributeProcessors)}
	capability := 10*attribute(attributeMajor) + attribute(attributeMinor)
	cooperates := attribute(attributeCooperative) != 0
	if err != nil {
		return nil, err
	}
	if !cooperates {
		return nil, fmt.Errorf("the %s cannot launch kernels cooperatively", g.name)
	}

	for _, least := range Kernels {
		if least <= min(newest, capability) {
			return g, g.load(card, least)
		}
	}
	return nil, fmt.Errorf("the %s has compute capability %.1f, and 7.0 is needed", g.name, float64(capability)/10)
}

func (g *gpu) load(card int32, kernel int) error {
	ptx, err := kernels.ReadFile(fmt.Sprintf("sm%d.ptx", kernel))
	if err != nil {
		return err
	}
	if err := call("cuDevicePrimaryCtxRetain", uintptr(unsafe.Pointer(&g.context)), uintptr(card)); err != nil {
		return err
	}

	var module uintptr
	ptx = append(ptx, 0)
	if err := g.do("cuModuleLoadData", uintptr(unsafe.Pointer(&module)), uintptr(unsafe.Pointer(&ptx[0]))); err != nil {
		return err
	}

	entry := []byte("run\x00")
	return g.do("cuModuleGetFunction", uintptr(unsafe.Pointer(&g.kernel)), module, uintptr(unsafe.Pointer(&entry[0])))
}

// do makes the context current for one call. A context belongs to a thread, and goroutines move between threads.
//
//go:uintptrescapes
func (g *gpu) do(name string, args ...uintptr) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()

	if err := call("cuCtxPushCurrent_v2", g.context); err != nil {
		return err
	}
	return errors.Join(call(name, args...), call("cuCtxPopCurrent_v2", 0))
}

func (g *gpu) Name() string    { return g.name }
func (g *gpu) Processors() int { return g.processors }

func (g *gpu) Room() (float64, error) {
	var free, total uintptr
	err := g.do("cuMemGetInfo_v2", uintptr(unsafe.Pointer(&free)), uintptr(unsafe.Pointer(&total)))
	return float64(free), err
}

func (g *gpu) Allocate(n int) (tape.Address, error) {
	var at tape.Address
	err := g.do("cuMemAlloc_v2", uintptr(unsafe.Pointer(&at)), uintptr(8*max(n, 1)))
	return at, err
}

func (g *gpu) Free(at tape.Address) error { return g.do("cuMemFree_v2", uintptr(at)) }

func (g *gpu) Write(to tape.Address, data []float64) error { return write(g, to, data) }

// write waits, since a copy may still be under way when the driver returns.
func write[T float64 | int32](g *gpu, to tape.Address, data []T) error {
	if len(data) == 0 {
		return nil
	}
	bytes := uintptr(len(data)) * unsafe.Sizeof(data[0])
	if err := g.do("cuMemcpyHtoD_v2", uintptr(to), uintptr(unsafe.Pointer(&data[0])), bytes); err != nil {
		return err
	}
	return g.do("cuStreamSynchronize", 0)
}

func (g *gpu) Read(data []float64, from tape.Address) error {
	if len(data) == 0 {
		return nil
	}
	return g.do("cuMemcpyDtoH_v2", uintptr(unsafe.Pointer(&data[0])), uintptr(from), uintptr(8*len(data)))
}
