package park

import (
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
)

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
					runtime.Gosched()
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
	lock.Lock()
	fixture.Equal(t, "TryLock of a held lock", lock.TryLock(), false)
	var all sync.WaitGroup
	for range waiters {
		all.Go(func() {
			lock.Lock()
			defer lock.Unlock()
		})
	}
	fixture.Eventually(t, "all waiters to park", func() bool {
		dump := make([]byte, 1<<20)
		parked := 0
		for stack := range strings.SplitSeq(string(dump[:runtime.Stack(dump, true)]), "\n\n") {
			if strings.Contains(stack, "[chan receive") && strings.Contains(stack, "lockSlow") {
				parked++
			}
		}
		return parked == waiters
	})
	lock.Unlock()
	all.Wait()
}

var table = NewTable()
