package lockwait

import (
	"slices"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/otelstatsgo/otelstats-go/internal/telemetry/emit"
)

const (
	// minTenure is the shortest hold that is worth a stack walk.
	minTenure = 50 * time.Microsecond
	// maxTenures bounds a history. Lengths that halve from 13 days down to minTenure need 35.
	maxTenures = 40
)

// A tenure is a time for which one holder had the lock while someone waited.
type tenure struct {
	start, end time.Duration
	mode       emit.Mode
	span       trace.SpanContext
	stack      emit.Stack
}

// A history holds the tenures that could still be blamed, oldest first.
//
// A holder is blamed only for more than half of a wait. Every wait that is yet to end covers all the
// time since that holder left, so a tenure is of no more use once that time exceeds its own length.
// What remains at least doubles in length from each tenure to the one before, and so is short.
type history struct {
	tenures []tenure
}

func (h *history) add(t tenure) {
	// A request that takes the lock again at once, as in a loop, has as good as kept it.
	if n := len(h.tenures) - 1; n >= 0 && t.span.IsValid() && t.span.Equal(h.tenures[n].span) && 8*(t.start-h.tenures[n].end) < t.end-t.start {
		t.start, h.tenures = h.tenures[n].start, h.tenures[:n]
	}
	h.tenures = slices.DeleteFunc(h.tenures, func(old tenure) bool { return t.end-old.end >= old.end-old.start })
	if len(h.tenures) < maxTenures {
		h.tenures = append(h.tenures, t)
	}
}

// blame returns the holder that took more than half of the wait from start to end, if one did.
func (h *history) blame(start, end time.Duration) emit.Holder {
	if h == nil {
		return emit.Holder{}
	}
	for i := range h.tenures {
		t := &h.tenures[i]
		if held := min(t.end, end) - max(t.start, start); 2*held > end-start {
			return emit.Holder{Share: float64(held) / float64(end-start), Mode: t.mode, Span: t.span, Stack: t.stack}
		}
	}
	return emit.Holder{}
}
