package lockwait

import (
	"context"
	"runtime"
	"time"

	"github.com/otelstatsgo/otelstats-go/internal/telemetry/callsite"
	"github.com/otelstatsgo/otelstats-go/internal/telemetry/emit"
	"github.com/otelstatsgo/otelstats-go/internal/text"
)

// A Wait is a wait that was measured elsewhere: for a semaphore, a pool, or a lock in another runtime.
type Wait struct {
	// Name is as for [Mutex].
	Name string
	// Start is when the wait began. If zero, the wait has just ended.
	Start time.Time
	// Duration is its length. A wait with no positive length is not recorded.
	Duration time.Duration
	// Shared says that the waiter wanted shared access, as a reader does.
	Shared bool
}

// Record gives w the histogram value and the span that a wait in [Mutex.LockTraced] would get.
func Record(ctx context.Context, w Wait) {
	recorder := emit.Waits.Load()
	if recorder == nil || w.Duration <= 0 {
		return
	}
	out := emit.Wait{Name: w.Name, Start: w.Start, Duration: w.Duration}
	if w.Shared {
		out.Mode = emit.Shared
	}
	var traced bool
	if out.Parent, traced = recorder.Admit(ctx, w.Duration); traced || w.Name == "" {
		runtime.Callers(2, out.Stack[:])
	}
	if w.Name == "" {
		stack := out.Stack // a copy, so that out stays off the heap
		out.Name = callsite.Caller(stack[:]).Owner()
	}
	if traced && w.Start.IsZero() {
		out.Start = time.Now().Add(-w.Duration)
	}
	out.Name = text.Name(out.Name)
	if series := recorder.Series(out.Name); !traced || !series.Enqueue(out) {
		series.Count(out.Mode, out.Duration)
	}
}
