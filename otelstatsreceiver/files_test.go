package otelstatsreceiver

import (
	"bytes"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/collector/component/componentstatus"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/schema"
	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
	"github.com/otelstatsgo/otelstats-go/internal/test/otlptest"
)

// dumpBytes is what the fixture's dump has allocated.
const dumpBytes = 36864

func writeDumps(t *testing.T, dir string, from, to int) {
	dump := fixture.Read(t, fixture.Path(t, "cpython/a-small/py_stats/*"))
	for i := from; i < to; i++ {
		fixture.Write(t, filepath.Join(dir, fmt.Sprintf("%040x.txt", i)), dump)
	}
}

func writeStatements(t *testing.T, n int) string {
	statements := bytes.Repeat([]byte("#=    1.5 ms =# precompile(Tuple{typeof(Main.f), Int64})\n"), n)
	return fixture.Write(t, filepath.Join(t.TempDir(), "trace.jl"), statements)
}

// everySeries describes all that a store holds, but for what depends on the time.
func everySeries(s *otlptest.Store) (lines []string) {
	for _, m := range schema.Metrics {
		for _, p := range s.Series(m.Name) {
			line := fmt.Sprintf("%s %v %v %.6g %d", p.Name, p.Resource, p.Attrs, p.Value, p.Count)
			if h := p.Exponential; h != nil {
				line += fmt.Sprint(h.GetScale(), h.GetMin(), h.GetMax(), h.GetZeroCount(), h.GetPositive().GetOffset(), h.GetPositive().GetBucketCounts())
			}
			if !strings.HasPrefix(p.Name, "otelstats.") || p.Value > 0 && !p.Attrs.Has("otelstats.source=exporter") {
				lines = append(lines, line)
			}
		}
	}
	for _, kind := range schema.Spans {
		for _, name := range []string{kind.Name, "lock.wait gvl", "lock.wait codegen"} {
			for _, span := range s.Spans(name) {
				lines = append(lines, fmt.Sprint(name, span.Attrs, span.End.Sub(span.Start), span.Parent == "", len(span.Links)))
			}
		}
	}
	slices.Sort(lines)
	return lines
}

func TestFilesGiveWhatTheCommandGives(t *testing.T) {
	paths := []string{
		fixture.Path(t, "cpython/a-small/py_stats"), fixture.Path(t, "julia/DERIVED_fork_threads.txt"), fixture.Path(t, "perfmaps/zjit.map"),
		fixture.Path(t, "ruby/wall_gvl.json.gz"), fixture.Path(t, "ruby/retained_leak.json.gz"),
	}
	server := otlptest.Start(t, otlptest.Config{})
	fixture.Check(t, exec.Command(fixture.Build(t, "cmd/otelstats"), append([]string{"export", "--allocation-interval", "200"}, paths...)...).Run())

	t.Setenv("OTEL_SERVICE_NAME", "the collector")
	t.Setenv("OTEL_TRACES_SAMPLER", "always_off")
	p := newPipeline(t).start(fmt.Sprintf("files: {allocation_interval: 200, paths: ['%s']}", strings.Join(paths, "', '")))
	p.await(dumpBytes, "jit.memory.allocated")
	p.stop()
	fixture.Equal(t, "series and spans", everySeries(&p.Store), everySeries(&server.Store))
	fixture.Equal(t, "compile spans", len(p.Spans("jit.compile")), 29)
	exemplar := p.Series("lock.wait.duration", "lock.name=codegen")[0].Exponential.GetExemplars()[0]
	if !slices.ContainsFunc(p.Spans("lock.wait codegen"), func(s otlptest.Span) bool { return s.ID == fmt.Sprintf("%x", exemplar.GetSpanId()) }) {
		t.Errorf("the exemplar %v leads to no wait", exemplar)
	}
}

func TestNothingIsSentUntilAllPipelinesHaveStarted(t *testing.T) {
	for first := range 2 {
		p := newPipeline(t)
		p.create(fmt.Sprintf("files: {paths: ['%s']}", writeStatements(t, 10)))
		fixture.Check(t, p.components[first].Start(t.Context(), p))
		p.stop() // which delivers whatever a running receiver has read
		fixture.Equal(t, "spans and series", len(p.Spans("jit.compile"))+len(p.Series("jit.compilations")), 0)
	}
}

func TestTwoSideBySide(t *testing.T) {
	var pipelines []*pipeline
	for n := range 2 {
		dir := t.TempDir()
		writeDumps(t, dir, 0, n+1)
		pipelines = append(pipelines, newPipeline(t).start(fmt.Sprintf("files: {paths: ['%s']}", dir)))
	}
	pipelines[0].await(dumpBytes, "jit.memory.allocated")
	pipelines[0].stop()
	pipelines[1].await(2*dumpBytes, "jit.memory.allocated")
}

