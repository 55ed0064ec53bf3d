package launch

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
	"github.com/otelstatsgo/otelstats-go/internal/source/tail"
	"github.com/otelstatsgo/otelstats-go/internal/telemetry/bridge"
	"github.com/otelstatsgo/otelstats-go/internal/telemetry/schema"
)

// A Run reads the trace and the probe of a Julia that has been started.
type Run struct {
	*Launch
	prepared time.Time

	summary    report.Summary
	reader     *files.Reader
	follower   *tail.Follower
	stop, done chan struct{}
}

// NewRun prepares command as [Prepare] does. The caller must close the result.
func NewRun(ctx context.Context, command []string, program int, probe bool) (*Run, error) {
	prepared := time.Now()
	launch, err := Prepare(ctx, command, program, probe)
	if err != nil {
		return nil, err
	}
	return &Run{Launch: launch, prepared: prepared}, nil
}

// Prepared returns the command to start, and what the user should know will be missing.
func (r *Run) Prepared() (command []string, notes []error) {
	return r.Command, r.Notes
}

// Attach starts to read, for the process that the command has become. The caller must call [Run.Finish].
func (r *Run) Attach(e *bridge.Engine, pid int, interval time.Duration) {
	attrs := []attribute.KeyValue{schema.PID.Int(pid)}
	if r.Probe != nil {
		e.Sources.Add(r.Probe.Source(attrs...))
	}
	parent := propagation.TraceContext{}.Extract(context.Background(), propagation.MapCarrier{
		"traceparent": os.Getenv("TRACEPARENT"),
		"tracestate":  os.Getenv("TRACESTATE"),
	})
	sink := replay.NewSink(e, replay.Config{Parent: parent, Attrs: attrs, BatchInterval: interval})
	e.Sources.Add(sink.Observe)
	r.reader = files.NewReader(withoutProbe{files.Sinks{sink, &r.summary}}, e.Losses, "files")
	r.reader.Quiet = true
	var paths []string
	if r.TraceFile != "" {
		paths = append(paths, r.TraceFile)
	}
	// Julia leaves an old trace in place until its first statement.
	r.follower = r.reader.NewFollower(paths, files.FollowOptions{Since: r.prepared})
	r.stop, r.done = make(chan struct{}), make(chan struct{})
	go r.follow()
}

// follow polls often while Julia compiles, since the pause is also the error in the spans' times.
func (r *Run) follow() {
	defer close(r.done)
	const busy, idle = 20 * time.Millisecond, 250 * time.Millisecond
	statements := 0
	for pause := busy; ; pause = min(pause+pause/8, idle) {
		r.follower.Poll(context.Background())
		if now := r.reader.Tally().Items["julia"]; now != statements {
			statements, pause = now, busy
		}
		if r.Probe != nil {
			r.Probe.Poll()
		}
		select {
		case <-r.stop:
			return
		case <-time.After(pause):
		}
	}
}

// Finish reads the rest, once the process has ended, and returns the tables for the report.
func (r *Run) Finish(ctx context.Context) (tables []report.Table) {
	close(r.stop)
	<-r.done
	r.follower.Close(ctx)
	if err := r.checkRoom(); err != nil {
		r.reader.Note(err)
	}
	if r.Probe != nil {
		if seen, ok := r.Probe.Poll(); ok {
			tables = append(tables, seen.table())
		} else {
			r.reader.Note(errors.New("the probe did not start, so Julia's JIT bytes and profile buffer are missing"))
		}
	}
	return append(tables, r.summary.Report(r.reader.Tally().Torn).Tables...)
}
