package fault

// Replace returns an input error that reads as err does, but has other advice in place of one of its remedies.
func Replace(err error, old, advice Remedy) error {
	text := Explain(err, func(r Remedy) string {
		if r == old {
			return advice.Text
		}
		return ""
	})
	return replaced{text, advice}
}

type replaced struct {
	text   string
	advice Remedy
}

func (e replaced) Error() string   { return e.text }
func (e replaced) Unwrap() []error { return []error{e.advice, ErrInput} }
