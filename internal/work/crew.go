package work

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

// patience is how long a goroutine looks for more to do before it sleeps or ends. To wake a thread can take a fifth of
// that, which is as long as many jobs are.
const patience = 500 * time.Microsecond

// A crew is a sync.WaitGroup whose goroutines linger, to serve the next one.
type crew struct {
	all  sync.WaitGroup
	busy atomic.Int64
}

// A slot is where a lingering goroutine looks for its next job.
type slot = atomic.Pointer[task]

type task struct {
	crew *crew
	run  func()
}

var (
	lingering = make(chan *slot, 256)
	gone      = new(task) // fills the slot of a goroutine that has ended
)

func (c *crew) start(run func()) {
	c.all.Add(1)
	c.busy.Add(1)
	for t := (&task{c, run}); ; {
		select {
		case s := <-lingering:
			if s.CompareAndSwap(nil, t) {
				return
			}
		default:
			go serve(t)
			return
		}
	}
}

func serve(t *task) {
	for {
		t.run()
		s := new(slot)
		select {
		case lingering <- s:
		default:
			s.Store(gone)
		}
		t.crew.busy.Add(-1)
		t.crew.all.Done()
		poll(func() bool { return s.Load() != nil })
		if s.CompareAndSwap(nil, gone) || s.Load() == gone {
			return
		}
		t = s.Load()
	}
}

func (c *crew) wait() {
	poll(func() bool { return c.busy.Load() == 0 })
	c.all.Wait()
}

// poll lets any other goroutine go first.
func poll(done func() bool) {
	if done() {
		return
	}
	for began := time.Now(); !done() && time.Since(began) < patience; {
		runtime.Gosched()
	}
}
