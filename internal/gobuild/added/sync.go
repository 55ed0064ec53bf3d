//go:build ignore

// This file is added to package sync in an instrumented build.

package sync

import (
	isync "internal/sync"
	"runtime"
	"sync/atomic"
	"unsafe"
)

// OtelstatsHook is the engine's entry point. The engine finds it by a type assertion on the result of RLocker.
func (*rlocker) OtelstatsHook() (toSync, toRuntime any) {
	return otelstatsAdditions{}, new(runtime.OtelstatsRuntime)
}

// otelstatsAdditions implements an interface in internal/plugin/wait/hook. More methods are in sync_pools.go.
type otelstatsAdditions struct{}

func (otelstatsAdditions) InstallSync(h isync.Hooks, table *isync.Table) { isync.Install(h, table) }
func (otelstatsAdditions) Names() string                                 { return isync.LockIndex }
func (otelstatsAdditions) ListenToSpans(listener any)                    { OtelstatsSpans.Store(listener) }

// OtelstatsSpans holds the listener that the patched packages notify of spans.
// They all import sync, and none can import the engine.
var OtelstatsSpans atomic.Value

// providers passes OpenTelemetry's providers to the engine. It keeps those that are made before that is initialized.
var providers struct {
	Mutex
	early    []providerEvent
	listener func(provider any, isRunning bool, stack []uintptr)
}

type providerEvent struct {
	provider  any
	isRunning bool
	stack     []uintptr
}

// OtelstatsProvider is called when a provider is created or shut down, and with nil when one is made global.
func OtelstatsProvider(provider any, isRunning bool) {
	const maxEarly, maxFrames = 1024, 32 // A program without an engine never takes the early ones.
	stack := make([]uintptr, maxFrames)
	stack = stack[:runtime.Callers(2, stack)]
	providers.Lock()
	listener := providers.listener
	if listener == nil && len(providers.early) < maxEarly {
		providers.early = append(providers.early, providerEvent{provider, isRunning, stack})
	}
	providers.Unlock()
	if listener != nil {
		listener(provider, isRunning, stack)
	}
}

func (otelstatsAdditions) ListenToProviders(listener func(provider any, isRunning bool, stack []uintptr)) {
	providers.Lock()
	early := providers.early
	providers.early, providers.listener = nil, listener
	providers.Unlock()
	for _, e := range early {
		listener(e.provider, e.isRunning, e.stack)
	}
}

// parkReader is a function of its own so that RLock is still inlined.
//
//go:noinline
func (rw *RWMutex) parkReader() {
	hooks := isync.Installed.Load()
	if hooks != nil {
		hooks.Park(uintptr(unsafe.Pointer(rw)), true)
	}
	const framesToSkip = 1 // this one, so that the block profile does not show it
	runtime_SemacquireRWMutexR(&rw.readerSem, false, framesToSkip)
	if hooks != nil {
		hooks.ReaderAcquired(uintptr(unsafe.Pointer(rw)))
	}
}

func (rw *RWMutex) hookWriterArrives() {
	if hooks := isync.Installed.Load(); hooks != nil {
		hooks.WriterArrives()
	}
}

func (rw *RWMutex) hookAwaitReaders(readers int32) {
	if hooks := isync.Installed.Load(); hooks != nil {
		hooks.AwaitReaders(uintptr(unsafe.Pointer(rw)), readers)
	}
}

func (rw *RWMutex) hookWriterAcquired() {
	if hooks := isync.Installed.Load(); hooks != nil {
		readersWait := rw.readerCount.Load() != -rwmutexMaxReaders
		hooks.WriterAcquired(uintptr(unsafe.Pointer(rw)), readersWait || rw.w.mu.IsAwaited())
	}
}

// hookReleased is called by the last reader that a writer waits for, and by a writer that readers wait for.
func (rw *RWMutex) hookReleased(shared bool) {
	if hooks := isync.Installed.Load(); hooks != nil {
		hooks.Released(uintptr(unsafe.Pointer(rw)), shared, !shared)
	}
}
