package batch

// Forms returns m. An spd.Matrices has this method too, so that a function can take either.
func (m Matrices) Forms() Matrices { return m }
