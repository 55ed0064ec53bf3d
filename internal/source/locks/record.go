package locks

import (
	"context"
	"slices"
	"time"

	"github.com/otelstatsgo/otelstats-go/internal/source/goruntime/goroutine"
	"github.com/otelstatsgo/otelstats-go/internal/telemetry/callsite"
	"github.com/otelstatsgo/otelstats-go/internal/telemetry/emit"
)

// Record reports a wait that the calling goroutine has measured itself. Name and Start may be left out.
func Record(ctx context.Context, w emit.Wait) {
	recorder := emit.Running().Waits
	if recorder == nil {
		return
	}
	r := requestIn(ctx)
	r.tracked.AddWait(w.Duration)
	verdict := recorder.Admit(r.spanContext(), w.Duration)
	if verdict == emit.Admitted || w.Name == "" {
		var stack goroutine.Stack
		stack.Capture()
		w.Stack = slices.Clone(stack.PCs())
	}
	if w.Name == "" {
		w.Name = callsite.Caller(w.Stack).Owner()
	}
	if span := r.spanToMark(verdict); span != nil {
		emit.MarkUnreported(span, w.Name, w.Mode, w.Duration)
	}
	series := recorder.Series(w.Name)
	if verdict != emit.Admitted {
		series.Count(w.Mode, w.Duration)
		return
	}
	if w.Start.IsZero() {
		w.Start = time.Now().Add(-w.Duration)
	}
	w.Parent = r.parent()
	series.Enqueue(new(w)) // a copy, so that a wait without a span allocates nothing
}
