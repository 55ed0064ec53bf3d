package goroutine

import (
	"context"
	"runtime/pprof"
)

// ownLabel is the label's value on otelstats' own goroutines.
const ownLabel = "otelstats"

var ownLabels = pprof.WithLabels(context.Background(), pprof.Labels(labelKey, ownLabel))

// AsOwn calls f with the goroutine marked as one of otelstats' own. The goroutines that f starts keep
// the mark for life. Their waits are not measured, since reporting them could cause further waits.
func AsOwn(f func()) {
	if Supported() {
		defer pprof.SetGoroutineLabels(currentLabels())
		pprof.SetGoroutineLabels(ownLabels)
	}
	f()
}
