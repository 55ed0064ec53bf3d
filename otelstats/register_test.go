package otelstats_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"go.opentelemetry.io/otel"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.uber.org/goleak"

	"github.com/otelstatsgo/otelstats-go/internal/test/enginetest"
	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
	"github.com/otelstatsgo/otelstats-go/internal/test/plugintest"
	"github.com/otelstatsgo/otelstats-go/jitmetrics"
	"github.com/otelstatsgo/otelstats-go/lockwait"
	"github.com/otelstatsgo/otelstats-go/otelstats"
	"github.com/otelstatsgo/otelstats-go/sampler"
)

// No test may leave a goroutine, and so no Shutdown does.
func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// newRecorder returns a recorder under a name that no other run of the test has used.
func newRecorder(t *testing.T) (r *jitmetrics.Recorder, attr string) {
	name := fmt.Sprint(t.Name(), time.Now().UnixNano())
	r = jitmetrics.NewRecorder(name)
	t.Cleanup(r.Close)
	return r, "jit.name=" + name
}

func slowWait(n int) {
	for range n {
		lockwait.Record(context.Background(), lockwait.Wait{Name: "slow", Duration: time.Second})
	}
}

func TestRegisterWithoutOptionsUsesGlobalsThatAreSetLater(t *testing.T) {
	reader, spans := sdkmetric.NewManualReader(), tracetest.NewInMemoryExporter()
	tracers := sdktrace.NewTracerProvider(sdktrace.WithBatcher(spans, sdktrace.WithBatchTimeout(time.Hour)))
	defer func() { fixture.Check(t, tracers.Shutdown(context.Background())) }()
	setGlobals := sync.OnceFunc(func() {
		otel.SetMeterProvider(sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader)))
		otel.SetTracerProvider(tracers)
	})
	if _, rerun := otel.GetMeterProvider().(*sdkmetric.MeterProvider); rerun {
		setGlobals() // only a process's first providers can come late
	}
	plugin, err := otelstats.Register()
	fixture.Check(t, err)
	setGlobals()

	slowWait(1)
	waits := enginetest.Collect(t, reader).Find("lock.wait.duration")
	fixture.Check(t, plugin.Shutdown(t.Context()))
	if len(waits) != 1 || waits[0].Bounds[0] != 1e-6 {
		t.Errorf("got %+v, want explicit buckets that suit seconds", waits)
	}
	fixture.Equal(t, "spans flushed", len(spans.GetSpans()), 1)
	newRecorder(t)
	fixture.Equal(t, "sources that are read after Shutdown", len(enginetest.Collect(t, reader).Find("jit.memory.usage")), 0)
	_, span := tracers.Tracer("host").Start(t.Context(), "later")
	fixture.Equal(t, "the application's provider still works", span.IsRecording(), true)
}

func TestOneAtATime(t *testing.T) {
	first := plugintest.Register(t)
	if _, err := otelstats.Register(); !errors.Is(err, otelstats.ErrRunning) {
		t.Errorf("got %v", err)
	}
	first.Finish("")
	second := plugintest.Register(t)
	fixture.Check(t, first.Shutdown(t.Context()))
	fixture.Check(t, (*otelstats.Plugin)(nil).Shutdown(t.Context()))
	slowWait(1)
	fixture.Equal(t, "spans", []int{len(first.Spans("")), len(second.Finish(""))}, []int{0, 1})
}

func TestBadOptions(t *testing.T) {
	for i, option := range []otelstats.Option{
		otelstats.WithSpanThreshold(-1), otelstats.WithRootSpanThreshold(-1), otelstats.WithSpanLimit(math.NaN(), 1),
		otelstats.WithSpanLimit(1, -1), otelstats.WithMutexProfile(-1), otelstats.WithAllocationInterval(-1),
		otelstats.WithTemporality(metricdata.DeltaTemporality), otelstats.WithServiceName("only for Start"),
	} {
		if _, err := otelstats.Register(option); err == nil {
			t.Fatalf("option %d was accepted", i)
		}
	}
}

func TestDeltaAndCumulativeReadersSideBySide(t *testing.T) {
	cumulative := sdkmetric.NewManualReader(sdkmetric.WithProducer(otelstats.NewProducer()))
	delta := sdkmetric.NewManualReader(sdkmetric.WithTemporalitySelector(sdkmetric.DeltaTemporalitySelector),
		sdkmetric.WithProducer(otelstats.NewProducer(otelstats.WithTemporality(metricdata.DeltaTemporality))))
	dir := t.TempDir()
	enginetest.Warnings(t)
	plugintest.Register(t, otelstats.WithFiles(dir), otelstats.WithMeterProvider(sdkmetric.NewMeterProvider(sdkmetric.WithReader(cumulative), sdkmetric.WithReader(delta))))
	r, name := newRecorder(t)
	read := func(reader sdkmetric.Reader) []float64 {
		ps := enginetest.Collect(t, reader)
		return []float64{
			ps.Value("jit.memory.allocated", "jit.source=pystats"), ps.Value("jit.trace.size", "jit.source=pystats"), float64(ps.Count("jit.trace.size", "jit.source=pystats")),
			ps.Value("jit.memory.allocated", name), float64(ps.Count("lock.wait.duration", "lock.name=slow")),
		}
	}
	for round := 1.0; round <= 3; round++ {
		fixture.Write(t, filepath.Join(dir, fmt.Sprint("dump", round)), fixture.Read(t, fixture.Path(t, "cpython/a-small/py_stats/*")))
		r.Compiled(jitmetrics.Size{Code: 10})
		slowWait(1)
		fixture.Equal(t, "delta", read(delta), []float64{36864, 36864, 4, 10, 1})
		fixture.Equal(t, "cumulative", read(cumulative), []float64{round * 36864, round * 36864, round * 4, round * 10, round})
	}
	fixture.Equal(t, "delta when idle", read(delta), make([]float64, 5))
}

