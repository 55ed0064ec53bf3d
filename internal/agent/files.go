package agent

import (
	"context"
	"errors"
	"io"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/export/shutdown"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/files"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/files/replay"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/metrics"
)

// Files describes the inputs to read.
type Files struct {
	Paths []string
	// Format, if not empty, is that of them all.
	Format string
	// SkipExisting skips what the files hold when following begins.
	SkipExisting bool
	// AllocationInterval is the one that Vernier ran with, or 0.
	AllocationInterval int64
}

var errInterrupted = errors.New("interrupted before all was read")

// A Reading reads inputs in the background, until they end or its Agent is closed.
type Reading struct {
	*files.Reader
	// Done is closed when there is no more to read.
	Done <-chan struct{}

	sink      *replay.Sink
	following *files.Following // nil if the inputs are read once
}

// newSink returns a sink that records to the Agent's output. It fills in the part of c that describes the output.
func (a *Agent) newSink(c replay.Config) *replay.Sink {
	e := a.Engine
	c.Tracer, c.JIT, c.Waits, c.Losses, c.HasProducer = e.Tracer, e.JIT, e.Waits, e.Losses, true
	c.BatchInterval, c.Pacing.Flush = a.Output.Config().SpanDelay, a.Output.FlushSpans
	sink := replay.New(c)
	e.Counted.Add(sink.Histograms)
	return sink
}

// Julia returns the sink for a Julia that is running, whose spans join the one in parent, if any.
// The caller's step of [Agent.AtClose] must stop feeding it.
func (a *Agent) Julia(parent context.Context, trace string, attrs []attribute.KeyValue) *replay.Timeline {
	// Some times are inferred from when a statement is read, so reading waits only briefly for a flush.
	pacing := replay.Pacing{Live: true, FlushTimeout: 20 * time.Millisecond}
	sink := a.newSink(replay.Config{Parent: parent, Attrs: attrs, Pacing: pacing})
	a.Engine.Sources.Add(func(ps *metrics.Points) {
		sink.EndBatches() // so that the durations are as far as the counts
		sink.Observe(ps)
	})
	timeline := sink.NewTimeline(trace)
	a.AtClose(func(context.Context) error {
		timeline.Close()
		sink.StopPacing()
		return nil
	})
	return timeline
}

// newReading returns a Reading that has not begun. Live inputs change while they are read.
func (a *Agent) newReading(f Files, stdin io.Reader, isLive bool) *Reading {
	pacing := replay.Pacing{Live: isLive, FlushTimeout: a.FlushTimeout}
	sink := a.newSink(replay.Config{AllocationInterval: f.AllocationInterval, Pacing: pacing})
	a.Engine.Sources.Add(sink.Observe)
	sink.Reader.Stdin, sink.Reader.Format = stdin, f.Format
	return &Reading{Reader: sink.Reader, sink: sink}
}

// Read reads the inputs to their present ends. Closing the Agent interrupts that.
func (a *Agent) Read(f Files, stdin io.Reader, isLive bool) *Reading {
	running, interrupt := context.WithCancel(context.Background())
	r, done := a.newReading(f, stdin, isLive), make(chan struct{})
	r.Done = done
	var result error
	go func() {
		defer close(done)
		if r.Read(running, f.Paths); running.Err() != nil {
			result = errInterrupted
		}
	}()
	a.AtClose(func(ctx context.Context) error {
		interrupt()
		r.sink.StopPacing()
		if shutdown.Do(ctx, func() { <-done }) != nil {
			return errInterrupted
		}
		return result
	})
	return r
}

// Follow reads the inputs as they grow. Closing the Agent reads what is left, for as long as there is time.
func (a *Agent) Follow(f Files, stdin io.Reader) *Reading {
	r := a.newReading(f, stdin, true)
	r.following = r.Follow(f.Paths, files.FollowOptions{SkipExisting: f.SkipExisting})
	r.Done = r.following.Done()
	a.AtClose(func(ctx context.Context) error {
		defer r.sink.StopPacing()
		if r.following.Stop(ctx) == nil {
			return nil
		}
		r.sink.StopPacing()
		_ = shutdown.Do(ctx, func() { <-r.Done }) // It has been abandoned, and only passes on what it has read.
		a.Engine.Losses.Errors("files", "interrupted").Add(1)
		return errInterrupted
	})
	return r
}
