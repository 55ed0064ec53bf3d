package waitotel

import (
	"cmp"
	"encoding/binary"
	"math"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/wait"
)

// A sampler that keeps one trace in a hundred would lose nearly every stall. So of the
// waits that it drops, each lock's longest is retained, and offered to it again.
const (
	// gatherTime is how long a dropped wait is retained, in case a longer one follows.
	gatherTime = 10 * time.Second
	// releasePeriod is the minimum time between two retained stalls of one lock.
	releasePeriod = time.Minute
	// maxRetained bounds the retained stalls of all locks in that period.
	maxRetained = 64
)

// A rootSampler makes the spans of long waits that have no sampled trace to join.
type rootSampler struct {
	recorder *Recorder

	// The sampler never sees a wait that is rate-limited or finds the queue full. Its ratio so
	// far estimates how many of those it would have kept, and only that many count as dropped.
	asked, kept       atomic.Int64
	limited, unqueued estimate

	mu      sync.Mutex
	stalls  map[*Series]*stall
	budget  *wait.Budget
	timer   *time.Timer // nil unless a stall is retained
	stopped bool
}

// A stall is one lock's longest wait that the sampler has dropped since the last release.
type stall struct {
	longest  *queuedWait // nil if there is none
	released time.Time
}

func newRootSampler(r *Recorder) *rootSampler {
	return &rootSampler{
		recorder: r,
		stalls:   make(map[*Series]*stall),
		budget:   wait.NewBudget(maxRetained/releasePeriod.Seconds(), maxRetained),
	}
}

// start returns the span of w, or nil if it gets none.
func (s *rootSampler) start(tracer trace.Tracer, w *queuedWait) trace.Span {
	budget := s.recorder.config.Gate.Roots
	if !budget.Take(wait.Now()) {
		s.limited.waits.Add(1)
		return nil
	}
	span := startSpan(&w.Wait, tracer, trace.SpanContext{})
	s.asked.Add(1)
	if span.SpanContext().IsSampled() {
		s.kept.Add(1)
	} else {
		budget.Refund()
		s.retain(w)
	}
	return span
}

func (s *rootSampler) retain(w *queuedWait) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stalls[w.series] == nil {
		s.stalls[w.series] = new(stall)
	}
	if st := s.stalls[w.series]; st.longest == nil || w.Duration > st.longest.Duration {
		st.longest = w
	}
	s.releaseLater()
}

// releaseLater starts the timer unless it is running. The caller holds s.mu.
func (s *rootSampler) releaseLater() {
	if s.timer == nil && !s.stopped {
		s.timer = time.AfterFunc(gatherTime, func() {
			s.mu.Lock()
			s.timer = nil
			s.mu.Unlock()
			s.release(nil, false)
		})
	}
}

// release queues the spans of a provider's stalls, or of all if it is nil, longest first.
// Unless isLast is set, it skips the locks that have had such a span within releasePeriod.
func (s *rootSampler) release(provider trace.TracerProvider, isLast bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var pending []*stall
	for _, st := range s.stalls {
		if st.longest != nil && !differ(st.longest.to.provider, provider) {
			pending = append(pending, st)
		}
	}
	slices.SortFunc(pending, func(a, b *stall) int { return cmp.Compare(b.longest.Duration, a.longest.Duration) })
	for _, st := range pending {
		w, isDue := st.longest, isLast || time.Since(st.released) >= releasePeriod
		makeSpan := func(tracer trace.Tracer) { endSpan(&w.Wait, startSpan(&w.Wait, tracer, favoredRoot())) }
		if isDue && s.budget.Take(wait.Now()) && s.recorder.queues.put(w.to.provider, incidentLane, makeSpan) {
			st.longest, st.released = nil, time.Now()
		} else {
			s.releaseLater()
		}
	}
}

func (s *rootSampler) stop() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stopped = true
	if s.timer != nil {
		s.timer.Stop()
	}
}

// favoredRoot returns the context for a root span that ratio samplers must keep. It is not a parent, since it has no
// span ID. The sampler still decides, so one that is off, or that only follows the parent, drops the span.
//
// The SDK's ratio sampler keeps the traces whose IDs end in a small enough number. Consistent samplers,
// such as the Collector's, keep those whose randomness is large enough, and the trace state sets that.
func favoredRoot() trace.SpanContext {
	var id trace.TraceID
	binary.BigEndian.PutUint64(id[:8], rand.Uint64())
	binary.BigEndian.PutUint64(id[8:], uint64(rand.Uint32())|1)
	state, _ := trace.TraceState{}.Insert("ot", "rv:ffffffffffffff") // which is valid
	return trace.SpanContext{}.WithTraceID(id).WithTraceState(state)
}

// countDropped counts as dropped the waits that the sampler never saw, but would have kept.
func (s *rootSampler) countDropped() {
	s.mu.Lock()
	defer s.mu.Unlock()
	ratio := 1.0
	if kept, asked := s.kept.Load(), s.asked.Load(); asked > 0 {
		ratio = float64(kept) / float64(asked)
	}
	s.recorder.limited.Add(s.limited.take(ratio))
	s.recorder.full.Add(s.unqueued.take(ratio))
}

// An estimate converts a number of waits into a number of dropped spans.
type estimate struct {
	waits     atomic.Int64
	remainder float64 // of a span; guarded by rootSampler.mu
}

// take returns the whole spans among the waits since the last call.
func (e *estimate) take(ratio float64) int64 {
	spans, remainder := math.Modf(float64(e.waits.Swap(0))*ratio + e.remainder)
	e.remainder = remainder
	return int64(spans)
}
