package main

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
	"github.com/otelstatsgo/otelstats-go/internal/test/otlptest"
)

func TestExportOfATrace(t *testing.T) {
	server := otlptest.Start(t, otlptest.Config{})
	path := fixture.Write(t, filepath.Join(t.TempDir(), "trace"), fixture.Read(t, fixture.Path(t, "julia/DERIVED_fork_threads.txt")))
	written, began := time.Now().Add(-48*time.Hour).Truncate(time.Second), time.Now()
	fixture.Check(t, os.Chtimes(path, written, written))
	want(t, exitOK, []string{"export", path}, "read 1 file: 29 Julia statements", "41 spans")

	root, compiles := server.Spans("jit.compile.batch")[0], server.Spans("jit.compile", "otelstats.time.inferred=true", "jit.name=julia")
	fixture.Equal(t, "the root's end", root.End, written)
	fixture.Equal(t, "the root's length, with nested ones counted once", root.End.Sub(root.Start), 48608100*time.Microsecond)
	byID := map[string]otlptest.Span{root.ID: root}
	for _, s := range compiles {
		byID[s.ID] = s
	}
	waits := server.Spans("lock.wait codegen")
	for _, s := range append(waits, compiles...) {
		parent, ok := byID[s.Parent]
		if !ok || s.Start.Before(parent.Start) || s.End.After(parent.End) {
			t.Errorf("%+v is not within its parent %+v", s, parent)
		}
		if level, _ := strconv.Atoi(s.Attrs["jit.compile.nesting"]); level > 0 {
			fixture.Equal(t, "the parent's level", parent.Attrs["jit.compile.nesting"], strconv.Itoa(level-1))
		}
	}
	fixture.Equal(t, "spans", []int{len(compiles), len(waits)}, []int{29, 11})
	fixture.Near(t, "wait", server.Value("lock.wait.duration", "lock.name=codegen"), 24.01344, 1e-9)
	fixture.Near(t, "top-level time", server.Value("jit.compile.duration", "jit.compile.nesting=0"), 48.6081, 1e-9)
	if p := server.Series("jit.compilations")[0]; p.Value != 29 || p.Time.Before(began) {
		t.Errorf("got %+v, want 29 at the time of export", p)
	}
}

func TestStdinIsStampedOnArrival(t *testing.T) {
	server, began := otlptest.Start(t, otlptest.Config{}), time.Now()
	r := invoke(strings.NewReader("#= 5000.0 ms =# precompile(Tuple{typeof(Base.sin), Int64})\nprecompile(Tuple{B})\n"), "export", "-")
	fixture.Contains(t, r.stderr, "--trace-compile-timing")
	spans := server.Spans("jit.compile", "code.function.name=Base.sin", "otelstats.time.inferred=true")
	if len(spans) != 1 || spans[0].End.Before(began) || spans[0].End.After(time.Now()) || spans[0].End.Sub(spans[0].Start) != 5*time.Second {
		t.Errorf("got %+v", spans)
	}
	fixture.Equal(t, "compilations", server.Value("jit.compilations"), 2)
}

func TestAllocationSamplesAreObjectsOnlyWithAnInterval(t *testing.T) {
	server, profile := otlptest.Start(t, otlptest.Config{}), fixture.Path(t, "ruby/wall_gvl.json.gz")
	want(t, exitOK, []string{"export", profile}, "set the allocation interval")
	fixture.Equal(t, "series", len(server.Series("alloc.site.allocations")), 0)
	want(t, exitOK, []string{"export", "--allocation-interval", "200", profile})
	fixture.Equal(t, "objects", server.Value("alloc.site.allocations", "code.function.name=Object#render_rows"), 8000*200)
	fixture.Equal(t, "bytes, which the file lacks", len(server.Series("alloc.site.allocated")), 0)
}

func TestExportingAgainContinuesTheSeries(t *testing.T) {
	server, small := otlptest.Start(t, otlptest.Config{}), fixture.Path(t, "cpython/a-small/py_stats")
	t.Setenv("OTEL_SERVICE_NAME", "overridden")
	for _, path := range []string{small, small + "/", fixture.Path(t, "cpython/d-jit-off/py_stats")} {
		want(t, exitOK, []string{"export", "--service-name", "batch", path})
	}
	series := server.Series("jit.memory.freed")
	fixture.Equal(t, "series", len(series), 2)
	fixture.Equal(t, "service", series[0].Resource["service.name"], "batch")
}

func TestOneBadFileAmongGoodOnes(t *testing.T) {
	server := otlptest.Start(t, otlptest.Config{})
	bad := fixture.Write(t, filepath.Join(t.TempDir(), "bad.map"), []byte("7f00 10 zjit::a\nnonsense\n7f10 20 zjit::b\n"))
	want(t, exitFailed, []string{"export", bad, fixture.Path(t, "cpython/a-small/py_stats")}, "bad.map: line 2: not a perf map entry")
	fixture.Equal(t, "sizes", []float64{server.Value("jit.trace.size", "jit.name=ruby", "jit.source=perfmap"), server.Value("jit.trace.size", "jit.name=cpython")}, []float64{0x30, 36864})
	fixture.Equal(t, "errors", server.Value("otelstats.errors", "error.type=malformed"), 1)
}

func TestEndpointFaultsNameTheEndpointAndTheCount(t *testing.T) {
	trace := fixture.Write(t, filepath.Join(t.TempDir(), "trace"), bytes.Repeat([]byte("#= 1.0 ms =# precompile(Tuple{A})\n"), 5000))
	for _, protocol := range otlptest.Protocols {
		for _, fault := range []otlptest.Fault{otlptest.Down, otlptest.Hang, otlptest.RejectOne} {
			server, count := otlptest.Start(t, otlptest.Config{Protocol: protocol}), "5010 spans"
			server.Set(fault)
			if fault == otlptest.RejectOne {
				count = "10 spans"
			} else {
				t.Setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "300")
			}
			want(t, exitFailed, []string{"export", trace}, "otelstats: "+count+" not delivered to "+server.URL, "metric point")
			if fault == otlptest.Hang && server.Refused.Load() > 2 {
				t.Errorf("%s: %d exports were tried, for two signals", protocol, server.Refused.Load())
			}
		}
	}
}

// A collector that never answers for spans must not keep a live input from being read, nor its totals from being sent.
func TestSpansThatHangStarveNothing(t *testing.T) {
	const statements = 20_000
	traces := otlptest.Start(t, otlptest.Config{})
	traces.Set(otlptest.Hang)
	metrics := otlptest.Start(t, otlptest.Config{})
	t.Setenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", traces.URL)
	t.Setenv("OTEL_EXPORTER_OTLP_TRACES_TIMEOUT", "600000")
	input, writer := io.Pipe()
	done := make(chan result)
	go func() { done <- invoke(input, "export", "--follow", "--interval", "50ms", "-") }()
	go writer.Write(bytes.Repeat([]byte("#= 1.0 ms =# precompile(Tuple{A})\n"), statements)) //nolint:errcheck // the totals show any failure
	fixture.Eventually(t, "exact totals", func() bool { return metrics.Value("jit.compilations") == statements })
	traces.Set(otlptest.Down) // ends the export that hangs
	traces.Set(otlptest.Healthy)
	writer.Close()
	r := <-done
	fixture.Equal(t, "status", r.status, exitFailed)
	fixture.Contains(t, r.stderr, "spans not delivered")
	fixture.Equal(t, "spans that arrived or were counted as dropped",
		len(traces.Spans("jit.compile"))+len(traces.Spans("jit.compile.batch"))+int(metrics.Value("otelstats.spans.dropped")) >= statements, true)
}
