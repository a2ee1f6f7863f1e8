// Package device opens a GPU by name, checks that it computes what the twin does, and holds programs on it.
package device

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"

	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/tape"
)

// A Driver is the way to a maker's GPUs.
type Driver struct {
	Count func() (int, error)

	// Open loads the best of the Kernels that the GPU runs, up to the given one.
	Open func(index, kernel int) (tape.Device, error)

	// Kernels has the best first, and a plain one last.
	Kernels []int
}

var (
	mutex  sync.Mutex
	driver Driver
	opened map[int]tape.Device
)

// Register makes d the driver of "cuda". A binding does that when it is imported, so that only programs that ask for it
// link it.
func Register(d Driver) {
	mutex.Lock()
	defer mutex.Unlock()

	driver = d
	opened = map[int]tape.Device{}
}

// A Name is a device as users write it.
type Name struct {
	GPU      bool
	Index    int
	Numbered bool // the index was given
}

// Parse reads "cpu", "cuda" or "cuda:N". No name is the CPU.
func Parse(text string) (Name, error) {
	kind, number, numbered := strings.Cut(strings.ToLower(text), ":")
	index, err := strconv.ParseUint(number, 10, 16)

	switch {
	case text == "" || kind == "cpu" && !numbered:
		return Name{}, nil
	case kind == "cuda" && (!numbered || err == nil):
		return Name{GPU: true, Index: int(index), Numbered: numbered}, nil
	}
	return Name{}, fault.Inputf("there is no device %q; choose cpu, cuda or cuda:N, where N counts the GPUs from 0",
		text)
}

// OnCPU is the remedy of every refusal of a GPU.
var OnCPU = fault.Remedy{Text: "use the CPU", Setting: "device", Value: "cpu"}

var errNotLinked = errors.New("this program was built without the GPU back end, which needs 64-bit Linux, " +
	"the import of graph/cuda, and no tag nogpu")

// Count returns the number of GPUs, or why there is none.
func Count() (int, error) {
	mutex.Lock()
	defer mutex.Unlock()

	if driver.Count == nil {
		return 0, errNotLinked
	}
	n, err := driver.Count()
	if err == nil && n == 0 {
		err = errors.New("the driver shows none")
	}
	return n, err
}

// Open returns the GPU of a name, for the process that is so many places after the first on its machine. Without a
// number in the name, processes share the GPUs once each has one.
func (n Name) Open(place int) (tape.Device, error) {
	count, err := Count()
	if err != nil {
		return nil, fault.Inputf("no GPU can be used: %w; %w", err, OnCPU)
	}

	index := n.Index + place
	if !n.Numbered {
		index %= count
	}
	if index >= count {
		return nil, fault.Inputf("there is no cuda:%d; the last GPU here is cuda:%d", index, count-1)
	}

	mutex.Lock()
	defer mutex.Unlock()
	if opened[index] == nil {
		d, err := openChecked(index)
		if err != nil {
			return nil, fault.Inputf("cuda:%d cannot be used: %w; %w", index, err, OnCPU)
		}
		opened[index] = d
	}
	return opened[index], nil
}

// openChecked takes the best kernel if it agrees with the twin, and else tries the plain one.
func openChecked(index int) (d tape.Device, err error) {
	for _, kernel := range []int{driver.Kernels[0], driver.Kernels[len(driver.Kernels)-1]} {
		d, err = driver.Open(index, kernel)
		if err != nil {
			continue
		}

		if err = Check(d, quickCheck); err == nil {
			return d, nil
		}
		err = fmt.Errorf("the %s fails a short test: %w", d.Name(), err)
	}
	return nil, err
}
