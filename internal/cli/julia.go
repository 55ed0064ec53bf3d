package cli

import (
	"context"
	"errors"
	"os"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/propagation"

	"github.com/otelstatsgo/otelstats-go/internal/report"
	"github.com/otelstatsgo/otelstats-go/internal/source/files"
	"github.com/otelstatsgo/otelstats-go/internal/source/files/replay"
	"github.com/otelstatsgo/otelstats-go/internal/source/julia"
	"github.com/otelstatsgo/otelstats-go/internal/telemetry/schema"
)

// A juliaRun reads the trace and the probe of a Julia that run has started.
// As an [files.Sink], it feeds both the export and the summary.
type juliaRun struct {
	*julia.Launch
	files.Discard
	prepared time.Time

	sink     *replay.Sink
	summary  report.Summary
	reader   *files.Reader
	follower *files.Follower
}

func (a *app) prepareJulia(ctx context.Context, command []string, probe bool) (*juliaRun, error) {
	prepared := time.Now()
	launch, err := julia.Prepare(ctx, command, probe)
	if err != nil {
		return nil, err
	}
	a.console.print(errors.Join(launch.Notes...))
	return &juliaRun{Launch: launch, prepared: prepared}, nil
}

func (j *juliaRun) attach(l *live, pid int, interval time.Duration) {
	attrs := []attribute.KeyValue{schema.PID.Int(pid)}
	if j.Probe != nil {
		l.Sources.Add(j.Probe.Source(attrs...))
	}
	parent := propagation.TraceContext{}.Extract(context.Background(), propagation.MapCarrier{
		"traceparent": os.Getenv("TRACEPARENT"), "tracestate": os.Getenv("TRACESTATE"),
	})
	j.sink = replay.NewSink(l.Engine, replay.Config{Parent: parent, Attrs: attrs, BatchInterval: interval})
	l.Sources.Add(j.sink.Observe)
	j.reader = files.NewReader(j, l.Losses, "files")
	j.reader.Quiet = true
	var paths []string
	if j.TraceFile != "" {
		paths = append(paths, j.TraceFile)
	}
	j.follower = j.reader.NewFollower(paths...)
	j.follower.Since = j.prepared // Julia leaves an old trace in place until its first statement
}

// Trace implements [files.Sink].
func (j *juliaRun) Trace(in *files.Input) files.Trace {
	return files.Traces{j.sink.Trace(in), j.summary.Trace(in)}
}

// follow polls until done is closed. The pause is also the error in the spans' times.
func (j *juliaRun) follow(done <-chan struct{}) {
	const busy, idle = 20 * time.Millisecond, 250 * time.Millisecond
	for pause := busy; ; pause = min(pause+pause/8, idle) {
		before := j.reader.Tally()
		if j.follower.Poll(context.Background()); j.reader.Tally() != before {
			pause = busy
		}
		if j.Probe != nil {
			j.Probe.Poll()
		}
		select {
		case <-done:
			return
		case <-time.After(pause):
		}
	}
}

// finish reads the rest, and returns the tables for the report. A nil juliaRun has none.
func (j *juliaRun) finish(ctx context.Context) (tables []report.Table) {
	if j == nil {
		return nil
	}
	j.follower.Close(ctx)
	if j.Probe != nil {
		if seen, ok := j.Probe.Poll(); ok {
			tables = append(tables, seen.Table())
		} else {
			j.reader.Note(errors.New("the probe did not start, so Julia's JIT bytes and profile buffer are missing"))
		}
	}
	return append(tables, j.summary.Report(j.reader.Tally().Torn).Tables...)
}
