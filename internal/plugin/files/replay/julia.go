package replay

import (
	"context"
	"errors"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/emit"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/files/lines"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/files/tail"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/metrics"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/schema"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/text"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/wait"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/waitotel"
	"github.com/otelstatsgo/otelstats-go/jitmetrics/juliatrace"
)

// batchSpans is the size at which a trace is ended, so that Jaeger opens it quickly.
const batchSpans = 500

// A Compilation is a statement, with the details that are known only while Julia runs.
type Compilation struct {
	juliatrace.Statement
	// Size is that of its machine code, and End its real end time. Each is zero if it is not known.
	Size int64
	End  time.Time

	span trace.SpanContext // set once a Timeline has created it
}

// Start is valid only if End is known.
func (c *Compilation) Start() time.Time { return c.End.Add(-c.Duration) }

// A CompileWait is a long wait for the compiler.
type CompileWait struct {
	emit.SampledWait
	// Waiting is the compilation that had to wait, and Holding the one that it waited for. Either may be nil.
	Waiting, Holding *Compilation
}

// julia holds the state that all Julia traces share.
type julia struct {
	origin                      emit.Origin
	codegen                     *waitotel.Series
	unmarked, first, recompiled atomic.Int64
}

func newJulia(waits *waitotel.Metrics, attrs []attribute.KeyValue) *julia {
	return &julia{
		origin:  emit.NewOrigin("julia", "juliatrace", attrs...),
		codegen: waits.NewSeries("codegen", attrs...),
	}
}

func (j *julia) count(s *juliatrace.Statement) {
	switch {
	case !s.HasRecompile:
		j.unmarked.Add(1)
	case s.Recompile:
		j.recompiled.Add(1)
	default:
		j.first.Add(1)
	}
}

func (j *julia) observe(ps *metrics.Points) {
	if n := j.unmarked.Load(); n > 0 {
		ps.Int(schema.Compilations, n, j.origin.Attrs...)
	}
	if first, again := j.first.Load(), j.recompiled.Load(); first+again > 0 {
		ps.Int(schema.Compilations, first, metrics.With(j.origin.Attrs, schema.Recompile.Bool(false))...)
		ps.Int(schema.Compilations, again, metrics.With(j.origin.Attrs, schema.Recompile.Bool(true))...)
	}
}

// A Timeline turns the statements of one compile trace into spans, and infers the times that are not known.
// A file's backlog is laid end to end up to its modification time. Anything later ends on arrival.
type Timeline struct {
	sink       *Sink
	name       string
	backlog    func() *tail.Backlog
	recordSize func(int64)

	mu     sync.Mutex
	forest forest
	cursor time.Time // where the backlog's next tree starts; zero until known
	batch  []*node
	spans  int         // in batch
	timer  *time.Timer // ends a live batch
}

// NewTimeline returns the Timeline of a trace that is read as Julia writes it. The caller must close it.
func (s *Sink) NewTimeline(name string) *Timeline {
	t := &Timeline{
		sink: s, name: name, backlog: func() *tail.Backlog { return nil },
		recordSize: s.sizeRecorder(emit.NewOrigin("julia", "jitdump", s.config.Attrs...)),
	}
	s.timelines.Store(t, nil)
	return t
}

// Method records the size of a method's machine code.
func (t *Timeline) Method(_ string, bytes int64) { t.recordSize(bytes) }

// Compilation records c, which a later [CompileWait] may refer to.
func (t *Timeline) Compilation(c *Compilation) { t.add(*c, &c.span) }

// add records a compilation. If span is not nil, it is set once the compilation has one.
func (t *Timeline) add(c Compilation, span *trace.SpanContext) {
	t.sink.julia.count(&c.Statement)
	if !c.Timed {
		return
	}
	n := &node{Compilation: c, function: text.Name(c.Function()), spanOut: span}
	n.Signature = text.Cut(c.Signature, emit.MaxSignature) // Thousands may wait for their parent.
	t.mu.Lock()
	defer t.mu.Unlock()
	t.place(t.forest.add(n))
}

