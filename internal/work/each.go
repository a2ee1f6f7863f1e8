// Package work shares out threads and working memory for this module's other packages.
package work

import (
	"context"
	"fmt"
	"runtime"
	"runtime/debug"
	"sync"
	"sync/atomic"
)

// Threads returns the number of threads on which [Each] runs n jobs.
func Threads(n int) int { return min(runtime.GOMAXPROCS(0), n) }

// Each runs the jobs 0 to n-1 on all cores, and starts no more once one fails or ctx ends. It returns the
// context's error, or else that of the lowest job that failed, which does not depend on timing. A job's panic is raised
// in the caller, which can recover from it.
func Each(ctx context.Context, n int, job func(i int) error) error {
	return EachOn(ctx, Threads(n), n, func(_, i int) error { return job(i) })
}

// EachOn is [Each] on a given number of threads, for jobs that keep state for each thread.
func EachOn(ctx context.Context, threads, n int, job func(thread, i int) error) error {
	var (
		taken  atomic.Int64
		others crew
		mutex  sync.Mutex
		failed = n
		err    error
		caught atomic.Pointer[string]
	)
	run := func(thread int) {
		for ctx.Err() == nil {
			i := int(taken.Add(1)) - 1
			if i >= n {
				return
			}
			if fault := job(thread, i); fault != nil {
				taken.Store(int64(n))
				mutex.Lock()
				if i < failed {
					failed, err = i, fault
				}
				mutex.Unlock()
			}
		}
	}
	for thread := 1; thread < threads; thread++ {
		others.start(func() {
			defer func() {
				if fault := recover(); fault != nil {
					taken.Store(int64(n))
					caught.Store(new(fmt.Sprintf("%v\n%s", fault, debug.Stack())))
				}
			}()
			run(thread)
		})
	}
	defer others.wait() // also after a panic here, since the jobs use the caller's memory
	run(0)
	others.wait()
	if fault := caught.Load(); fault != nil {
		panic(*fault)
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return err
}
