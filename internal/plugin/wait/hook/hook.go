// Package hook finds what compile-time instrumentation has added to the standard library.
// The additions are in internal/gobuild/added.
package hook

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/callsite/nametable"
)

// Sync is what the patched sync package calls. internal/gobuild/added/internal_sync.go documents when.
type Sync = interface {
	Park(lock uintptr, shared bool)
	Acquired(lock uintptr, isAwaited bool)
	ReaderAcquired(lock uintptr)
	WriterArrives()
	AwaitReaders(lock uintptr, readers int32)
	WriterAcquired(lock uintptr, isAwaited bool)
	Released(lock uintptr, shared, toReaders bool)
}

// additions is the rest of what the patched sync package offers. The functions below describe its methods.
type additions interface {
	InstallSync(Sync, *Table)
	Names() string
	InstallPools(Pools)
	PoolOrigins(family string) [][]uintptr
	ListenToSpans(listener any)
	ListenToProviders(listener func(provider any, isRunning bool, stack []uintptr))
}

// Both are nil in an uninstrumented build.
var patchedSync, patchedRuntime = findAdditions()

// The patch adds its method to the type behind [sync.RWMutex.RLocker].
// That type has no name outside package sync, so no type of the program's gains a method.
func findAdditions() (additions, Runtime) {
	patched, ok := new(sync.RWMutex).RLocker().(interface {
		OtelstatsHook() (toSync, toRuntime any)
	})
	if !ok {
		return nil, nil
	}
	toSync, toRuntime := patched.OtelstatsHook()
	return toSync.(additions), toRuntime.(Runtime)
}

// Present reports whether this is an instrumented build.
func Present() bool { return patchedSync != nil }

// A Table has a cache line for each value of the top ten bits of a lock's Fibonacci hash.
// The patched sync package reads the first word of each: see internal/gobuild/added/internal_sync.go.
type Table = [1 << 10][8]atomic.Uint64

// InstallSync has the patched sync package call s from now on. The build must be instrumented.
func InstallSync(s Sync, t *Table) { patchedSync.InstallSync(s, t) }

// Names returns the table of lock names, which is empty in an uninstrumented build.
func Names() nametable.Index {
	if !Present() {
		return ""
	}
	return nametable.Index(patchedSync.Names())
}

// internal/gobuild/added/sync_pools.go mirrors these, and documents when their methods are called.
type (
	// A Pool is what a patched pool calls. Acquire and Begin return nil for a caller that is not measured.
	Pool = interface {
		Acquire(ctx any, weight int64) Hold
		Begin(ctx any, weight, capacity int64) Wait
		Release(weight int64)
	}
	// A Wait is a wait for a Pool.
	Wait = interface {
		Acquire() Hold
		End(gaveUp bool)
	}
	// A Hold is what one caller holds of a Pool.
	Hold = interface {
		Release()
		EndsWith(done <-chan struct{})
		SetManaged(isManaged bool)
	}
	// A Dial is the opening of a connection.
	Dial = interface {
		End()
		PassOn()
	}
	// Pools is what the patched packages call first. BeginDial returns nil while nothing is measured.
	Pools = interface {
		New(family string, origin []uintptr) Pool
		BeginDial() Dial
	}
)

// PoolOrigins returns the stacks that have made the first pools of a family. The build must be instrumented.
func PoolOrigins(family string) [][]uintptr { return patchedSync.PoolOrigins(family) }

// The remaining functions do nothing in an uninstrumented build.

// InstallPools has the patched packages call pools from now on.
func InstallPools(pools Pools) {
	if Present() {
		patchedSync.InstallPools(pools)
	}
}

// ListenToSpans has the patched packages notify a listener of spans. All listeners must be of one type.
func ListenToSpans(listener any) {
	if Present() {
		patchedSync.ListenToSpans(listener)
	}
}

// ListenToProviders calls listener for each provider that the SDK has created or will create, with the creating stack,
// and for each that is shut down. The provider is nil when a global one has been set.
func ListenToProviders(listener func(provider any, isRunning bool, stack []uintptr)) {
	if Present() {
		patchedSync.ListenToProviders(listener)
	}
}

// AtExit has f called when main returns, and by os.Exit, which wait for it for at most the given time.
// Meanwhile only the goroutines run that have the span of AtExit's caller. It replaces any earlier function.
func AtExit(f func(), limit time.Duration) {
	if Present() {
		patchedRuntime.AtExit(f, int64(limit))
	}
}
