package spd

import (
	"fmt"
	"strings"

	"github.com/spdopt/spdopt/internal/fault"
)

// A Metric is a way to measure distance between positive definite matrices, and so to average them.
type Metric int

const (
	// AffineInvariant is |logm(A^-½ B A^-½)|. No change of units or mixing of channels alters it.
	AffineInvariant Metric = iota
	// LogEuclidean is |logm A - logm B|. A common factor or a rotation does not alter it.
	LogEuclidean
	// Stein is the square root of the S-divergence, logdet((A+B)/2) - logdet(AB)/2. It has the
	// invariances of AffineInvariant.
	Stein
	// BuresWasserstein is the square root of tr A + tr B - 2 tr (A^½ B A^½)^½, the cost of optimal
	// transport between two centred Gaussians.
	BuresWasserstein
	// Euclidean is the Frobenius norm |A - B|.
	Euclidean
)

// metricNames holds each metric's name, then the name that pyRiemann gives it.
var metricNames = [...][2]string{
	AffineInvariant:  {"affine-invariant", "riemann"},
	LogEuclidean:     {"log-euclidean", "logeuclid"},
	Stein:            {"stein", "logdet"},
	BuresWasserstein: {"bures-wasserstein", "wasserstein"},
	Euclidean:        {"euclidean", "euclid"},
}

// String returns the name that flags and saved models use, such as "affine-invariant".
func (m Metric) String() string {
	if m.check() != nil {
		return fmt.Sprintf("Metric(%d)", int(m))
	}
	return metricNames[m][0]
}

// MarshalText returns the metric's name.
func (m Metric) MarshalText() ([]byte, error) { return []byte(m.String()), m.check() }

// UnmarshalText sets the metric from its name, or from pyRiemann's name for it.
func (m *Metric) UnmarshalText(text []byte) error {
	var known []string
	for i, names := range metricNames {
		if name := strings.ToLower(string(text)); name == names[0] || name == names[1] {
			*m = Metric(i)
			return nil
		}
		known = append(known, names[0])
	}
	return fault.Inputf("unknown metric %q; choose from %s", text, strings.Join(known, ", "))
}

func (m Metric) check() error {
	if m < 0 || int(m) >= len(metricNames) {
		return fault.Inputf("unknown metric %d", int(m))
	}
	return nil
}
