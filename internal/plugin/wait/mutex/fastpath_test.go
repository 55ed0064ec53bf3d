//go:build !race && !go1.28

package mutex

import (
	"sync"
	"testing"

	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
)

func TestFastPaths(t *testing.T) {
	var m sync.Mutex
	if !LockFast(&m) {
		t.Fatal("a free mutex was not locked")
	}
	if m.TryLock() || LockFast(&m) {
		t.Fatal("a held mutex was locked again")
	}
	m.Unlock()
	if UnlockFast(&m) {
		t.Fatal("a free mutex was unlocked")
	}
	m.Lock()
	if !UnlockFast(&m) || m != (sync.Mutex{}) {
		t.Fatal("a held mutex was not freed")
	}
}

func TestAtOnceForReaders(t *testing.T) {
	var rw sync.RWMutex
	fixture.Equal(t, "a reader gets a free lock", RLockFast(&rw), true)
	fixture.Equal(t, "a writer gets it then", rw.TryLock(), false)
	rw.RUnlock()
	rw.Lock()
	fixture.Equal(t, "a reader gets a writer's lock", RLockFast(&rw), false)
	go rw.Unlock()
	finishRLock(&rw)
	fixture.Equal(t, "a writer gets it after the reader's wait", rw.TryLock(), false)
	rw.RUnlock()
	rw.Lock()   // which would hang or be fatal if the counts were wrong
	rw.Unlock() //nolint:staticcheck // The empty section is the point.
}
