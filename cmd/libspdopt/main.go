// Libspdopt is the C interface under the Python package in the folder python, whose build makes it:
//
//	go build -buildmode=c-shared -o libspdopt.so ./cmd/libspdopt
//
// It serves that package alone, and may change with it. A caller makes a job, starts it, waits for its messages and
// frees it. The work runs on Go's threads, so the caller's own stays free for signals and for computing a loss.
// The package binding has the requests and the messages.
package main

/*
#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
*/
import "C"

import (
	"time"
	"unsafe"

	"github.com/spdopt/spdopt/cmd/internal/binding"
	_ "github.com/spdopt/spdopt/graph/cuda" // for PyTorch's parameters on a GPU
)

func main() {}

// A job keeps its last message in C's memory.
type job struct {
	*binding.Job
	text *C.char
}

var jobs binding.Handles[*job]

//export spdoptNew
func spdoptNew() C.int64_t { return C.int64_t(jobs.Add(&job{Job: binding.NewJob()})) }

// spdoptStart begins a request in JSON. Its arrays are read in place, and must last until the job is freed.
//
//export spdoptStart
func spdoptStart(handle C.int64_t, request *C.char, arrays **C.double) {
	jobs.Get(int64(handle)).Start([]byte(C.GoString(request)), func(i, length int) []float64 {
		return numbers(unsafe.Slice(arrays, i+1)[i], length)
	})
}

// spdoptWait returns the next message in JSON, which lasts until the one after; or NULL if none comes in time.
//
//export spdoptWait
func spdoptWait(handle C.int64_t, milliseconds C.int) *C.char {
	j := jobs.Get(int64(handle))
	text := j.Wait(time.Duration(milliseconds) * time.Millisecond)
	if text == nil {
		return nil
	}
	C.free(unsafe.Pointer(j.text))
	j.text = C.CString(string(text))
	return j.text
}

// spdoptRead copies an array of the last message.
//
//export spdoptRead
func spdoptRead(handle C.int64_t, index C.int, to *C.double) {
	data := jobs.Get(int64(handle)).Array(int(index))
	copy(numbers(to, len(data)), data)
}

// spdoptAnswer gives the loss that the last message asked for, and its gradient if that was asked for too.
//
//export spdoptAnswer
func spdoptAnswer(handle C.int64_t, loss C.double, gradient *C.double, length C.int64_t) {
	jobs.Get(int64(handle)).Answer(float64(loss), numbers(gradient, int(length)))
}

// spdoptStep moves a run on from x, in place, and reports whether it could.
//
//export spdoptStep
func spdoptStep(run C.int64_t, x, gradient *C.double, length C.int64_t, rate, momentum C.double) C.bool {
	point, slope := numbers(x, int(length)), numbers(gradient, int(length))
	return C.bool(binding.Step(int64(run), point, slope, float64(rate), float64(momentum)))
}

// spdoptStack works on a learned optimizer's rows of state and the caller's tensors, in place. The list of units may be
// NULL.
//
//export spdoptStack
func spdoptStack(stack C.int64_t, verb C.int, rows unsafe.Pointer, parts *unsafe.Pointer, count C.int, single C.bool,
	units *C.int64_t, listed C.int64_t,
) C.bool {
	t := binding.Tensors{Rows: rows, Parts: unsafe.Slice(parts, count), Single: bool(single)}
	if units != nil {
		t.Listed = unsafe.Slice((*int)(unsafe.Pointer(units)), listed)
	}
	return C.bool(binding.UseStack(int64(stack), int(verb), t))
}

// spdoptLaunch is spdoptStack on a GPU. It returns once the work is in the stream.
//
//export spdoptLaunch
func spdoptLaunch(stack C.int64_t, verb C.int, rows, work, stream C.uintptr_t) C.bool {
	return C.bool(binding.Launch(int64(stack), int(verb), uintptr(rows), uintptr(work), uintptr(stream)))
}

// spdoptFree stops a job, and returns once that reads its arrays no more.
//
//export spdoptFree
func spdoptFree(handle C.int64_t) {
	j := jobs.Get(int64(handle))
	j.Close()
	C.free(unsafe.Pointer(j.text))
	jobs.Remove(int64(handle))
}

// spdoptForget frees a model or a run.
//
//export spdoptForget
func spdoptForget(model C.int64_t) { binding.Held.Remove(int64(model)) }

func numbers(data *C.double, length int) []float64 {
	return unsafe.Slice((*float64)(unsafe.Pointer(data)), length)
}
