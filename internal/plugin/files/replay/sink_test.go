package replay

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/emit"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/files"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/metrics"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/schema"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/text"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/waitotel"
	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
	"github.com/otelstatsgo/otelstats-go/jitmetrics/juliatrace"
)

// A rig is a Sink whose signals stay in memory.
type rig struct {
	*Sink
	t      *testing.T
	spans  *tracetest.SpanRecorder
	meters *sdkmetric.ManualReader
}

func newRig(t *testing.T, c Config) *rig {
	r := &rig{t: t, spans: tracetest.NewSpanRecorder(), meters: sdkmetric.NewManualReader()}
	publisher := metrics.NewPublisher()
	outlet, err := publisher.Open(sdkmetric.NewMeterProvider(sdkmetric.WithReader(r.meters)))
	fixture.Check(t, err)
	publisher.Publish(outlet, nil, nil)

	c.Tracer = sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(r.spans)).Tracer("test")
	c.Losses = &metrics.Losses{Handle: func(err error) { t.Error(err) }}
	c.JIT = emit.NewJITRecorder(publisher, c.Tracer, c.Losses)
	c.Waits = waitotel.NewMetrics(waitotel.Instrument(publisher))
	if c.Pacing.Flush == nil {
		c.Pacing.Flush = func(context.Context) {}
	}
	r.Sink = New(c)
	t.Cleanup(r.StopPacing)
	return r
}

// read reads a stream.
func (r *rig) read(content string) {
	r.Reader.Stdin = strings.NewReader(content)
	r.Reader.Read(r.t.Context(), []string{files.Stdin})
}

// recorded returns the number of values that an instrument has been given.
func (r *rig) recorded(m *schema.Metric) (count uint64) {
	var collected metricdata.ResourceMetrics
	fixture.Check(r.t, r.meters.Collect(r.t.Context(), &collected))
	for _, scope := range collected.ScopeMetrics {
		for _, got := range scope.Metrics {
			if histogram, ok := got.Data.(metricdata.Histogram[float64]); ok && got.Name == m.Name {
				for _, point := range histogram.DataPoints {
					count += point.Count
				}
			}
		}
	}
	return count
}

// spanOf returns the span of the function with the given name.
func (r *rig) spanOf(function string) sdktrace.ReadOnlySpan {
	r.t.Helper()
	for _, span := range r.spans.Ended() {
		isNamed := slices.Contains(span.Attributes(), schema.Function.String(function))
		if isNamed && span.Name() == schema.CompileSpan.Name {
			return span
		}
	}
	r.t.Fatalf("%s has no span", function)
	return nil
}

const statement = "#=    1.0 ms =# precompile(Tuple{A})\n"

func TestEachSizeTakesOneRoute(t *testing.T) {
	const perfMap = "7f0000000000 10 JS:*a\n7f0000000010 30 JS:*b\n7f0000000040 10 Builtin:notCompiled\n"
	for hasProducer, want := range map[bool][2]uint64{false: {2, 0}, true: {0, 2}} {
		r := newRig(t, Config{HasProducer: hasProducer})
		r.read(perfMap)
		got := [2]uint64{r.recorded(schema.TraceSize)}
		for _, histogram := range r.Histograms() {
			got[1] += histogram.Count()
		}
		fixture.Equal(t, "sizes in the instrument and in the producer", got, want)
	}
}

func TestABacklogEndsWhenItsFileWasWritten(t *testing.T) {
	const content = "#=   30.0 ms =# precompile(Tuple{A})\n#=   20.0 ms =# precompile(Tuple{B})\n"
	path := fixture.Write(t, filepath.Join(t.TempDir(), "trace"), []byte(content))
	written := time.Unix(1_700_000_000, 0)
	fixture.Check(t, os.Chtimes(path, written, written))
	r := newRig(t, Config{})
	r.Reader.Read(t.Context(), []string{path})
	var got []int64
	for _, span := range []sdktrace.ReadOnlySpan{r.spanOf("A"), r.spanOf("B")} {
		got = append(got, span.StartTime().Sub(written).Milliseconds(), span.EndTime().Sub(written).Milliseconds())
	}
	fixture.Equal(t, "starts and ends", got, []int64{-50, -20, -20, 0})
}

func timed(signature string, level int) *Compilation {
	s := juliatrace.Statement{Signature: signature, Timed: true, Duration: time.Second, Level: level, HasLevel: true}
	return &Compilation{Statement: s, End: time.Unix(1_700_000_000, 0)}
}

func TestChildrenAndWaitsGetTheirParents(t *testing.T) {
	r := newRig(t, Config{})
	inner, outer := timed("Tuple{Inner}", 1), timed("Tuple{Outer}", 0)
	timeline := r.NewTimeline("trace")
	timeline.Compilation(inner)
	timeline.Compilation(outer)
	timeline.Wait(&CompileWait{SampledWait: emit.SampledWait{Start: outer.Start(), End: outer.End}, Waiting: outer})
	timeline.Close()
	parent, ended := r.spanOf("Outer").SpanContext().SpanID(), r.spans.Ended()
	fixture.Equal(t, "parent of the nested compilation", r.spanOf("Inner").Parent().SpanID(), parent)
	fixture.Equal(t, "parent of the wait", ended[len(ended)-1].Parent().SpanID(), parent)
}

// The report reads each compilation after the Timeline, and counts distinct signatures.
func TestALongSignatureIsTruncatedOnlyInItsSpan(t *testing.T) {
	r := newRig(t, Config{})
	signature := "Tuple{A, " + strings.Repeat("Int64, ", emit.MaxSignature) + "B}"
	c := timed(signature, 0)
	timeline := r.NewTimeline("trace")
	timeline.Compilation(c)
	timeline.Close()
	fixture.Equal(t, "signature", c.Signature, signature)
	cut := schema.Signature.String(text.Cut(signature, emit.MaxSignature))
	if !slices.Contains(r.spanOf("A").Attributes(), cut) {
		t.Error("the span lacks the truncated signature")
	}
}

func TestReadingWaitsForEachFlush(t *testing.T) {
	var r *rig
	var endedAtFlush []int
	flush := func(context.Context) { endedAtFlush = append(endedAtFlush, len(r.spans.Ended())) }
	r = newRig(t, Config{Pacing: Pacing{Flush: flush}})
	r.read(strings.Repeat(statement, 2*flushEvery))
	fixture.Equal(t, "spans at each flush", endedAtFlush, []int{flushEvery, 2 * flushEvery})
}

func TestAStuckFlushLosesOnlySpansAndCountsThem(t *testing.T) {
	const statements = 10 * batchSpans
	synctest.Test(t, func(t *testing.T) {
		stuck := func(ctx context.Context) { <-ctx.Done() }
		r := newRig(t, Config{Pacing: Pacing{Flush: stuck, Live: true, DropsSilently: true}})
		began := time.Now()
		r.read(strings.Repeat(statement, statements))
		fixture.Equal(t, "time spent waiting", time.Since(began), time.Second)
		fixture.Equal(t, "durations", r.recorded(schema.CompileDuration), statements)
		made, dropped := len(r.spans.Ended()), int(r.config.Losses.Spans("files", "queue_full").Load())
		fixture.Equal(t, "spans, with their roots", made+dropped, statements+statements/batchSpans)
		if made > sdktrace.DefaultMaxQueueSize {
			t.Errorf("%d spans overflow the SDK's queue", made)
		}
	})
}
