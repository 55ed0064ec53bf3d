// Package replay maps what the readers return onto an engine's metrics and spans.
package replay

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"github.com/otelstatsgo/otelstats-go/internal/source/files"
	"github.com/otelstatsgo/otelstats-go/internal/telemetry/bridge"
	"github.com/otelstatsgo/otelstats-go/internal/telemetry/collect"
	"github.com/otelstatsgo/otelstats-go/internal/telemetry/emit"
	"github.com/otelstatsgo/otelstats-go/jitmetrics/perfmap"
)

// Config holds a Sink's settings. The zero value is valid.
type Config struct {
	// Parent holds the span that Julia's batches join, if any.
	Parent context.Context
	// Attrs are added to Julia's points and spans.
	Attrs []attribute.KeyValue
	// BatchInterval is how long statements that arrive live gather under one root. The default is 5 s.
	BatchInterval time.Duration
	// AllocationInterval is the number of objects that a Vernier allocation sample stands for, or 0 if unknown.
	AllocationInterval int64
	// Flush, if not nil, waits until the spans made so far are exported. A file yields
	// spans far faster than they can be sent, and the SDK drops what it cannot queue.
	Flush func()
}

// A Sink is an [files.Sink] that is safe for concurrent use.
type Sink struct {
	engine *bridge.Engine
	config Config
	spans  atomic.Int64

	dumps    dumps
	julia    *julia
	profiles *profiles

	perfMaps sync.Map // jit.name to emit.Origin
}

// NewSink returns a Sink that records through e. The caller adds [Sink.Observe] to e's sources.
func NewSink(e *bridge.Engine, c Config) *Sink {
	if c.Parent == nil {
		c.Parent = context.Background()
	}
	if c.BatchInterval <= 0 {
		c.BatchInterval = 5 * time.Second
	}
	s := &Sink{engine: e, config: c, julia: newJulia(e, c.Attrs), profiles: newProfiles(e)}
	s.dumps.origin, s.dumps.start = emit.NewOrigin("cpython", "pystats"), time.Now()
	e.AddCounted(s.dumps.counted)
	return s
}

// Observe is an [collect.Source] for the running totals.
func (s *Sink) Observe(ps *collect.Points) {
	s.dumps.observe(ps)
	s.julia.observe(ps)
	s.profiles.observe(ps)
}

// Entry records the size of one piece of code.
func (s *Sink) Entry(in *files.Input, e perfmap.Entry) {
	origin, ok := s.perfMaps.Load(in.Runtime)
	if !ok {
		origin, _ = s.perfMaps.LoadOrStore(in.Runtime, emit.NewOrigin(in.Runtime, "perfmap"))
	}
	s.engine.JIT.Size(origin.(emit.Origin), e.Size)
}

// pace is called after each span.
func (s *Sink) pace() {
	const flushEvery = 512 // a quarter of the SDK's default queue
	if s.spans.Add(1)%flushEvery == 0 && s.config.Flush != nil {
		s.config.Flush()
	}
}
