package otelstats_test

import (
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/schema"
	"github.com/otelstatsgo/otelstats-go/internal/test/enginetest"
	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
	"github.com/otelstatsgo/otelstats-go/internal/test/otlptest"
	"github.com/otelstatsgo/otelstats-go/internal/test/plugintest"
	"github.com/otelstatsgo/otelstats-go/otelstats"
)

func TestWarningOfTwoServiceNames(t *testing.T) {
	server := otlptest.Start(t, otlptest.Config{})
	shop := resource.NewSchemaless(schema.ServiceName.String("shop"))
	tracers := otelstats.WrapTracerProvider(sdktrace.NewTracerProvider(sdktrace.WithResource(shop)))
	for name, want := range map[string]int{"shop": 0, "other": 1} {
		warnings := enginetest.Warnings(t)
		plugin, err := otelstats.Start(t.Context(), otelstats.WithEndpoint(server.URL),
			otelstats.WithTracerProvider(tracers), otelstats.WithServiceName(name), otelstats.WithInterval(time.Hour))
		fixture.Check(t, err)
		fixture.Check(t, plugin.Shutdown(t.Context()))
		fixture.Equal(t, "warnings as "+name, strings.Count(warnings(), `but spans under "shop"`), want)
	}
}

func TestTheStartTimeIsThatOfAProvidersFirstPlugin(t *testing.T) {
	sdk := enginetest.NewSDK(t)
	startTime := func() float64 {
		plugin, err := otelstats.Register(otelstats.WithMeterProvider(sdk.Meters), otelstats.WithTracerProvider(sdk.Tracers))
		fixture.Check(t, err)
		defer func() { fixture.Check(t, plugin.Shutdown(t.Context())) }()
		return sdk.Collect().Value("otelstats.start.time")
	}
	now := func() float64 { return float64(time.Now().UnixMilli()) / 1000 }
	before, first, after := now(), startTime(), now()
	if first < before || first > after {
		t.Errorf("got %f, want %f to %f", first, before, after)
	}
	fixture.Eventually(t, "a later millisecond", func() bool { return now() > after })
	fixture.Equal(t, "under a second plugin", startTime(), first)
}

func TestHookedGauge(t *testing.T) {
	gauge := plugintest.Register(t).Collect().Find("otelstats.hooked")
	fixture.Equal(t, "series", len(gauge), 1)
	fixture.Equal(t, "on", gauge.Value("otelstats.hooked") == 1, otelstats.Hooked())
}
