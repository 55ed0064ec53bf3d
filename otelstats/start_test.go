package otelstats_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/otel"

	"github.com/otelstatsgo/otelstats-go/internal/test/enginetest"
	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
	"github.com/otelstatsgo/otelstats-go/internal/test/otlptest"
	"github.com/otelstatsgo/otelstats-go/otelstats"
)

func setenv(t *testing.T, settings ...string) {
	for _, setting := range settings {
		name, value, _ := strings.Cut(setting, "=")
		t.Setenv(name, value)
	}
}

func start(t *testing.T, options ...otelstats.Option) *otelstats.Plugin {
	t.Helper()
	plugin, err := otelstats.Start(t.Context(), options...)
	fixture.Check(t, err)
	t.Cleanup(func() { _ = plugin.Shutdown(context.Background()) }) // a test that cares has called it
	return plugin
}

// exportOneWait runs a plugin for one slow wait.
func exportOneWait(t *testing.T, options ...otelstats.Option) error {
	t.Helper()
	plugin := start(t, options...)
	slowWait(1)
	return plugin.Shutdown(t.Context())
}

// received returns the waits that arrived as histogram values, and as spans.
func received(s *otlptest.Server) [2]int {
	_, count := s.Total("lock.wait.duration", "lock.name=slow") // An instrumented build also sees the server's locks.
	return [2]int{int(count), len(s.Spans("lock.wait slow"))}
}

func eachProtocol(t *testing.T, test func(*testing.T, string)) {
	for _, protocol := range otlptest.Protocols {
		t.Run(strings.Split(protocol, "/")[0], func(t *testing.T) { test(t, protocol) })
	}
}

func TestStartHonoursTheEnvironment(t *testing.T) {
	eachProtocol(t, func(t *testing.T, protocol string) {
		server := otlptest.Start(t, otlptest.Config{Protocol: protocol, Authorization: "Bearer s3cret"})
		setenv(t, "OTEL_SERVICE_NAME=shop", "OTEL_RESOURCE_ATTRIBUTES=region=eu", "OTEL_EXPORTER_OTLP_HEADERS=authorization=Bearer%20s3cret",
			"OTEL_EXPORTER_OTLP_COMPRESSION=gzip", "OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE=delta")
		global := otel.GetMeterProvider()
		fixture.Check(t, exportOneWait(t, otelstats.WithFiles(unreadCopy(t, "cpython/a-small/py_stats/*"))))
		fixture.Equal(t, "received", received(server), [2]int{1, 1})
		fixture.Equal(t, "the global is untouched", otel.GetMeterProvider() == global, true)
		fixture.Equal(t, "compressed requests", server.Compressed.Load(), 2)
		for _, name := range []string{"lock.wait.duration", "jit.trace.size"} {
			p := server.Series(name)[0]
			if !p.Delta || !p.Resource.Has("service.name=shop", "region=eu") || len(p.Resource["service.instance.id"]) != 36 || p.Exponential == nil || p.Exponential.GetScale() > 8 {
				t.Errorf("got %+v", p)
			}
		}
	})
}

func TestStartWithNothingSetReachesLocalhost(t *testing.T) {
	server := otlptest.Start(t, otlptest.Config{Address: "localhost:4317"})
	setenv(t, "OTEL_EXPORTER_OTLP_ENDPOINT=", "OTEL_EXPORTER_OTLP_PROTOCOL=")
	fixture.Check(t, exportOneWait(t))
	fixture.Equal(t, "received", received(server), [2]int{1, 1})
}

func TestEachSignalHasItsOwnRoute(t *testing.T) {
	spans := otlptest.Start(t, otlptest.Config{Protocol: "http/protobuf"})
	points := otlptest.Start(t, otlptest.Config{})
	setenv(t, "OTEL_EXPORTER_OTLP_ENDPOINT="+strings.TrimPrefix(points.URL, "http://"),
		"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT="+spans.URL+"/v1/traces", "OTEL_EXPORTER_OTLP_TRACES_PROTOCOL=http/protobuf")
	fixture.Check(t, exportOneWait(t))
	fixture.Equal(t, "received", [][2]int{received(points), received(spans)}, [][2]int{{1, 0}, {0, 1}})
}

