//go:build linux && (amd64 || arm64) && !nogpu

package cuda

import (
	"errors"
	"fmt"
	"sync"
	"unsafe"

	"github.com/ebitengine/purego"
	"golang.org/x/sys/unix"
)

// oldestDriver is the first version that reads our PTX, as the driver writes 11.0.
const oldestDriver = 11000

var (
	library   = sync.OnceValues(func() (uintptr, error) { return purego.Dlopen("libcuda.so.1", purego.RTLD_NOW) })
	functions sync.Map // by name
)

func function(name string) (uintptr, error) {
	if f, ok := functions.Load(name); ok {
		return f.(uintptr), nil
	}

	handle, err := library()
	if err != nil {
		return 0, err
	}
	f, err := purego.Dlsym(handle, name)
	if err == nil {
		functions.Store(name, f)
	}
	return f, err
}

// call is safe with pointers that are converted in its argument list: the directive moves them to the heap, and keeps
// them alive.
//
//go:uintptrescapes
func call(name string, args ...uintptr) error {
	f, err := function(name)
	if err != nil {
		return err
	}

	status, _, _ := purego.SyscallN(f, args...)
	if int32(status) == 0 {
		return nil
	}
	return fmt.Errorf("%s: %s (%d)", name, describe(int32(status)), int32(status))
}

func describe(status int32) string {
	f, err := function("cuGetErrorString")
	if err != nil {
		return "unknown error"
	}

	var getErrorString func(int32, **byte) int32
	var text *byte
	purego.RegisterFunc(&getErrorString, f)
	getErrorString(status, &text)
	return unix.BytePtrToString(text)
}

// Count starts the driver, and returns the number of GPUs that it shows.
func Count() (int, error) {
	if _, err := library(); err != nil {
		return 0, errors.New("NVIDIA's driver, libcuda.so.1, is not installed")
	}

	var version, count int32
	if err := call("cuDriverGetVersion", uintptr(unsafe.Pointer(&version))); err != nil {
		return 0, err
	}
	if version < oldestDriver {
		return 0, fmt.Errorf("NVIDIA's driver is too old: it has CUDA %d.%d, and %d.0 is needed",
			version/1000, version%1000/10, oldestDriver/1000)
	}

	if err := call("cuInit", 0); err != nil {
		return 0, err
	}
	err := call("cuDeviceGetCount", uintptr(unsafe.Pointer(&count)))
	return int(count), err
}
