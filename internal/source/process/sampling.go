package process

import (
	"context"
	"time"
)

// A Schedule says how often the processes are sampled.
type Schedule struct {
	Interval time.Duration
	// Exporting says that an export takes a sample at each interval, so that no other is needed that often.
	Exporting bool
}

// sleep reports whether the whole time has passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
