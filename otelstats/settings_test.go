package otelstats_test

import (
	"strings"
	"testing"
	"time"

	"github.com/otelstatsgo/otelstats-go/internal/test/enginetest"
	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
	"github.com/otelstatsgo/otelstats-go/internal/test/otlptest"
	"github.com/otelstatsgo/otelstats-go/internal/test/plugintest"
	"github.com/otelstatsgo/otelstats-go/jitmetrics"
	"github.com/otelstatsgo/otelstats-go/lockwait"
	"github.com/otelstatsgo/otelstats-go/otelstats"
)

func TestEnvironmentGivesTheDefaultsOfTheOptions(t *testing.T) {
	spans := func(options ...otelstats.Option) int {
		sdk := plugintest.Register(t, options...)
		ctx, request := sdk.Tracer.Start(t.Context(), "request")
		defer request.End()
		for _, d := range []time.Duration{time.Millisecond, 500 * time.Millisecond, 2 * time.Second} {
			lockwait.Record(ctx, lockwait.Wait{Name: "m", Duration: d})
		}
		return len(sdk.Finish("lock.wait"))
	}
	fixture.Equal(t, "by default", spans(), 3)
	t.Setenv("OTELSTATS_SPAN_THRESHOLD", "1s")
	fixture.Equal(t, "with a threshold above that of root spans", spans(), 1)
	fixture.Equal(t, "with the option too", spans(otelstats.WithSpanThreshold(time.Second/10)), 2)
	t.Setenv("OTELSTATS_ENABLED", "false")
	fixture.Equal(t, "switched off", spans(), 0)
}

func TestStuckThreshold(t *testing.T) {
	stuckSpans := func(threshold time.Duration) int {
		sdk := plugintest.Register(t, otelstats.WithStuckThreshold(threshold))
		pool := &lockwait.Pool{Name: "exhausted"}
		defer pool.BeginWait(t.Context()).GiveUp()
		return len(sdk.Finish("lock.stuck exhausted"))
	}
	fixture.Equal(t, "past the threshold", stuckSpans(time.Nanosecond), 1)
	fixture.Equal(t, "below it", stuckSpans(time.Hour), 0)
	fixture.Equal(t, "disabled", stuckSpans(0), 0)
}

func TestABadSettingIsReportedOnce(t *testing.T) {
	warnings := enginetest.Warnings(t)
	t.Setenv("OTELSTATS_SPAN_LIMIT", time.Now().String())
	for range 2 {
		plugintest.Register(t).Finish("")
	}
	fixture.Equal(t, "warnings", strings.Count(warnings(), "OTELSTATS_SPAN_LIMIT"), 1)
}

func TestSuccessivePipelinesSendEachDeltaOnce(t *testing.T) {
	server := otlptest.Start(t, otlptest.Config{})
	setenv(t, "OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE=delta")
	recorder, name := newRecorder(t)
	for round := 1.0; round <= 3; round++ {
		plugin := start(t, otelstats.WithEndpoint(server.URL))
		recorder.Compiled(jitmetrics.Size{Code: 64})
		fixture.Check(t, plugin.Shutdown(t.Context()))
		fixture.Equal(t, "the sum of the deltas", server.Value("jit.compilations", name), round)
	}
}
