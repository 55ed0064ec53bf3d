package lockwait_test

import (
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"reflect"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"
	"weak"

	"github.com/otelstatsgo/otelstats-go/internal/test/enginetest"
	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
	"github.com/otelstatsgo/otelstats-go/lockwait"
)

func TestMethodSetsMatchSync(t *testing.T) {
	for original, ours := range map[reflect.Type]reflect.Type{
		reflect.TypeFor[*sync.Mutex]():   reflect.TypeFor[*lockwait.Mutex](),
		reflect.TypeFor[*sync.RWMutex](): reflect.TypeFor[*lockwait.RWMutex](),
	} {
		for want := range original.Methods() {
			got, ok := ours.MethodByName(want.Name)
			if !ok || reflect.Zero(ours).Method(got.Index).Type() != reflect.Zero(original).Method(want.Index).Type() {
				t.Errorf("%v lacks %v", ours, want.Name)
			}
		}
	}
}

func TestEmbeddingLeavesJSONAlone(t *testing.T) {
	type meta struct{ Name string }
	out, err := json.Marshal(&struct {
		lockwait.Mutex
		lockwait.RWMutex
		meta
	}{meta: meta{"kept"}})
	fixture.Check(t, err)
	fixture.Equal(t, "JSON", string(out), `{"Name":"kept"}`)
}

func TestSizeAndAllocations(t *testing.T) {
	enginetest.Start(t)
	var (
		m  lockwait.Mutex
		rw lockwait.RWMutex
	)
	if size := unsafe.Sizeof(m); size > 64 {
		t.Errorf("a Mutex takes %d bytes", size)
	}
	ctx := t.Context()
	fixture.Equal(t, "allocations", testing.AllocsPerRun(100, func() {
		m.Lock()
		rw.RLock()
		m.Unlock()
		rw.RUnlock()
		m.LockTraced(ctx)
		rw.LockTraced(ctx)
		m.Unlock()
		rw.Unlock()
		rw.RLockTraced(ctx)
		rw.RUnlock()
	}), 0)
}

func TestTryLock(t *testing.T) {
	var (
		m  lockwait.Mutex
		rw lockwait.RWMutex
	)
	fixture.Equal(t, "Mutex", []bool{m.TryLock(), m.TryLock()}, []bool{true, false})
	fixture.Equal(t, "read-locked", []bool{rw.TryRLock(), rw.TryRLock(), rw.TryLock()}, []bool{true, true, false})
	rw.RUnlock()
	rw.RUnlock()
	fixture.Equal(t, "write-locked", []bool{rw.TryLock(), rw.TryRLock(), rw.TryLock()}, []bool{true, false, false})
}

func TestCond(t *testing.T) {
	enginetest.Start(t)
	var (
		m  lockwait.Mutex
		rw lockwait.RWMutex
	)
	for _, c := range []struct{ waiter, writer sync.Locker }{{&m, &m}, {&rw, &rw}, {rw.RLocker(), &rw}} {
		cond, value := sync.NewCond(c.waiter), 0
		var all sync.WaitGroup
		var seen [4]int
		for i := range seen {
			all.Go(func() {
				c.waiter.Lock()
				defer c.waiter.Unlock()
				for value < 100 {
					cond.Wait()
				}
				seen[i] = value
			})
		}
		for range 100 {
			c.writer.Lock()
			value++
			c.writer.Unlock()
			cond.Broadcast()
			runtime.Gosched()
		}
		all.Wait()
		fixture.Equal(t, "what each waiter saw", seen, [4]int{100, 100, 100, 100})
		fixture.Equal(t, "the locks are free", m.TryLock() && rw.TryLock(), true)
		m.Unlock()
		rw.Unlock()
	}
}

func TestUnlockFromAnotherGoroutine(t *testing.T) {
	sdk := enginetest.Start(t)
	m := lockwait.Mutex{Name: "handed"}
	m.LockTraced(t.Context())
	var waiter sync.WaitGroup
	waiter.Go(m.Lock)
	sdk.AwaitWaiters(1)
	go m.Unlock()
	waiter.Wait()
	m.Unlock()
	fixture.Equal(t, "waits", sdk.Collect().Count("lock.wait.duration", "lock.name=handed"), 1)
}

// As in sync, a waiter is handed the lock in the end, even against a goroutine that takes it again at once.
func TestWaiterIsNotStarved(t *testing.T) {
	enginetest.Start(t)
	var m lockwait.Mutex
	var greedyTurns atomic.Int32
	var done atomic.Bool
	var greedy sync.WaitGroup
	greedy.Go(func() {
		for !done.Load() {
			m.Lock()
			greedyTurns.Add(1)
			time.Sleep(time.Millisecond)
			m.Unlock()
		}
	})
	// A waiter starves after a millisecond, and so sits out two or three holds. The median allows for a busy machine.
	var satOut []int32
	for range 21 {
		fixture.Eventually(t, "the other to take the lock", func() bool { return greedyTurns.Load() > 0 })
		before := greedyTurns.Load()
		m.Lock()
		satOut = append(satOut, greedyTurns.Swap(0)-before)
		m.Unlock()
	}
	done.Store(true)
	greedy.Wait()
	if slices.Sort(satOut); satOut[len(satOut)/2] > 5 {
		t.Errorf("the waiter sat out this many holds: %v", satOut)
	}
}

func TestWaitingWriterKeepsReadersOut(t *testing.T) {
	enginetest.Start(t)
	var m lockwait.RWMutex
	m.RLock()
	var writer sync.WaitGroup
	writer.Go(m.Lock)
	fixture.Eventually(t, "TryRLock to fail", func() bool {
		ok := m.TryRLock()
		if ok {
			m.RUnlock()
		}
		return !ok
	})
	m.RUnlock()
	writer.Wait()
}

func TestMisuseIsFatal(t *testing.T) {
	cases := map[string]struct {
		misuse  func()
		message string
	}{
		"Unlock":   {new(lockwait.Mutex).Unlock, "fatal error: sync: unlock of unlocked mutex"},
		"RWUnlock": {new(lockwait.RWMutex).Unlock, "fatal error: sync: Unlock of unlocked RWMutex"},
		"RUnlock":  {new(lockwait.RWMutex).RUnlock, "fatal error: sync: RUnlock of unlocked RWMutex"},
	}
	if name := os.Getenv("MISUSE"); name != "" {
		cases[name].misuse()
		return
	}
	for name, c := range cases {
		cmd := exec.Command(os.Args[0], "-test.run=^TestMisuseIsFatal$")
		cmd.Env = append(os.Environ(), "MISUSE="+name)
		out, _ := cmd.CombinedOutput()
		fixture.Contains(t, string(out), c.message)
	}
}

func TestLocksAndContextsAreCollectable(t *testing.T) {
	sdk := enginetest.Start(t)
	type key struct{}
	type payload [64]byte
	m, value := new(lockwait.Mutex), new(payload)
	weakLock, weakValue := weak.Make(m), weak.Make(value)
	contend(context.WithValue(t.Context(), key{}, value), t.Context(), sdk, m, time.Millisecond)
	m.LockTraced(context.WithValue(t.Context(), key{}, value))
	m.Unlock()
	fixture.Eventually(t, "the context to be collected", func() bool { runtime.GC(); return weakValue.Value() == nil })
	runtime.KeepAlive(m)
	fixture.Eventually(t, "the lock to be collected", func() bool { runtime.GC(); return weakLock.Value() == nil })
}
