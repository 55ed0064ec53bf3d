package park

import (
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
)

// descheduled lets other goroutines run while the caller holds a lock, as they do when the OS deschedules its thread.
func descheduled(f func()) {
	procUnpin()
	defer procPin()
	f()
}

func TestExcludesWhileHoldersAreDescheduled(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(16))
	const goroutines, iterations = 64, 500
	lock, count := table.For(1), 0
	var all sync.WaitGroup
	for range goroutines {
		all.Go(func() {
			for i := range iterations {
				lock.Lock()
				seen := count
				if i%7 == 0 {
					descheduled(runtime.Gosched)
				}
				count = seen + 1
				lock.Unlock()
			}
		})
	}
	all.Wait()
	fixture.Equal(t, "iterations", count, goroutines*iterations)
}

func TestWaitersPark(t *testing.T) {
	const waiters = 10
	lock := table.For(2)
	var all sync.WaitGroup
	lock.Lock()
	descheduled(func() {
		fixture.Equal(t, "TryLock of a held lock", lock.TryLock(), false)
		for range waiters {
			all.Go(func() {
				lock.Lock()
				defer lock.Unlock()
			})
		}
		fixture.Eventually(t, "all waiters to park", func() bool { return countParked() == waiters })
	})
	lock.Unlock()
	all.Wait()
}

func countParked() (parked int) {
	dump := make([]byte, 1<<20)
	for stack := range strings.SplitSeq(string(dump[:runtime.Stack(dump, true)]), "\n\n") {
		if strings.Contains(stack, "[chan receive") && strings.Contains(stack, "(*Lock).Lock") {
			parked++
		}
	}
	return parked
}

func TestHolderIsNotPreempted(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	const timeSlices = 50 * time.Millisecond
	lock := table.For(3)
	var holding, preempted atomic.Bool
	var other sync.WaitGroup
	other.Go(func() { preempted.Store(holding.Load()) })
	lock.Lock()
	holding.Store(true)
	for start := time.Now(); time.Since(start) < timeSlices; {
		continue
	}
	holding.Store(false)
	lock.Unlock()
	other.Wait()
	fixture.Equal(t, "preempted", preempted.Load(), false)
}

var table = NewTable()
