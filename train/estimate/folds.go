package estimate

// Folds says how cross-validation splits the samples. Each class is spread evenly over the folds.
type Folds struct {
	// Count is the number of folds: by default 5, or the number of samples or groups if that is less.
	Count int
	// Groups, if not nil, names a group for each sample, such as its session or person. A group stays in one
	// fold, so that samples which are not independent never stand on both sides.
	Groups []string
	Seed   uint64
}

// A Score counts the right answers on held-out samples.
type Score struct {
	Correct, Total int
	Folds          []float64 // the accuracy of each fold
}

// Accuracy returns the fraction of right answers.
func (s Score) Accuracy() float64 { return float64(s.Correct) / float64(s.Total) }

func (s *Score) add(correct, total int) {
	s.Correct, s.Total = s.Correct+correct, s.Total+total
	s.Folds = append(s.Folds, float64(correct)/float64(total))
}