func TestFailingSourcesNeverCancelTheHostsExport(t *testing.T) {
	warnings := enginetest.Warnings(t)
	reader := sdkmetric.NewManualReader(sdkmetric.WithProducer(otelstats.NewProducer()))
	meters := sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader))
	requests, err := meters.Meter("host").Int64Counter("requests")
	fixture.Check(t, err)
	requests.Add(t.Context(), 5)

	bad := fixture.Write(t, filepath.Join(t.TempDir(), "bad"), []byte("#= 1.0 ms =# precompile(Tuple{\n"))
	plugintest.Register(t, otelstats.WithMeterProvider(meters), otelstats.WithFiles(bad))
	defer sampler.Observe("broken", func() sampler.Stats { panic("broken callback") })()
	points := enginetest.Collect(t, reader)
	fixture.Equal(t, "the host's metric", points.Value("requests"), 5)
	fixture.Equal(t, "errors", []float64{points.Value("otelstats.errors", "error.type=panic"), points.Value("otelstats.errors", "error.type=malformed")}, []float64{1, 1})
	fixture.Contains(t, warnings(), "broken callback", bad+": line 1: torn statement")
}

func TestFilesInTheHostsPipelineLoseNoSpans(t *testing.T) {
	spans := tracetest.NewInMemoryExporter()
	tracers := sdktrace.NewTracerProvider(sdktrace.WithBatcher(spans))
	defer func() { fixture.Check(t, tracers.Shutdown(context.Background())) }()
	var trace []byte
	for range 20_000 {
		trace = append(trace, "#= 1.0 ms =# precompile(Tuple{A})\n"...)
	}
	plugin, err := otelstats.Register(otelstats.WithTracerProvider(tracers), otelstats.WithFiles(fixture.Write(t, filepath.Join(t.TempDir(), "trace"), trace)))
	fixture.Check(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	fixture.Check(t, plugin.Shutdown(ctx))
	fixture.Equal(t, "spans, with one root for each 500", len(spans.GetSpans()), 20_040)
}

func TestFileOptions(t *testing.T) {
	profile := unreadCopy(t, "ruby/wall_gvl.json.gz")
	sdk := plugintest.Register(t, otelstats.WithFiles(profile), otelstats.WithAllocationInterval(200))
	fixture.Eventually(t, "the objects", func() bool { return sdk.Collect().Value("alloc.site.allocations", "alloc.source=vernier") == 12799*200 })
	sdk.Finish("")
	profile = unreadCopy(t, "ruby/wall_gvl.json.gz")
	fixture.Equal(t, "spans of an existing file", len(plugintest.Register(t, otelstats.WithFiles(profile), otelstats.WithSkipExisting()).Finish("")), 0)
}

type stuckExporter struct {
	sdktrace.SpanExporter
	release chan struct{}
}

func (e stuckExporter) ExportSpans(context.Context, []sdktrace.ReadOnlySpan) error {
	<-e.release
	return nil
}

func TestShutdownKeepsItsDeadlineWithAStuckProvider(t *testing.T) {
	stuck := stuckExporter{tracetest.NewNoopExporter(), make(chan struct{})}
	defer close(stuck.release)
	sdk := plugintest.Register(t, otelstats.WithTracerProvider(sdktrace.NewTracerProvider(sdktrace.WithSyncer(stuck))))
	slowWait(3)
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if err := sdk.Shutdown(ctx); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("got %v", err)
	}
}

func TestLockNamesAreLimitedAcrossPlugins(t *testing.T) {
	sdk := enginetest.NewSDK(t)
	for round := range 3 {
		plugin := plugintest.Register(t, otelstats.WithMeterProvider(sdk.Meters))
		for i := range 200 {
			lockwait.Record(t.Context(), lockwait.Wait{Name: fmt.Sprint("job ", round, i), Duration: time.Microsecond})
		}
		fixture.Check(t, plugin.Shutdown(t.Context()))
	}
	points := sdk.Collect()
	if n := len(points.Find("lock.wait.duration")); n > 256+1 {
		t.Errorf("got %d series", n)
	}
	if n := points.Count("lock.wait.duration"); n < 600 { // An instrumented build has other waits too.
		t.Errorf("got %d waits", n)
	}
}
