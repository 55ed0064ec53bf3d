// Package replay turns the items that are read from files into metrics and spans.
// The plugin, the command and the receiver each do that through a [Sink].
package replay

import (
	"context"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/emit"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/files"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/metrics"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/waitotel"
	"github.com/otelstatsgo/otelstats-go/jitmetrics/juliatrace"
	"github.com/otelstatsgo/otelstats-go/jitmetrics/perfmap"
	"github.com/otelstatsgo/otelstats-go/jitmetrics/pystats"
	"github.com/otelstatsgo/otelstats-go/sampler/vernier"
)

// Config holds a Sink's settings. Tracer, JIT, Waits, Losses and Pacing.Flush are required.
type Config struct {
	Tracer trace.Tracer
	JIT    *emit.JITRecorder
	Waits  *waitotel.Metrics
	Losses *metrics.Losses
	// HasProducer is set if [Sink.Histograms] is certain to be exported. The sizes in a perf map then have the same
	// buckets as when its process is monitored. An application may have no producer, so otherwise they go to JIT.
	HasProducer bool
	Pacing      Pacing

	// Parent holds the span that Julia's batches join, if any.
	Parent context.Context
	// Attrs are added to Julia's points and spans.
	Attrs []attribute.KeyValue
	// BatchInterval is how long statements that arrive live are batched under one root span. The default is 5 s.
	BatchInterval time.Duration
	// AllocationInterval is the number of objects that a Vernier allocation sample stands for, or 0 if unknown.
	AllocationInterval int64
}

// A Sink is a [files.Sink] that is safe for concurrent use.
type Sink struct {
	// Reader reads files into the Sink.
	Reader *files.Reader

	config Config
	start  time.Time
	pacer  *pacer

	dumps     dumps
	julia     *julia
	profiles  *profiles
	timelines sync.Map // the set of open Timelines

	mu    sync.Mutex
	sizes map[attribute.Distinct]*metrics.Counted // of perf maps and Julia's methods, under HasProducer
}

// New returns a Sink. The caller exports [Sink.Observe] and [Sink.Histograms], and must call [Sink.StopPacing].
func New(c Config) *Sink {
	if c.Parent == nil {
		c.Parent = context.Background()
	}
	if c.BatchInterval <= 0 {
		c.BatchInterval = 5 * time.Second
	}
	s := &Sink{
		config:   c,
		start:    time.Now(),
		pacer:    newPacer(c.Pacing, c.Losses),
		dumps:    dumps{origin: emit.NewOrigin("cpython", "pystats")},
		julia:    newJulia(c.Waits, c.Attrs),
		profiles: newProfiles(c.Waits),
		sizes:    make(map[attribute.Distinct]*metrics.Counted),
	}
	s.Reader = files.NewReader(s, c.Losses)
	return s
}

// StopPacing cancels the flush in progress, and lets any further reading continue without waiting.
func (s *Sink) StopPacing() { s.pacer.stop() }

// Observe is a [metrics.Source] for the running totals.
func (s *Sink) Observe(ps *metrics.Points) {
	s.dumps.observe(ps)
	s.julia.observe(ps)
	s.profiles.observe(ps)
}

// Histograms returns the part of jit.trace.size that needs a producer.
func (s *Sink) Histograms() []metrics.Counted {
	all := s.dumps.counted(s.start)
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, sizes := range s.sizes {
		all = append(all, *sizes)
	}
	return all
}

// sizeRecorder returns the function that records the size of one piece of code.
func (s *Sink) sizeRecorder(o emit.Origin) func(bytes int64) {
	if !s.config.HasProducer {
		return func(bytes int64) { s.config.JIT.Size(o, bytes) }
	}
	attrs := metrics.NewAttrs(o.Attrs)
	key := attrs.Equivalent()
	return func(bytes int64) {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.sizes[key] == nil {
			s.sizes[key] = &metrics.Counted{Attrs: attrs, Start: s.start}
		}
		s.sizes[key].Record(bytes)
	}
}

// EndBatches records the Julia statements of all open batches, so that the totals include all that was read.
func (s *Sink) EndBatches() {
	for t := range s.timelines.Range {
		t.(*Timeline).endBatch()
	}
}

// Open implements [files.Sink].
func (s *Sink) Open(in *files.Input) files.Items { return &input{sink: s, Input: in} }

// An input records the items of one file or stream.
type input struct {
	*files.Input
	sink       *Sink
	timeline   *Timeline   // nil until the first Julia statement
	recordSize func(int64) // nil until the first entry of a perf map
}

func (in *input) Dump(dump *pystats.Stats)   { in.sink.dumps.add(dump) }
func (in *input) Profile(p *vernier.Profile) { in.sink.profile(in.Input, p) }

func (in *input) Statement(s *juliatrace.Statement) {
	if in.timeline == nil {
		in.timeline = in.sink.NewTimeline(in.Name)
		in.timeline.backlog = in.Backlog
	}
	in.timeline.add(Compilation{Statement: *s}, nil)
}

func (in *input) Code(runtime string, entry *perfmap.Entry) {
	if in.recordSize == nil {
		in.recordSize = in.sink.sizeRecorder(emit.NewOrigin(runtime, "perfmap"))
	}
	in.recordSize(entry.Size)
}

func (in *input) Close() {
	if in.timeline != nil {
		in.timeline.Close()
	}
}
