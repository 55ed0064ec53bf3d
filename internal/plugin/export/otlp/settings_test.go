package otlp

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/export"
	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
)

// read returns the settings of both signals under nothing but the given variables, and the warnings. It sends nothing.
func read(t *testing.T, variables string) (metrics, traces *settings, warnings []string) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "OTEL_") {
			t.Setenv(name, "")
		}
	}
	for variable := range strings.FieldsSeq(variables) {
		name, value, _ := strings.Cut(variable, "=")
		if !strings.HasPrefix(name, "OTEL_") {
			name = envPrefix + name
		}
		t.Setenv(name, value)
	}
	env := &environment{warn: func(err error) { warnings = append(warnings, err.Error()) }}
	metrics, err := readSettings(env, "metrics", new(Config))
	fixture.Check(t, err)
	traces, err = readSettings(env, "traces", new(Config))
	fixture.Check(t, err)
	return metrics, traces, warnings
}

func TestProtocolAndEndpoint(t *testing.T) {
	for variables, want := range map[string]string{
		"":                                              "grpc http://localhost:4317",
		"PROTOCOL=HTTP/Protobuf":                        "http/protobuf http://localhost:4318/v1/traces",
		"ENDPOINT=https://c.test:4318":                  "http/protobuf https://c.test:4318/v1/traces",
		"ENDPOINT=c.test:4318 INSECURE=TRUE":            "http/protobuf http://c.test:4318/v1/traces",
		"ENDPOINT=c.test:4318 PROTOCOL=GRPC":            "grpc https://c.test:4318",
		"ENDPOINT=http://c.test:9000":                   "grpc http://c.test:9000",
		"ENDPOINT=unix:///run/otel.sock":                "grpc unix:///run/otel.sock",
		"TRACES_ENDPOINT=https://c.test/otlp/v1/traces": "http/protobuf https://c.test/otlp/v1/traces",
	} {
		_, traces, warnings := read(t, variables)
		fixture.Equal(t, variables, fmt.Sprint(traces.protocol, " ", traces), want)
		fixture.Equal(t, "warnings", warnings, nil)
	}
}

func TestInvalidValuesGetOneWarningAndAreIgnored(t *testing.T) {
	const good = "PROTOCOL=http/protobuf COMPRESSION=GZIP ENDPOINT=http://c.test "
	wantMetrics, wantTraces, _ := read(t, good)
	fixture.Equal(t, "gzip", wantMetrics.gzip, true)
	for _, bad := range []string{
		"TIMEOUT=10s", "TIMEOUT=-1", "INSECURE=maybe", "TRACES_PROTOCOL=thrift", "METRICS_COMPRESSION=zstd", "TRACES_ENDPOINT=ftp://s3cret",
		"OTEL_TRACES_EXPORTER=console", "OTEL_METRICS_EXPORTER=prometheus", "OTEL_SDK_DISABLED=1", "OTEL_BSP_EXPORT_TIMEOUT=soon",
	} {
		metrics, traces, warnings := read(t, good+bad)
		fixture.Equal(t, bad, []*settings{metrics, traces}, []*settings{wantMetrics, wantTraces})
		name, _, _ := strings.Cut(bad, "=")
		if len(warnings) != 1 || !strings.Contains(warnings[0], name+" is ignored") || strings.Contains(warnings[0], "s3cret") {
			t.Errorf("%s gives the warnings %q", bad, warnings)
		}
	}
}

func TestJSONIsForTracesAlone(t *testing.T) {
	metrics, traces, warnings := read(t, "PROTOCOL=http/json")
	fixture.Equal(t, "protocols", []string{metrics.protocol, traces.protocol}, []string{HTTPProtobuf, httpJSON})
	fixture.Equal(t, "warnings", len(warnings), 1)
}

func TestTimeouts(t *testing.T) {
	for variables, want := range map[string]time.Duration{
		"":                                       10 * time.Second,
		"TIMEOUT=0":                              export.NoTimeout,
		"TIMEOUT=90000":                          90 * time.Second,
		"TIMEOUT=9000000000000000000":            export.NoTimeout,
		"TIMEOUT=0 OTEL_METRIC_EXPORT_TIMEOUT=5": 5 * time.Millisecond,
	} {
		metrics, _, _ := read(t, variables)
		fixture.Equal(t, variables, min(metrics.timeout, metrics.sdkTimeout), want)
	}
}
