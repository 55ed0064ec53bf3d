package collector

import (
	"bytes"
	"cmp"
	"fmt"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/otelstatsgo/otelstats-go/e2e/internal/harness"
	"github.com/otelstatsgo/otelstats-go/e2e/internal/monitor"
	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
	"github.com/otelstatsgo/otelstats-go/internal/test/otlptest"
)

func TestEveryDumpArrivesExactly(t *testing.T) {
	otelstats := fixture.Build(t, "cmd/otelstats")
	for _, c := range fixture.Dumps(t) {
		for _, protocol := range otlptest.Protocols {
			for _, temporality := range []string{"cumulative", "delta"} {
				t.Run(c.Name+"/"+protocol+"/"+temporality, func(t *testing.T) {
					got := monitor.StartCollector(t, protocol)
					t.Setenv("OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE", temporality)
					harness.Run(t, otelstats, "export", c.Path)
					checkDump(t, got, c, temporality == "delta")
				})
			}
		}
	}
}

func checkDump(t *testing.T, got *monitor.Received, want fixture.Dump, delta bool) {
	bytes := map[string]int64{"total": int64(got.Value("jit.memory.allocated")), "freed": int64(got.Value("jit.memory.freed"))}
	for _, p := range got.Series("jit.memory.allocated", "jit.name=cpython", "jit.source=pystats") {
		bytes[p.Attrs["jit.memory.type"]] = int64(p.Value)
	}
	fixture.Equal(t, "bytes", bytes, want.Bytes)
	fixture.Equal(t, "usage, which no dump has", len(got.Series("jit.memory.usage")), 0)

	sizes := got.Series("jit.trace.size")[0]
	fixture.Equal(t, "count, sum, scale and temporality",
		[]any{int64(sizes.Count), int64(sizes.Value), sizes.Exponential.GetScale(), sizes.Delta}, []any{want.TraceCount, want.Bytes["total"], int32(0), delta})
	var buckets, wantBuckets [][2]int64
	for i, n := range sizes.Exponential.GetPositive().GetBucketCounts() {
		buckets = append(buckets, [2]int64{1 << (int(sizes.Exponential.GetPositive().GetOffset()) + i + 1), int64(n)})
	}
	for _, b := range want.TraceSize {
		wantBuckets = append(wantBuckets, [2]int64{b.LE, b.Count})
	}
	fixture.Equal(t, "buckets", buckets, wantBuckets)
}

// orAbsent is for a value that has no series unless the input has some of it.
func orAbsent(n int64) int64 { return cmp.Or(n, otlptest.Absent) }

func TestEveryTraceArrivesExactly(t *testing.T) {
	otelstats := fixture.Build(t, "cmd/otelstats")
	for _, c := range fixture.Traces(t) {
		t.Run(c.Name, func(t *testing.T) {
			got := monitor.StartCollector(t, "grpc")
			harness.Run(t, otelstats, "export", c.Path)
			seconds, timed := got.Total("jit.compile.duration")
			waited, _ := got.Total("lock.wait.duration")
			recompiles := c.Recompiles
			if !strings.HasPrefix(c.Name, "v112") { // only that version marks them, and so can report none
				recompiles = orAbsent(recompiles)
			}
			fixture.Equal(t, "statements, recompilations, durations, spans and waits",
				[]int64{int64(got.Value("jit.compilations")), int64(got.Value("jit.compilations", "jit.compile.recompile=true")), int64(timed), int64(len(got.Spans("jit.compile"))), int64(len(got.Spans("lock.wait codegen")))},
				[]int64{c.Statements, recompiles, c.Timed, c.Timed, c.Waits})
			fixture.Near(t, "time", seconds*1000, c.TotalMS, 1e-6)
			fixture.Near(t, "wait", waited*1000, c.WaitMS, 1e-6)
		})
	}
}

func TestEveryProfileArrivesExactly(t *testing.T) {
	otelstats := fixture.Build(t, "cmd/otelstats")
	for _, c := range fixture.Profiles(t) {
		t.Run(c.Name, func(t *testing.T) {
			got := monitor.StartCollector(t, "http/protobuf")
			harness.Run(t, otelstats, "export", "--allocation-interval", "200", c.Path)
			fixture.Equal(t, "retained bytes and objects, and allocations",
				[]int64{int64(got.Value("alloc.site.retained")), int64(got.Value("alloc.site.object.count")), int64(got.Value("alloc.site.allocations"))},
				[]int64{orAbsent(c.RetainedBytes), orAbsent(c.RetainedObjects), orAbsent(200 * c.AllocationSamples)})
			if c.Mode == "retained" {
				return
			}
			threads, stalls := make(map[string]otlptest.Span), got.Spans("lock.wait gvl")
			for _, s := range got.Spans("ruby.thread") {
				threads[s.ID] = s
				if after := s.Start.Sub(time.UnixMicro(int64(c.StartMS * 1000))); after < -time.Millisecond || after > time.Minute {
					t.Errorf("a thread starts %v after the profile", after)
				}
			}
			for _, s := range stalls {
				if thread := threads[s.Parent]; s.Start.Before(thread.Start) || s.End.After(thread.End.Add(time.Microsecond)) {
					t.Errorf("%+v is not within its thread %+v", s, thread)
				}
			}
			fixture.Equal(t, "threads, stalls and samples",
				[]int64{int64(len(threads)), int64(len(stalls)), int64(got.Value("sampler.samples", "sampler.name=vernier"))}, []int64{int64(len(c.Threads)), c.Stalls.Count, c.Weight})
			fixture.Near(t, "stalled", got.Value("lock.wait.duration", "lock.name=gvl")*1e9, float64(c.Stalls.TotalNS), 100)
		})
	}
}

// The Collector refuses a request over 4 MiB, so the long signatures also test the size of a batch.
func TestTwoHundredThousandStatementsArrive(t *testing.T) {
	const n = 200_000
	var trace []byte
	for i := range n {
		var padding []byte
		if i < 2000 {
			padding = bytes.Repeat([]byte("é"), 10_000)
		}
		trace = fmt.Appendf(trace, "#= 1.0 ms =# precompile(Tuple{typeof(M.f%d%s)})\n", i, padding)
	}
	got := monitor.StartCollector(t, "grpc")
	harness.Run(t, fixture.Build(t, "cmd/otelstats"), "export", fixture.Write(t, filepath.Join(t.TempDir(), "trace"), trace))
	spans, sizes := got.Spans("jit.compile"), make(map[string]int)
	for _, s := range spans {
		sizes[s.Trace]++
	}
	fixture.Equal(t, "spans and traces", []int{len(spans), len(sizes)}, []int{n, n / 500})
}
