package model

// An Optimizer is a rule for minimising a problem. It holds settings or weights only, so one value may
// serve many runs at once.
type Optimizer interface {
	// Name is how tables and plots call the optimizer.
	Name() string
	// Start begins a run on it. The state of the run lives in the Step that it returns.
	Start(it *Iterate) (Step, error)
}

// A Step moves its run's Iterate once. It returns nil to go on, a [Stop] to end the run for that reason,
// or any other error if it failed.
type Step func() error

// A Stop is the reason why a run ended. Like io.EOF, it is an error only so that a [Step] can return it.
type Stop string

// The reasons why a run ends.
const (
	// Converged means that the point is a minimum of the full loss in every direction: see [Iterate.Converged].
	Converged Stop = "converged"
	// StepLimit means that the run took all of its steps without converging.
	StepLimit Stop = "step limit"
	// TimeLimit means that the run's time, or its context's deadline, passed.
	TimeLimit Stop = "time limit"
	// CallLimit means that the run called the loss as often as it was allowed to.
	CallLimit Stop = "call limit"
	// Cancelled means that the run's context was cancelled.
	Cancelled Stop = "cancelled"
	// Diverged means that a step led to a point, loss or gradient that is not finite, and was taken back.
	Diverged Stop = "diverged"
	// Stalled means that the optimizer finds no lower loss although the point is not known to be a minimum.
	// Its geometry may not suit the problem, the loss may have a kink there, or the gradient may be wrong.
	Stalled Stop = "stalled"
	// Infeasible means that no point was found that meets the constraints.
	Infeasible Stop = "infeasible"
)

func (s Stop) Error() string { return string(s) }
