package tune

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"github.com/spdopt/spdopt/model"
)

const (
	// GapFloor is the least gap that counts: below it, differences are rounding.
	GapFloor = 1e-14

	// leastGain is in log10 of the gap. If a smaller one counted, a search would follow a plateau without end.
	leastGain = 1e-3
)

// A Measure is a figure of a run to be made small. It is described at train.Measure.
type Measure struct {
	Step       int
	MeanLogGap bool
}

func (m Measure) String() string {
	if m.MeanLogGap {
		return fmt.Sprintf("mean log gap to step %d", m.Step)
	}
	return fmt.Sprintf("gap at step %d", m.Step)
}

// A score is how well some settings did. Less is better.
type score struct {
	logGap float64 // the median of the measure over the seeds; +Inf for a run that diverged
	steps  float64 // the median of those taken, which breaks the tie between runs that both converged
	worst  float64 // the measure on the worst seed
}

func (s score) compare(t score) int {
	return cmp.Or(cmp.Compare(s.logGap, t.logGap), cmp.Compare(s.steps, t.steps))
}

func (s score) beats(t score) bool {
	return s.logGap < t.logGap-leastGain || s.logGap == t.logGap && s.steps < t.steps
}

// score judges runs that were recorded at those steps, among which is the measure's.
func (m Measure) score(steps []int, runs []trial, optimum float64) score {
	last := slices.Index(steps, m.Step)
	logGap := func(t trial) float64 {
		switch {
		case t.Stop == model.Diverged:
			return math.Inf(1)
		case m.MeanLogGap:
			return meanLogGap(steps[:last+1], t.Loss, optimum)
		}
		return math.Log10(Gap(t.Loss[last], optimum))
	}

	worst := slices.MaxFunc(runs, func(a, b trial) int { return cmp.Compare(logGap(a), logGap(b)) })
	return score{
		logGap: median(runs, logGap),
		steps:  median(runs, func(t trial) float64 { return float64(t.Taken) }),
		worst:  logGap(worst),
	}
}

// Gap is how far a loss is above the optimum, within the range in which it has a logarithm.
func Gap(loss, optimum float64) float64 { return min(max(loss-optimum, GapFloor), math.MaxFloat64) }

// meanLogGap is the mean of log10 of the gap over the steps from 1 to the last. Between recorded steps
// the logarithm is taken to be linear.
func meanLogGap(steps []int, loss []float64, optimum float64) float64 {
	var sum float64
	for i := 1; i < len(steps); i++ {
		n := float64(steps[i] - steps[i-1])
		sum += (n-1)/2*math.Log10(Gap(loss[i-1], optimum)) + (n+1)/2*math.Log10(Gap(loss[i], optimum))
	}
	return sum / float64(steps[len(steps)-1])
}

// median returns the median over runs of a figure of each.
func median(runs []trial, figure func(trial) float64) float64 {
	values := make([]float64, len(runs))
	for i, t := range runs {
		values[i] = figure(t)
	}
	slices.Sort(values)
	return values[(len(values)-1)/2]/2 + values[len(values)/2]/2
}
