package otelstats_test

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/otelstatsgo/otelstats-go/internal/test/enginetest"
	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
	"github.com/otelstatsgo/otelstats-go/internal/test/otlptest"
	"github.com/otelstatsgo/otelstats-go/jitmetrics"
	"github.com/otelstatsgo/otelstats-go/lockwait"
	"github.com/otelstatsgo/otelstats-go/otelstats"
)

func TestOutages(t *testing.T) {
	for name, c := range map[string]struct {
		fault   otlptest.Fault
		atStart bool
	}{
		"down at start": {otlptest.Down, true}, "restart": {otlptest.Down, false}, "hang": {otlptest.Hang, false}, "throttle": {otlptest.Throttle, false},
	} {
		t.Run(name, func(t *testing.T) {
			eachProtocol(t, func(t *testing.T, protocol string) {
				warnings, server := enginetest.Warnings(t), otlptest.Start(t, otlptest.Config{Protocol: protocol})
				setenv(t, "OTEL_METRIC_EXPORT_INTERVAL=20", "OTEL_BSP_SCHEDULE_DELAY=20", "OTEL_EXPORTER_OTLP_TIMEOUT=1000")
				if c.atStart {
					server.Set(c.fault)
				}
				plugin, before := start(t), 0
				r, name := newRecorder(t)
				if !c.atStart {
					before = 1
					slowWait(1)
					fixture.Eventually(t, "a first export", func() bool { return received(server) == [2]int{1, 1} })
					fixture.Check(t, plugin.TracerProvider().(*sdktrace.TracerProvider).ForceFlush(t.Context())) // for the answer too
					server.Set(c.fault)
				}
				slowWait(5)
				r.Compiled(jitmetrics.Size{Code: 100})
				fixture.Eventually(t, "both failures to be logged", func() bool { return strings.Count(warnings(), "otelstats: exporting") == 2 })

				server.Set(otlptest.Healthy)
				fixture.Eventually(t, "the totals", func() bool { return received(server)[0] == before+5 && server.Value("otelstats.spans.dropped") > 0 })
				err := plugin.Shutdown(t.Context())
				dropped := int(server.Value("otelstats.spans.dropped", "error.type=export_failed"))
				fixture.Equal(t, "spans received or counted as lost", received(server)[1]+dropped, before+5)
				fixture.Equal(t, "bytes", server.Value("jit.memory.allocated", name), 100)
				fixture.Contains(t, fmt.Sprint(err), fmt.Sprint(dropped, " span"), "not delivered to "+server.URL)
				fixture.Equal(t, "metrics count as lost", strings.Contains(fmt.Sprint(err), "metric point"), false)
			})
		})
	}
}

func TestBriefThrottlingLosesNothing(t *testing.T) {
	eachProtocol(t, func(t *testing.T, protocol string) {
		server := otlptest.Start(t, otlptest.Config{Protocol: protocol})
		setenv(t, "OTEL_BSP_SCHEDULE_DELAY=10")
		server.Set(otlptest.Throttle)
		plugin := start(t)
		slowWait(1)
		fixture.Eventually(t, "a retry", func() bool { return server.Refused.Load() >= 2 })
		server.Set(otlptest.Healthy)
		fixture.Check(t, plugin.Shutdown(t.Context()))
		fixture.Equal(t, "received", received(server), [2]int{1, 1})
	})
}

func TestStuckTracerDoesNotLoseTheLastMetrics(t *testing.T) {
	server, stuck := otlptest.Start(t, otlptest.Config{}), stuckExporter{release: make(chan struct{})}
	defer close(stuck.release)
	setenv(t, "OTEL_EXPORTER_OTLP_TIMEOUT=4000")
	err := exportOneWait(t, otelstats.WithTracerProvider(sdktrace.NewTracerProvider(sdktrace.WithSyncer(stuck))))
	fixture.Contains(t, fmt.Sprint(err), "1 lock wait left")
	fixture.Equal(t, "received", received(server), [2]int{1, 0})
}

func TestPartialRejectionIsCounted(t *testing.T) {
	eachProtocol(t, func(t *testing.T, protocol string) {
		server := otlptest.Start(t, otlptest.Config{Protocol: protocol})
		server.Set(otlptest.RejectOne)
		plugin := start(t)
		slowWait(3)
		fixture.Contains(t, fmt.Sprint(plugin.Shutdown(t.Context())), "1 span not delivered", "1 metric point not delivered")
	})
}

// With a timeout of an hour, this ends only if Shutdown keeps its own deadline for both signals.
func TestHangingCollectorBoundsMemoryAndShutdown(t *testing.T) {
	eachProtocol(t, func(t *testing.T, protocol string) {
		server := otlptest.Start(t, otlptest.Config{Protocol: protocol})
		setenv(t, "OTEL_EXPORTER_OTLP_TIMEOUT=3600000")
		server.Set(otlptest.Hang)
		plugin := start(t)
		for range 20_000 {
			_, span := plugin.TracerProvider().Tracer("host").Start(t.Context(), "request")
			span.End()
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		fixture.Contains(t, fmt.Sprint(plugin.Shutdown(ctx)), "20000 spans not delivered", "metric points not delivered", "without an answer")
	})
}

func TestHundredThousandNamesAndSites(t *testing.T) {
	if otelstats.Hooked() {
		t.Skip("the server's own waits would be among those past the cardinality limit")
	}
	const n = 100_000
	padding := strings.Repeat("x", 300)
	var names, indexes, nulls, ones []string
	for i := range n {
		names, indexes, nulls, ones = append(names, fmt.Sprintf(`"%d%s"`, i, padding)), append(indexes, fmt.Sprint(i)), append(nulls, "null"), append(ones, "1")
	}
	list := func(items []string) string { return "[" + strings.Join(items, ",") + "]" }
	profile := fmt.Sprintf(`{"meta":{"product":"Ruby/Vernier","startTime":1e12,"categories":[{},{}]},"threads":[{"stringArray":%s,
		"funcTable":{"name":%[2]s,"fileName":%[2]s},"frameTable":{"func":%[2]s,"line":%[2]s},"stackTable":{"frame":%[2]s,"prefix":%s,"category":%s},
		"jsAllocations":{"stack":%[2]s}}]}`, list(names), list(indexes), list(nulls), list(ones))

	server := otlptest.Start(t, otlptest.Config{})
	setenv(t, "OTEL_EXPORTER_OTLP_TIMEOUT=300000")
	enginetest.Warnings(t)
	plugin := start(t, otelstats.WithFiles(fixture.Write(t, filepath.Join(t.TempDir(), "profile"), []byte(profile))), otelstats.WithAllocationInterval(1))
	for i := range n {
		lockwait.Record(t.Context(), lockwait.Wait{Name: fmt.Sprint(i, padding), Duration: time.Duration(1+i%999) * time.Microsecond})
	}
	fixture.Check(t, plugin.Shutdown(t.Context()))
	_, waits := server.Total("lock.wait.duration")
	fixture.Equal(t, "totals", []float64{float64(waits), server.Value("alloc.site.allocations")}, []float64{n, n})
	fixture.Equal(t, "series", []int{len(server.Series("lock.wait.duration")), len(server.Series("alloc.site.allocations"))}, []int{257, 257})
}
