package memory

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/spdopt/spdopt/internal/fault"
)

// Bytes is an amount of memory. It is a float, so that no product of sizes wraps round.
type Bytes float64

const prefixes = "KMGT"

var sizeText = regexp.MustCompile(`^([\d.]+) ?(?:([KMGT])(I?)(B?)|B?)$`)

// UnmarshalText reads the likes of 512MiB, 512M (the same), 1.5GB and 1000000.
func (s *Bytes) UnmarshalText(text []byte) error {
	if parts := sizeText.FindStringSubmatch(strings.ToUpper(string(text))); parts != nil {
		n, err := strconv.ParseFloat(parts[1], 64)
		if parts[2] != "" {
			base := 1024.0
			if parts[3] == "" && parts[4] == "B" {
				base = 1000
			}
			n *= math.Pow(base, float64(1+strings.Index(prefixes, parts[2])))
		}
		if err == nil && n >= 1 {
			*s = Bytes(n)
			return nil
		}
	}
	return fault.Inputf("%q is not a size, such as 512MiB or 8GiB", text)
}

func (s Bytes) String() string {
	n, unit := float64(s), "bytes"
	for i := 0; i < len(prefixes) && n >= 1000; i++ {
		n, unit = n/1024, prefixes[i:i+1]+"iB"
	}
	return fmt.Sprintf("%.3g %s", n, unit)
}
