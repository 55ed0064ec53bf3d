//go:build ignore && go1.21

// This file is added to the SDK's package trace in an instrumented build.

package trace

import (
	"context"
	"sync"
	"time"

	"go.opentelemetry.io/otel/trace"
)

// internal/plugin/waitotel implements these interfaces.
type (
	otelstatsListener interface {
		// SpanStarted returns nil, or an otelstatsTracked and a value to be passed to its Finish.
		SpanStarted(ctx context.Context, name string, sc trace.SpanContext, by trace.TracerProvider) (any, any)
		Flushing(context.Context, trace.TracerProvider)
		ShuttingDown(context.Context, trace.TracerProvider, func(context.Context) error) (isDone bool, err error)
	}
	otelstatsTracked interface {
		Rename(name string)
		// Finish is given nil for a span that records nothing.
		Finish(span trace.Span, before any, duration time.Duration)
	}
)

type otelstatsSpan struct {
	tracked otelstatsTracked
	before  any
}

func (tr *tracer) otelstatsTrack(ctx context.Context, name string, sc trace.SpanContext) (s otelstatsSpan) {
	if listener, ok := sync.OtelstatsSpans.Load().(otelstatsListener); ok {
		tracked, before := listener.SpanStarted(ctx, name, sc, tr.provider)
		s.tracked, _ = tracked.(otelstatsTracked)
		s.before = before
	}
	return s
}

func (s otelstatsSpan) attach(made *trace.Span) {
	if span, ok := (*made).(*recordingSpan); ok {
		span.otelstats = s
	}
}

// otelstatsNonRecording tracks such a span before it goes into an interface, after which it cannot be changed.
func (tr *tracer) otelstatsNonRecording(ctx context.Context, name string, sc trace.SpanContext) nonRecordingSpan {
	s := tr.newNonRecordingSpan(sc)
	s.otelstats = tr.otelstatsTrack(ctx, name, sc)
	return s
}

func (s *recordingSpan) OtelstatsTracked() any   { return s.otelstats.tracked }
func (s nonRecordingSpan) OtelstatsTracked() any { return s.otelstats.tracked }

func (s otelstatsSpan) rename(name string) {
	if s.tracked != nil {
		s.tracked.Rename(name)
	}
}

func (s otelstatsSpan) end(span trace.Span, duration time.Duration) {
	if s.tracked != nil {
		s.tracked.Finish(span, s.before, duration)
	}
}

func (s *recordingSpan) otelstatsEnd(now time.Time, options []trace.SpanEndOption) {
	if len(options) > 0 {
		if config := trace.NewSpanEndConfig(options...); !config.Timestamp().IsZero() {
			now = config.Timestamp()
		}
	}
	s.otelstats.end(s, now.Sub(s.startTime))
}

// OtelstatsRoom returns how many more attributes the span's limit allows.
func (s *recordingSpan) OtelstatsRoom() int {
	limit := s.tracer.provider.spanLimits.AttributeCountLimit
	if limit < 0 {
		return int(^uint(0) >> 1)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return limit - len(s.attributes)
}

func otelstatsAnnounce(made **TracerProvider) {
	if *made != nil { // or else an option has panicked
		sync.OtelstatsProvider(*made, true)
	}
}

func (p *TracerProvider) otelstatsFlush(ctx context.Context) {
	if listener, ok := sync.OtelstatsSpans.Load().(otelstatsListener); ok && ctx != nil {
		listener.Flushing(ctx, p)
	}
}

func (p *TracerProvider) otelstatsShutdown(ctx context.Context) (isDone bool, err error) {
	defer sync.OtelstatsProvider(p, false)
	if listener, ok := sync.OtelstatsSpans.Load().(otelstatsListener); ok && ctx != nil {
		return listener.ShuttingDown(ctx, p, p.otelstatsStopProcessors)
	}
	return false, nil
}

func (p *TracerProvider) otelstatsStopProcessors(ctx context.Context) (err error) {
	for _, processor := range p.getSpanProcessors() {
		processor.state.Do(func() {
			if stopErr := processor.sp.Shutdown(ctx); err == nil {
				err = stopErr
			}
		})
	}
	return err
}
