package replay

import (
	"context"
	"errors"
	"math"
	"sync"

	"go.opentelemetry.io/otel/trace"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/callsite"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/emit"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/files"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/metrics"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/schema"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/text"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/wait"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/waitotel"
	"github.com/otelstatsgo/otelstats-go/sampler/vernier"
)

// threadSpans is the maximum number of stalls under one span.
const threadSpans = 5000

// profiles is the sum of all Vernier profiles.
type profiles struct {
	gvl  *waitotel.Series
	hint sync.Once

	mu                       sync.Mutex
	wall                     bool
	ticks, allocationSamples int64
	allocated                emit.AllocTotals
	retained                 files.Snapshots
	sites                    *emit.AllocReporter
	tickBuffer, allocBuffer  *emit.BufferReporter
}

func newProfiles(waits *waitotel.Metrics) *profiles {
	return &profiles{
		gvl: waits.NewSeries("gvl"), sites: emit.NewAllocSource("vernier").NewReporter(),
		allocated:  make(emit.AllocTotals),
		tickBuffer: emit.NewBufferReporter("vernier"), allocBuffer: emit.NewBufferReporter("vernier.allocations"),
	}
}

func (s *Sink) profile(in *files.Input, p *vernier.Profile) {
	interval := s.config.AllocationInterval
	s.profiles.add(p, interval)
	if p.Retained {
		return
	}
	for i := range p.Threads {
		t := &p.Threads[i]
		s.recordThread(in, p.PID, t)
		if len(t.Allocations) > 0 && interval == 0 {
			s.profiles.hint.Do(func() {
				s.config.Losses.Warn(errors.New(in.Name +
					" has allocation samples but does not record how many objects each stands for; " +
					"set the allocation interval to get alloc.site.allocations"))
			})
		}
	}
}

func siteOf(s vernier.Site) callsite.Site {
	return callsite.Site{Function: s.Function, File: s.File, Line: s.Line}
}

func (p *profiles) add(profile *vernier.Profile, interval int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if profile.Retained {
		p.retained.Expire() // even if nothing collects
		p.retained.Add(profile)
		return
	}
	for _, t := range profile.Threads {
		p.wall = true
		p.ticks = metrics.Sum(p.ticks, t.Running+t.Idle+t.Stalled)
		for _, s := range t.Allocations {
			p.allocationSamples = metrics.Sum(p.allocationSamples, s.Weight)
			if interval > 0 {
				p.allocated.Add(siteOf(s), emit.Amount{Objects: min(s.Weight, math.MaxInt64/interval) * interval})
			}
		}
	}
}

func (p *profiles) observe(ps *metrics.Points) {
	const unknown = -1 // Vernier does not count the ticks that it misses
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.wall {
		p.tickBuffer.ObserveSamples(ps, p.ticks, unknown)
	}
	if p.allocationSamples > 0 {
		p.allocBuffer.ObserveSamples(ps, p.allocationSamples, unknown)
	}
	p.sites.Allocated(ps, p.allocated)
	p.retained.Expire()
	retained := make(emit.AllocTotals)
	for s := range p.retained.Sites() {
		retained.Add(siteOf(s), emit.Amount{Objects: s.Rows, Bytes: s.Weight})
	}
	p.sites.Retained(ps, retained)
}

// recordThread records the span of t, with its stalls as children.
func (s *Sink) recordThread(in *files.Input, pid int, t *vernier.Thread) {
	defer s.config.Losses.Recover("files")
	attrs := trace.WithAttributes(
		schema.Thread.String(text.Name(t.Name)), schema.Input.String(text.Name(in.Name)), schema.PID.Int(pid))
	start, rest := t.Life.Start, t.Stalls
	if len(rest) > 0 && rest[0].Start.Before(start) {
		start = rest[0].Start
	}
	for more := true; more; {
		stalls, end := rest, t.Life.Start.Add(t.Life.Duration)
		more = len(rest) > threadSpans
		if more {
			stalls, rest = rest[:threadSpans], rest[threadSpans:]
			end = rest[0].Start
		}
		_, span := s.config.Tracer.Start(context.Background(), schema.ThreadSpan.Name,
			trace.WithTimestamp(start), attrs)
		for _, stall := range stalls {
			if !s.pacer.admit(1) {
				s.profiles.gvl.Count(wait.Exclusive, stall.Duration)
				continue
			}
			s.profiles.gvl.Replay(s.config.Tracer, waitotel.Replayed{
				Start: stall.Start, Duration: stall.Duration, Parent: span.SpanContext(),
			})
			s.pacer.spanEnded()
		}
		span.End(trace.WithTimestamp(end))
		s.pacer.spanEnded()
		start = end
	}
}