// Wait records the span of a sampled wait. It must follow the compilations that w refers to.
func (t *Timeline) Wait(w *CompileWait) {
	t.endBatch()
	s, span := t.sink, w.SampledWait
	parent := s.config.Parent
	if w.Waiting != nil && w.Waiting.span.IsValid() {
		parent = trace.ContextWithSpanContext(parent, w.Waiting.span)
		if start, end := later(span.Start, w.Waiting.Start()), earlier(span.End, w.Waiting.End); start.Before(end) {
			span.Start, span.End = start, end // The compilation's times are more accurate.
		}
	}
	if w.Holding != nil {
		span.Holder, span.HolderFunction = w.Holding.span, text.Name(w.Holding.Function())
	}
	span.Record(parent, s.config.Tracer)
	s.pacer.spanEnded()
}

func earlier(a, b time.Time) time.Time { return slices.MinFunc([]time.Time{a, b}, time.Time.Compare) }
func later(a, b time.Time) time.Time   { return slices.MaxFunc([]time.Time{a, b}, time.Time.Compare) }

// Close records the statements that are left.
func (t *Timeline) Close() {
	defer t.sink.timelines.Delete(t)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.place(t.forest.rest())
	t.flush()
}

func (t *Timeline) place(trees []*node) {
	for _, n := range trees {
		n.inferStart(time.Now().Add(-n.Duration))
		if backlog := t.backlog(); backlog != nil {
			if t.cursor.IsZero() {
				t.cursor = backlog.ModTime.Add(-totalDuration(io.NewSectionReader(backlog.File, 0, backlog.Size)))
			}
			n.start, t.cursor = t.cursor, t.cursor.Add(n.Duration)
		} else if !t.cursor.IsZero() { // the backlog, which may be days old, gets its own root
			t.cursor = time.Time{}
			t.flush()
		}
		t.batch = append(t.batch, n)
		t.spans += n.spans
		if t.spans >= batchSpans {
			t.flush()
		} else if t.timer == nil {
			t.timer = time.AfterFunc(t.sink.config.BatchInterval, t.endBatch)
		}
	}
}

func (t *Timeline) endBatch() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.flush()
}

// flush records the batch, under a root span that covers it.
func (t *Timeline) flush() {
	if t.timer != nil {
		t.timer.Stop()
	}
	s, batch, spans := t.sink, t.batch, t.spans
	t.batch, t.spans, t.timer = nil, 0, nil
	if len(batch) == 0 {
		return
	}
	if !s.pacer.admit(1 + spans) {
		for _, n := range batch {
			s.recordDurations(n)
		}
		return
	}
	start, end, isInferred := batch[0].start, batch[0].start, false
	for _, n := range batch {
		start, end = earlier(start, n.start), later(end, n.start.Add(n.Duration))
		isInferred = isInferred || n.isInferred()
	}
	defer s.config.Losses.Recover("files")
	attrs := metrics.With(s.julia.origin.Attrs, schema.Input.String(text.Name(t.name)))
	if isInferred {
		attrs = append(attrs, schema.Inferred.Bool(true))
	}
	ctx, root := s.config.Tracer.Start(s.config.Parent, schema.CompileBatchSpan.Name,
		trace.WithTimestamp(start), trace.WithAttributes(attrs...))
	for _, n := range batch {
		s.recordTree(ctx, n)
	}
	root.End(trace.WithTimestamp(end))
	s.pacer.spanEnded()
}

func (s *Sink) describe(n *node) emit.Compilation {
	c := emit.Compilation{
		Origin: s.julia.origin, Function: n.function, Signature: n.Signature, Size: n.Size,
		Start: n.start, Inferred: n.isInferred(),
	}
	if n.HasRecompile {
		c.Recompile = &n.Recompile
	}
	if n.HasLevel {
		c.Nesting = &n.Level
	}
	return c
}

