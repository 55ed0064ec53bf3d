//go:build ignore

// This file is added to package runtime in an instrumented build. Only the additions to sync use it.

package runtime

import (
	"internal/runtime/atomic"
	"unsafe"
)

// OtelstatsRuntime implements hook.Runtime, which describes its methods.
type OtelstatsRuntime struct{}

// otelstatsPatchedScheduler is nil unless the optional patch of the scheduler has set it.
var otelstatsPatchedScheduler any

func (*OtelstatsRuntime) Scheduler() any              { return otelstatsPatchedScheduler }
func (*OtelstatsRuntime) Span() unsafe.Pointer        { return getg().otelstatsSpan }
func (*OtelstatsRuntime) SetSpan(span unsafe.Pointer) { getg().otelstatsSpan = span }
func (*OtelstatsRuntime) GoroutineID() uint64         { return getg().goid }
func (*OtelstatsRuntime) Record() *unsafe.Pointer     { return &getg().otelstatsRecord }

func (*OtelstatsRuntime) Processor() int {
	number := procPin()
	procUnpin()
	return number
}

func (*OtelstatsRuntime) Goroutines(yield func(id uint64, span unsafe.Pointer, creator uintptr)) {
	forEachGRace(func(gp *g) {
		if readgstatus(gp)&^_Gscan != _Gdead {
			yield(gp.goid, gp.otelstatsSpan, gp.gopc)
		}
	})
}

// otelstatsExit describes the last thing that the program does.
var otelstatsExit struct {
	f     func()
	limit int64          // nanoseconds
	span  unsafe.Pointer // of the goroutines that f may need
	isSet atomic.Bool

	by   atomic.UnsafePointer // the goroutine that exits
	done note
}

// AtExit has f called after all exit hooks.
func (*OtelstatsRuntime) AtExit(f func(), limit int64) {
	otelstatsExit.f, otelstatsExit.limit, otelstatsExit.span = f, limit, getg().otelstatsSpan
	otelstatsExit.isSet.Store(true)
}

// otelstatsBeforeExit stops the program's goroutines for good, and then waits for the function of AtExit.
// That may need a lock that a stopped goroutine holds, so it runs on a goroutine that can be left behind.
func otelstatsBeforeExit() {
	if !otelstatsExit.isSet.Load() {
		return
	}
	if !otelstatsExit.by.CompareAndSwap(nil, unsafe.Pointer(getg())) {
		block()
	}
	procPin()
	schedEnableUser(false)
	preemptall()
	memstats.enablegc = false // A stopped goroutine may hold one of the collector's semaphores.
	go otelstatsRunAtExit()   // It begins in this package, so it counts as one of the runtime's own.
	procUnpin()
	// This keeps a thread busy, as a timer would not. With none, the stopped goroutines would be a fatal error.
	notetsleepg(&otelstatsExit.done, otelstatsExit.limit)
}

func otelstatsRunAtExit() {
	getg().gcAssistBytes = 1 << 40 // so that it does not wait for a collection in progress either
	otelstatsExit.f()
	notewakeup(&otelstatsExit.done)
}

func otelstatsIsExiting() bool { return otelstatsExit.by.Load() != nil }

func otelstatsRunsAtExit(gp *g) bool {
	by := otelstatsExit.by.Load()
	return by != nil && (by == unsafe.Pointer(gp) || gp.otelstatsSpan == otelstatsExit.span)
}
