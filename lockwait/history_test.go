package lockwait

import (
	"math/rand/v2"
	"testing"
	"time"

	"go.opentelemetry.io/otel/trace"
)

// The history forgets most tenures. It must still blame as one that kept them all would.
func TestHistoryAgreesWithAFullRecord(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var h history
	var full []tenure
	var now time.Duration
	blamed := 0
	for range 10_000 {
		length := minTenure << random.IntN(3)
		if random.IntN(200) == 0 {
			length <<= random.IntN(14)
		}
		now += time.Duration(random.IntN(1000))
		next := tenure{start: now, end: now + length}
		now, full = next.end, append(full, next)
		h.add(next)

		start := full[max(len(full)-1-random.IntN(300), 0)].start
		want := (&history{full[max(len(full)-300, 0):]}).blame(start, now)
		if got := h.blame(start, now); got.Share != want.Share {
			t.Fatalf("got a share of %v, want %v", got.Share, want.Share)
		}
		if len(h.tenures) > 20 {
			t.Fatalf("the history holds %d tenures", len(h.tenures))
		}
		if want.Share > 0 {
			blamed++
		}
	}
	if blamed < 100 {
		t.Errorf("only %d waits had a culprit", blamed)
	}
}

func TestHoldsInALoopCountAsOne(t *testing.T) {
	job := trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID{1}, SpanID: trace.SpanID{1}})
	for _, c := range []struct {
		span trace.SpanContext
		gap  time.Duration
		want float64
	}{{job, time.Microsecond, 1}, {job, time.Millisecond, 0}, {trace.SpanContext{}, time.Microsecond, 0}} {
		var h history
		now := -c.gap
		for range 100 {
			h.add(tenure{start: now + c.gap, end: now + c.gap + time.Millisecond, span: c.span})
			now += c.gap + time.Millisecond
		}
		if got := h.blame(0, now).Share; got != c.want {
			t.Errorf("%+v: got a share of %v", c, got)
		}
	}
}

func TestHistoryOutlastsTenThousandFastHolders(t *testing.T) {
	var h history
	h.add(tenure{start: 0, end: time.Second})
	now := time.Second
	for range 10_000 {
		h.add(tenure{start: now, end: now + minTenure})
		now += minTenure
	}
	if got, want := h.blame(0, now).Share, 1/1.5; got != want {
		t.Errorf("got a share of %v, want %v", got, want)
	}
}