// recordDurations records one tree in the histograms, without spans.
func (s *Sink) recordDurations(n *node) {
	if n.Wait > 0 {
		s.julia.codegen.Count(wait.Exclusive, n.Wait)
	}
	for _, child := range n.children {
		s.recordDurations(child)
	}
	c := s.describe(n)
	s.config.JIT.End(&c, n.Duration, nil)
}

// recordTree records one tree with its spans: first the wait for the lock, then the nested compilations.
func (s *Sink) recordTree(ctx context.Context, n *node) {
	c := s.describe(n)
	ctx = s.config.JIT.StartSpan(ctx, &c)
	span := trace.SpanContextFromContext(ctx)
	if n.spanOut != nil {
		*n.spanOut = span
	}
	if n.Wait > 0 {
		s.julia.codegen.Replay(s.config.Tracer, waitotel.Replayed{
			Start: n.start, Duration: n.Wait, Parent: span, Inferred: true,
		})
		s.pacer.spanEnded()
	}
	next := n.start.Add(n.Wait)
	for _, child := range n.children {
		child.inferStart(next)
		s.recordTree(ctx, child)
		next = next.Add(child.Duration)
	}
	s.config.JIT.End(&c, n.Duration, nil)
	s.pacer.spanEnded()
}

// A node is a timed statement, with the compilations nested in it.
type node struct {
	Compilation
	spanOut  *trace.SpanContext // if not nil, where its span is stored
	function string
	start    time.Time
	children []*node
	spans    int // in the whole tree
}

// isInferred reports whether the node's start time is an estimate.
func (n *node) isInferred() bool { return n.End.IsZero() }

// inferStart sets the start time to estimate, unless the real one is known.
func (n *node) inferStart(estimate time.Time) {
	n.start = estimate
	if !n.isInferred() {
		n.start = n.Start()
	}
}

// A forest nests statements, which Julia prints after their children. The zero value is empty.
type forest struct {
	waiting []*node // for their parent
	spans   int     // in those
}

// add adds the next timed statement, and returns the trees that are complete.
func (f *forest) add(n *node) []*node {
	const maxWaiting = 2000 // spans; beyond that, children are recorded without their parent
	first := len(f.waiting)
	for first > 0 && f.waiting[first-1].Level > n.Level {
		first--
	}
	n.spans = 1
	if n.Wait > 0 {
		n.spans++
	}
	f.spans += n.spans
	if first < len(f.waiting) {
		n.children = slices.Clone(f.waiting[first:])
		for _, child := range n.children {
			n.spans += child.spans
		}
	}
	f.waiting = append(f.waiting[:first], n)
	if n.Level > 0 && f.spans < maxWaiting {
		return nil
	}
	return f.rest()
}

// rest returns the trees whose parent has not been read. They are valid until the next call to add.
func (f *forest) rest() []*node {
	trees := f.waiting
	f.waiting, f.spans = f.waiting[:0], 0
	return trees
}

// totalDuration returns how long the trees in a trace take, one after the other.
func totalDuration(file io.Reader) (total time.Duration) {
	const limit = 10 * 365 * 24 * time.Hour // keeps the sum from overflowing, or from reaching back before 1970
	var f forest
	sum := func(trees []*node) {
		for _, n := range trees {
			total = min(total+n.Duration, limit)
		}
	}
	in := lines.Decode(file)
	defer in.Release()
	in.OnLongLine = func(error) {} // The session that reads the file reports all errors.
	for r := juliatrace.NewReader(in); ; {
		s, err := r.Next()
		if err != nil && !errors.Is(err, juliatrace.ErrTorn) {
			sum(f.rest())
			return total
		}
		if s.Timed {
			s.Signature = "" // Thousands may wait for their parent.
			sum(f.add(&node{Compilation: Compilation{Statement: s}}))
		}
	}
}