func TestReloadCountsNoDumpTwice(t *testing.T) {
	const dumps = 200
	for _, skipExisting := range []bool{false, true} {
		dir, p := t.TempDir(), newPipeline(t)
		config := fmt.Sprintf("files: {paths: ['%s'], skip_existing: %v}", dir, skipExisting)
		p.start(config)
		writeDumps(t, dir, 0, dumps)
		p.await(dumps*dumpBytes, "jit.memory.allocated")
		p.stop()
		p.start(config)
		writeDumps(t, dir, dumps, dumps+1)
		p.await(map[bool]float64{true: 1, false: dumps + 1}[skipExisting]*dumpBytes, "jit.memory.allocated")
		p.stop()

		// A backend takes a new start time, or a fall, for a new count.
		var counted float64
		var last otlptest.Point
		for _, point := range p.History("jit.memory.freed") {
			if point.Start.Equal(last.Start) && point.Value >= last.Value {
				counted -= last.Value
			}
			counted, last = counted+point.Value, point
		}
		one := newPipeline(t).start(fmt.Sprintf("files: {paths: ['%s']}", fixture.Path(t, "cpython/a-small/py_stats")))
		one.stop()
		fixture.Equal(t, fmt.Sprint("dumps with skip_existing ", skipExisting), counted/one.Value("jit.memory.freed"), dumps+1)
	}
}

func TestTheFirstTotalsAreWhole(t *testing.T) {
	p := newPipeline(t)
	p.interval = 2 * time.Second // which is also how long statements gather
	p.start(fmt.Sprintf("files: {paths: ['%s']}", writeStatements(t, 510)))
	p.await(510, "jit.compilations")
	fixture.Equal(t, "the first count of durations", p.History("jit.compile.duration")[0].Count, 510)
}

func checkSpansAddUp(t *testing.T, p *pipeline, statements float64) {
	t.Helper()
	fixture.Equal(t, "compilations", p.Value("jit.compilations"), statements)
	_, durations := p.Total("jit.compile.duration")
	fixture.Equal(t, "durations", float64(durations), statements)
	delivered, dropped := len(p.Spans("jit.compile"))+len(p.Spans("jit.compile.batch")), p.Value("otelstats.spans.dropped")
	// Each batch has a root, and there are more of those if reading is slow.
	if roots := float64(delivered) + dropped - statements; dropped == 0 || roots < statements/500 || roots > statements/10 {
		t.Errorf("of %v statements, %d spans were delivered and %v dropped", statements, delivered, dropped)
	}
}

func TestRefusalLosesOnlySpans(t *testing.T) {
	const statements = 2000
	p := newPipeline(t)
	p.refusing.Store(true)
	p.start(fmt.Sprintf("files: {paths: ['%s']}", writeStatements(t, statements)))
	p.awaitStatus(componentstatus.StatusRecoverableError)
	fixture.Eventually(t, "refused spans", func() bool { return p.refusedSpans.Load() > statements })
	p.refusing.Store(false)
	p.await(statements, "jit.compilations")
	p.stop()
	checkSpansAddUp(t, p, statements)
}

func TestBlockedSpansDelayNeitherTotalsNorShutdown(t *testing.T) {
	const statements = 20_000
	p := newPipeline(t)
	p.spansGate.Lock()
	defer p.spansGate.Unlock()
	p.start(fmt.Sprintf("files: {paths: ['%s']}", writeStatements(t, statements)))
	p.await(statements, "jit.compilations")
	p.awaitStatus(componentstatus.StatusRecoverableError)
	const mostHeld = 4096 + 500 // in the queue, and gathering under a root
	fixture.Eventually(t, "dropped spans", func() bool { return p.Value("otelstats.spans.dropped") >= statements-mostHeld })
	p.stop()
	checkSpansAddUp(t, p, statements)
}

func TestASlowConsumerLosesNoTotals(t *testing.T) {
	const statements = 20_000
	p := newPipeline(t)
	p.spanDelay = 300 * time.Millisecond
	p.start(fmt.Sprintf("files: {paths: ['%s']}", writeStatements(t, statements)))
	p.await(statements, "jit.compilations")
	p.stop()
	checkSpansAddUp(t, p, statements) // which wants some dropped, as they would not be if reading had waited
}

func TestBlockedMetricsLoseNoTotalsAndAllowShutdown(t *testing.T) {
	dir, p := t.TempDir(), newPipeline(t)
	p.metricsGate.Lock()
	p.start(fmt.Sprintf("files: {paths: ['%s']}", dir))
	writeDumps(t, dir, 0, 3)
	time.Sleep(100 * time.Millisecond) // so that some intervals pass
	p.metricsGate.Unlock()
	p.await(3*dumpBytes, "jit.memory.allocated")

	p.metricsGate.Lock()
	defer p.metricsGate.Unlock()
	p.stop() // which would otherwise never return
}
