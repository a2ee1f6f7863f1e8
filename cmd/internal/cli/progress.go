package cli

import (
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

// Bar shows the progress of long work. Unless stderr is a terminal it does nothing.
type Bar struct {
	env     *Env
	drawing *progressbar.ProgressBar // nil if nothing is drawn
}

// Progress starts a bar, in place of any other; a total below 1 is unknown. The bar goes away at
// Done, at [Env.Result], or when the command returns.
func (e *Env) Progress(label string, total int) *Bar {
	e.endProgress()
	b := &Bar{env: e}
	if f, ok := e.Stderr.(*os.File); !ok || !term.IsTerminal(int(f.Fd())) {
		return b
	}
	if total < 1 {
		total = -1
	}
	e.mutex.Lock()
	defer e.mutex.Unlock()
	e.bar, b.drawing = b, progressbar.NewOptions(total,
		progressbar.OptionSetWriter(e.Stderr),
		progressbar.OptionSetDescription(label),
		progressbar.OptionSetWidth(20),
		progressbar.OptionShowCount(),
		progressbar.OptionThrottle(100*time.Millisecond),
		progressbar.OptionSetSpinnerChangeInterval(0), // else a goroutine draws it
		progressbar.OptionClearOnFinish())
	return b
}

// Set says how much of the total is done.
func (b *Bar) Set(done int) {
	b.draw(func() { _ = b.drawing.Set(done) })
}

// Describe replaces the label, with the latest loss for instance.
func (b *Bar) Describe(label string) {
	b.draw(func() { b.drawing.Describe(label) })
}

// Done takes the bar off the screen.
func (b *Bar) Done() {
	b.draw(func() {
		b.clear()
		b.env.bar, b.drawing = nil, nil
	})
}

func (b *Bar) draw(change func()) {
	b.env.mutex.Lock()
	defer b.env.mutex.Unlock()
	if b.drawing != nil {
		change()
	}
}

// clear makes room for a line of text. The caller holds the mutex.
func (b *Bar) clear() {
	if b != nil {
		_ = b.drawing.Clear()
	}
}

func (e *Env) endProgress() {
	e.mutex.Lock()
	b := e.bar
	e.mutex.Unlock()
	if b != nil {
		b.Done()
	}
}

// Reporter returns a callback for work that learns its total late: the first call starts a bar.
func (e *Env) Reporter(label string) func(done, total int) {
	var bar *Bar
	return func(done, total int) {
		if bar == nil {
			bar = e.Progress(label, total)
		}
		bar.Set(done)
	}
}