func TestSwitches(t *testing.T) {
	for setting, want := range map[string][2]int{
		"OTEL_SDK_DISABLED=TRUE":         {0, 0},
		"OTEL_METRICS_EXPORTER=none":     {0, 1},
		"OTEL_TRACES_EXPORTER=none":      {1, 0},
		"OTEL_TRACES_SAMPLER=always_off": {1, 0},
	} {
		t.Run(setting, func(t *testing.T) {
			server := otlptest.Start(t, otlptest.Config{})
			setenv(t, setting)
			fixture.Check(t, exportOneWait(t))
			fixture.Equal(t, "received", received(server), want)
		})
	}
}

func TestBadSettingsAreNamedWithoutTheirSecrets(t *testing.T) {
	for setting, want := range map[string]string{
		"HEADERS=a=b,s3cret":                           "entry 2 of OTEL_EXPORTER_OTLP_HEADERS",
		"ENDPOINT=https://me:s3cret@127.0.0.1":         "holds credentials",
		"TRACES_CERTIFICATE=missing.pem":               "OTEL_EXPORTER_OTLP_TRACES_CERTIFICATE: open missing.pem",
		"CERTIFICATE=start_test.go":                    "holds no PEM certificate",
		"CLIENT_KEY=key.pem":                           "must be set together",
		"CLIENT_KEY=-----BEGIN PRIVATE KEY-----s3cret": "not its content",
	} {
		t.Run(want, func(t *testing.T) {
			otlptest.Start(t, otlptest.Config{})
			setenv(t, "OTEL_EXPORTER_OTLP_"+setting)
			plugin, err := otelstats.Start(t.Context())
			fixture.Check(t, plugin.Shutdown(t.Context()))
			fixture.Contains(t, fmt.Sprint(err), want)
			fixture.Equal(t, "has the secret", strings.Contains(fmt.Sprint(err), "s3cret"), false)
		})
	}
}

func TestOptionsWinOverTheEnvironment(t *testing.T) {
	server := otlptest.Start(t, otlptest.Config{Protocol: "http/protobuf"})
	other := otlptest.Start(t, otlptest.Config{})
	setenv(t, "OTEL_SERVICE_NAME=other", "OTEL_METRIC_EXPORT_INTERVAL=3600000")
	plugin := start(t, otelstats.WithEndpoint(server.URL), otelstats.WithProtocol("http/protobuf"),
		otelstats.WithServiceName("shop"), otelstats.WithInterval(10*time.Millisecond))
	orders, err := plugin.MeterProvider().Meter("shop").Int64Counter("orders")
	fixture.Check(t, err)
	orders.Add(t.Context(), 7)
	fixture.Eventually(t, "the program's own metric", func() bool { return server.Value("orders") == 7 })
	fixture.Equal(t, "service", server.Series("orders")[0].Resource["service.name"], "shop")
	fixture.Equal(t, "series at the other endpoint", len(other.Series("orders")), 0)
}

func TestTheProgramsOwnSettingsStopNothing(t *testing.T) {
	warnings := enginetest.Warnings(t)
	server := otlptest.Start(t, otlptest.Config{Protocol: "http/protobuf"})
	setenv(t, "OTEL_EXPORTER_OTLP_PROTOCOL=HTTP/PROTOBUF", "OTEL_EXPORTER_OTLP_COMPRESSION=GZIP", "OTEL_EXPORTER_OTLP_TIMEOUT=0", "OTEL_TRACES_EXPORTER=console")
	fixture.Check(t, exportOneWait(t))
	fixture.Equal(t, "received", received(server), [2]int{1, 1})
	fixture.Equal(t, "compressed requests", server.Compressed.Load(), 2)
	fixture.Equal(t, "warnings", strings.Count(warnings(), "\n"), 1)
}

func TestGRPCAtAnHTTPServerNamesTheSetting(t *testing.T) {
	otlptest.Start(t, otlptest.Config{Protocol: "http/protobuf"})
	setenv(t, "OTEL_EXPORTER_OTLP_PROTOCOL=", "OTEL_EXPORTER_OTLP_TIMEOUT=1000")
	fixture.Contains(t, fmt.Sprint(exportOneWait(t)), "set OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf")
}

func TestRedactionLeavesTheLossCountAlone(t *testing.T) {
	server := otlptest.Start(t, otlptest.Config{})
	server.Set(otlptest.RejectOne)
	setenv(t, "OTEL_EXPORTER_OTLP_HEADERS=x-dataset=spans")
	plugin := start(t, otelstats.WithInterval(time.Hour))
	slowWait(10)
	fixture.Contains(t, fmt.Sprint(plugin.Shutdown(t.Context())), "1 span not delivered")
}
