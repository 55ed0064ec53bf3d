package lockwait

import (
	"context"
	"time"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/wait"
)

// A Wait is a wait that was measured elsewhere: for a semaphore, a pool, or a lock in another runtime.
type Wait struct {
	// Name identifies the lock. If empty, it is the caller's "package.Type" or "package.Function".
	Name string
	// Start is when the wait began. If zero, the wait has just ended.
	Start time.Time
	// Duration is its length. A wait with no positive length is not recorded.
	Duration time.Duration
	// Shared is true if the waiter requested shared access, as a reader does.
	Shared bool
}

// Record exports w as a value of lock.wait.duration and, if it is slow, as a lock.wait span under the span in ctx.
func Record(ctx context.Context, w Wait) {
	if w.Duration <= 0 {
		return
	}
	mode := wait.Exclusive
	if w.Shared {
		mode = wait.Shared
	}
	wait.Report(ctx, w.Name, mode, w.Start, w.Duration)
}
