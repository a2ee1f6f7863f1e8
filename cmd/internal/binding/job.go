// Package binding answers the requests of the Python package, which reach it through cmd/libspdopt.
//
// A request names an operation, with its settings and the shapes of its arrays. The job then sends messages: any
// number that ask for a loss, and last one with the results or an error.
package binding

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/spdopt/spdopt/cmd/internal/front"
	"github.com/spdopt/spdopt/internal/fault"
	"github.com/spdopt/spdopt/internal/memory"
	"github.com/spdopt/spdopt/train/estimate"
)

var operations = map[string]func(*call) error{
	"covariances": covariances, "responses": responses, "xdawn": xdawn, "inverse": inverse,
	"centre": centre, "distances": distances, "distance": distance, "geodesic": geodesic, "function": function,
	"classify": classify, "kmeans": kmeans, "tangent": tangent, "metric": metric, "mixture": mixture,
	"nearest": nearest, "sparse": sparse,
	"apply": apply, "is complex": isComplex, "sample": sample, "save": save, "load": load,
	"minimize": minimize, "check gradient": checkGradient, "metatrain": metatrain,
	"new run": newRun, "run": askRun, "new stack": newStack, "stack on device": stackOnDevice, "fault": lastFault,
	"fit gaussian": fitGaussian, "use gaussian": useGaussian, "afford": afford,
	"match variables": matchVariables, "match samples": matchSamples, "tangent at": tangentAt, "with means": withMeans,
}

// A Job is one request at work. One thread calls its methods.
type Job struct {
	ctx      context.Context
	cancel   context.CancelFunc
	running  sync.WaitGroup
	messages chan message
	last     message
}

type message struct {
	Values map[string]any `json:"values"`
	Arrays []array        `json:"arrays,omitempty"`
	Notes  []note         `json:"notes,omitempty"`
	Error  string         `json:"error,omitempty"`
	Input  bool           `json:"input,omitempty"`  // is the cause of the error
	Memory bool           `json:"memory,omitempty"` // or its lack is
	Asks   bool           `json:"asks,omitempty"`

	answer func(loss float64, gradient []float64)
}

type note struct {
	Kind fault.NoteKind `json:"kind"`
	Text string         `json:"text"`
}

// NewJob returns a job that has yet to start.
func NewJob() *Job {
	ctx, cancel := context.WithCancel(context.Background())
	return &Job{ctx: ctx, cancel: cancel, messages: make(chan message)}
}

// Start begins the work. It calls data for the numbers of each of the request's arrays before it returns.
func (j *Job) Start(request []byte, data func(i, length int) []float64) {
	c := &call{Job: j, ctx: j.ctx, out: message{Values: map[string]any{}}}
	err := json.Unmarshal(request, &c.request)
	for i := range c.Arrays {
		c.Arrays[i].data = data(i, c.Arrays[i].length())
	}
	j.running.Go(func() {
		if err == nil {
			err = c.run()
		}
		if err != nil {
			c.out = failure(err)
			c.out.Error = c.explain(err)
		}
		if !j.send(c.out) || err != nil {
			Held.Remove(c.made)
		}
	})
}

func (c *call) run() (err error) {
	defer func() {
		if flaw := recover(); flaw != nil {
			err = fmt.Errorf("a fault in spdopt: %v", flaw)
		}
	}()
	if c.MaxMemory > 0 {
		c.ctx = memory.WithLimit(c.ctx, c.MaxMemory)
	}

	const large = 1 << 17 // numbers; for a smaller call, setting the collector would take longer than the work
	if slices.ContainsFunc(c.Arrays, func(a array) bool { return len(a.data) > large }) {
		front.Collect(c.ctx)
	}
	return operations[c.Operation](c)
}

func failure(err error) message {
	return message{
		Error:  err.Error(),
		Memory: errors.Is(err, memory.ErrTooMuch),
		Input:  errors.Is(err, fault.ErrInput) || errors.Is(err, estimate.ErrCollapsed),
	}
}

func (j *Job) send(m message) bool {
	select {
	case j.messages <- m:
		return true
	case <-j.ctx.Done():
		return false
	}
}

// Wait returns the next message, or nil if none comes in time.
func (j *Job) Wait(patience time.Duration) []byte {
	select {
	case j.last = <-j.messages:
	case <-time.After(patience):
		return nil
	}
	text, err := json.Marshal(j.last)
	if err != nil {
		text, _ = json.Marshal(failure(err))
	}
	return text
}

// Array returns the numbers of an array of the last message.
func (j *Job) Array(i int) []float64 { return j.last.Arrays[i].data }

// Answer replies to a message that asks. It is done with the gradient when it returns.
func (j *Job) Answer(loss float64, gradient []float64) { j.last.answer(loss, gradient) }

// Close stops the work, and waits for that.
func (j *Job) Close() {
	j.cancel()
	j.running.Wait()
}

// afford tells whether the caller may take so many bytes for a copy.
func afford(c *call) error {
	var o struct{ Bytes float64 }
	c.settings(&o)
	return cmp.Or(c.err, memory.Check(c.ctx, o.Bytes, 0))
}
