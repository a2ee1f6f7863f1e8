package memory

import (
	"math"
	"os"
	"path"
	"regexp"
	heap "runtime/metrics"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

// machine is that of the machine with its swap, or the limit of a control group that the process is in.
var machine = sync.OnceValue(func() Bytes {
	limit := Bytes(math.MaxInt)
	var info unix.Sysinfo_t
	if unix.Sysinfo(&info) == nil {
		limit = min(limit, (Bytes(info.Totalram)+Bytes(info.Totalswap))*Bytes(info.Unit))
	}
	groups, _ := os.ReadFile("/proc/self/cgroup") // without it there are none
	for _, match := range regexp.MustCompile(`(?m)^\d+:(memory|):(/.*)$`).FindAllStringSubmatch(string(groups), -1) {
		file := map[string]string{"": "memory.max", "memory": "memory.limit_in_bytes"}[match[1]]
		for group, below := match[2], ""; group != below; group, below = path.Dir(group), group {
			text, _ := os.ReadFile(path.Join("/sys/fs/cgroup", match[1], group, file))
			if n, err := strconv.ParseFloat(strings.TrimSpace(string(text)), 64); err == nil {
				limit = min(limit, Bytes(n))
			}
		}
	}
	return limit
})

// allocatable is what can still be allocated under the limits on address space and on data.
func allocatable() Bytes {
	const reserve = 64 << 20 // Go maps its heap in pieces of this size
	left := math.Inf(1)
	for resource, field := range map[int]int{unix.RLIMIT_AS: 0, unix.RLIMIT_DATA: 5} {
		var limit unix.Rlimit
		if unix.Getrlimit(resource, &limit) != nil || limit.Cur == math.MaxUint64 {
			continue
		}
		var pages float64
		if text, err := os.ReadFile("/proc/self/statm"); err == nil {
			pages, _ = strconv.ParseFloat(strings.Fields(string(text))[field], 64)
		}
		spare := []heap.Sample{{Name: "/memory/classes/heap/free:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
		heap.Read(spare)
		used := pages*float64(os.Getpagesize()) - float64(spare[0].Value.Uint64()+spare[1].Value.Uint64())
		left = min(left, float64(limit.Cur)-used-min(reserve, float64(limit.Cur)/16))
	}
	return Bytes(max(left, 0))
}
