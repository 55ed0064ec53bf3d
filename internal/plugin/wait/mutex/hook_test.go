package mutex

import (
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/wait"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/wait/hook"
	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
)

// These tests call syncHook as the patched sync package would, so they run under the race detector too.

// A tally is a sink that counts waits, and the time that is attributed to holders.
type tally struct {
	waits      int64
	attributed time.Duration
}

func (c *tally) Take(b *wait.Batch) {
	for _, g := range b.Groups {
		c.waits += int64(len(g.Durations))
		for _, bucket := range g.Buckets {
			c.waits += bucket.Count
		}
	}
	for _, part := range b.HolderTimes {
		if part.Holder.Stack != nil {
			c.attributed += part.Waited
		}
	}
}

func (*tally) Stuck([]wait.StuckLock, int) {}

// measure returns what an engine is given while work runs.
func measure(t *testing.T, clock func() time.Duration, work func()) *tally {
	if hook.Present() {
		t.Skip("the test's own locks would be counted too")
	}
	engine, got := wait.Start(wait.Config{Gate: wait.NewGate(wait.DefaultPolicy), Clock: clock}), new(tally)
	engine.AddSink(got)
	work()
	fixture.Equal(t, "locks with waiters left", len(engine.Queues()), 0)
	fixture.Check(t, engine.Stop(t.Context()))
	return got
}

// newGoroutine returns the hook as one goroutine sees it.
func newGoroutine(shared *table) *syncHook {
	var place unsafe.Pointer
	h := newSyncHook(func() *unsafe.Pointer { return &place })
	h.table = shared
	return h
}

const mutex, rwMutex = 0x1000, 0x2000 // addresses

func TestHookCountsEachWaitOnce(t *testing.T) {
	var (
		shared table
		held   = make(chan struct{}, 1) // represents the Mutex
		waits  atomic.Int64
	)
	use := func(g *syncHook) {
		select {
		case held <- struct{}{}:
		default:
			waits.Add(1)
			g.Park(mutex, false)
			g.Park(mutex, false) // It was woken, and overtaken.
			held <- struct{}{}
		}
		g.Acquired(mutex, true)

		// The holder also waits for another writer of an RWMutex, and then for its readers.
		waits.Add(1)
		g.WriterArrives()
		g.Park(rwMutex, false)
		g.Acquired(rwMutex, false)
		g.AwaitReaders(rwMutex, 1)
		runtime.Gosched()
		g.Released(rwMutex, true, false)
		g.WriterAcquired(rwMutex, true)
		g.Released(rwMutex, false, true)
		<-held
		g.Released(mutex, false, false)

		waits.Add(1)
		g.Park(rwMutex, true)
		g.ReaderAcquired(rwMutex)
	}
	got := measure(t, nil, func() {
		var users sync.WaitGroup
		for range 8 {
			users.Go(func() {
				g := newGoroutine(&shared)
				for range 200 {
					use(g)
				}
			})
		}
		users.Wait()
	})
	fixture.Equal(t, "waits", got.waits, waits.Load())
}

func TestALongHoldOfABusyLockIsAttributed(t *testing.T) {
	var shared table
	quiet := &shared.entryOf(mutex).quiet
	var now atomic.Int64
	now.Store(int64(time.Hour))
	holder, waiter := newGoroutine(&shared), newGoroutine(&shared)
	got := measure(t, func() time.Duration { return time.Duration(now.Load()) }, func() {
		for quiet.Load() != mutex {
			now.Add(100)
			holder.Acquired(mutex, true)
			holder.Released(mutex, false, false)
		}
		// The holder now takes the lock unseen, and keeps it.
		now.Store(int64(2 * time.Hour))
		waiter.Park(mutex, false)
		fixture.Equal(t, "the lock is quiet", quiet.Load() == mutex, false)
		now.Add(int64(3 * time.Millisecond))
		holder.Released(mutex, false, false)
		waiter.Acquired(mutex, false)
	})
	fixture.Equal(t, "attributed", got.attributed, 3*time.Millisecond)
}

func TestAStampKeepsItsTime(t *testing.T) {
	for _, at := range []time.Duration{16, time.Hour, 78 * time.Hour, 10 * 365 * 24 * time.Hour} {
		s := new(table).entryOf(mutex).stamp(heldShared, at)
		fixture.Equal(t, "state", s.state(), heldShared)
		for _, later := range []time.Duration{-time.Microsecond, 0, 30 * time.Hour} {
			fixture.Equal(t, "time", s.since(at+later), at)
		}
	}
}

func TestTheTableIsTheOneThatSyncReads(t *testing.T) {
	fixture.Equal(t, "size", unsafe.Sizeof(table{}), unsafe.Sizeof(hook.Table{}))
	fixture.Equal(t, "offset", unsafe.Offsetof(bucket{}.quiet), 0)
}

func TestAStuckHolderOutlastsItsGoroutinesNextHold(t *testing.T) {
	g := newGoroutine(new(table))
	measure(t, nil, func() {
		for _, lock := range []uintptr{mutex, rwMutex} {
			g.Park(lock, false)
			g.Acquired(lock, true)
		}
		g.Released(rwMutex, false, false)
		fixture.Equal(t, "holders", []int{len(g.Snapshot(mutex, nil).Holds), len(g.Snapshot(rwMutex, nil).Holds)}, []int{1, 0})
	})
}

func TestALockNeverHasTwoStamps(t *testing.T) {
	en := new(table).entryOf(mutex)
	index, none := en.find() // as both an unlock and the next acquisition do
	en.replace(index, none, en.stamp(held, time.Second))
	fixture.Equal(t, "the slower one succeeds", en.replace(index, none, en.stamp(free, time.Second)), false)
	index, found := en.find()
	en.replace(index, found, 0)
	_, left := en.find()
	fixture.Equal(t, "stamp left", left, 0)
}
