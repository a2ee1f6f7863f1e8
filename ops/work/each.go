// Package work shares out threads and working memory for this module's other packages.
//
// It is plumbing, not for users: it is exported only because packages in several folders need it.
package work

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
)

// Threads returns the number of threads on which [Each] runs n jobs.
func Threads(n int) int { return min(runtime.GOMAXPROCS(0), n) }

// Each runs the jobs 0 to n-1 on all cores, and starts no more once one fails or ctx ends. It returns the
// context's error, or else that of the lowest job that failed, which does not depend on timing.
func Each(ctx context.Context, n int, job func(i int) error) error {
	return EachOn(ctx, Threads(n), n, func(_, i int) error { return job(i) })
}

// EachOn is [Each] on a given number of threads, for jobs that keep state for each thread.
func EachOn(ctx context.Context, threads, n int, job func(thread, i int) error) error {
	var (
		taken  atomic.Int64
		others sync.WaitGroup
		mutex  sync.Mutex
		failed = n
		err    error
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
		others.Go(func() { run(thread) })
	}
	run(0)
	others.Wait()
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return err
}
