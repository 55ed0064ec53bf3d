package runtimes

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/otelstatsgo/otelstats-go/e2e/internal/harness"
	"github.com/otelstatsgo/otelstats-go/e2e/internal/monitor"
	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
	"github.com/otelstatsgo/otelstats-go/internal/test/otlptest"
)

var pythons = []string{"python3140", "python314", "python3150", "python315"}

func TestPythonTraces(t *testing.T) {
	t.Setenv("PYTHON_JIT", "1")
	otelstats := fixture.Build(t, "cmd/otelstats")
	for _, version := range pythons {
		t.Run(version, func(t *testing.T) { testTraces(t, otelstats, harness.RuntimePath(t, version+"/bin/python3")) })
		t.Run(version+" that never stops compiling", func(t *testing.T) {
			testChurn(t, otelstats, harness.RuntimePath(t, version+"/bin/python3"))
		})
	}
	t.Run("stripped", func(t *testing.T) {
		testTraces(t, otelstats, harness.Stripped(t, "python314", "bin/python3.14")+"/bin/python3")
	})
	t.Run("3.13", func(t *testing.T) {
		g := monitor.Start(t, otelstats, harness.RuntimePath(t, "uwsgi/bin/python3"), "-c", "import time; time.sleep(1)")
		fixture.Equal(t, "messages", strings.Count(g.Finish(), "only 3.14 and 3.15"), 1)
		fixture.Equal(t, "enabled", g.Value("jit.enabled"), otlptest.Absent)
	})
}

func testTraces(t *testing.T, otelstats, python string) {
	g := monitor.Start(t, otelstats, python, "../testdata/traces.py")
	parent, own := g.Ready()
	usage := func(pid string, pairs ...string) float64 {
		return g.Fresh("jit.memory.usage", append(pairs, pid, "jit.source=executors")...)
	}
	seen := func(pid string) float64 {
		_, count := g.Total("jit.trace.size", pid, "jit.source=executors")
		return float64(count)
	}
	fixture.Equal(t, "the sum", usage(parent), g.Value("jit.memory.committed", parent, "jit.source=procmaps"))
	fixture.Equal(t, "enabled", g.Value("jit.enabled", parent), 1)
	traces := g.Value("jit.trace.count", parent)
	fixture.Equal(t, "sizes", seen(parent), traces)
	// The program lists only the traces of its loops. Each other one, such as a side trace, has at most a page of padding.
	others, padding := traces-own[0], usage(parent, "jit.memory.type=padding")
	if own[0] < 12 || others < 0 || padding < own[2]-8*own[0] || padding > own[2]+4096*others {
		t.Errorf("%v traces have %v bytes of padding, but the program reports %v", traces, padding, own)
	}

	g.Proceed()
	worker, _ := g.Ready()
	fixture.Equal(t, "inherited bytes", usage(worker), usage(parent))
	fixture.Equal(t, "inherited sizes", seen(worker), 0)
	g.Proceed()
	g.Ready()
	fixture.Equal(t, "the worker's own sizes", g.Fresh("jit.trace.count", worker)-traces, seen(worker))

	g.Proceed()
	_, own = g.Ready()
	fixture.Equal(t, "loops that are still valid", own[0], 0)
	if dead := usage(parent, "jit.trace.state=dead"); dead < usage(parent)/2 {
		t.Errorf("only %v bytes are dead", dead)
	}
	fixture.Contains(t, g.Finish(), "padding", "dead", "Size of the traces that were seen", "  hot8\n")
}

func testChurn(t *testing.T, otelstats, python string) {
	g := monitor.Start(t, otelstats, python, "../testdata/traces.py", "churn")
	g.Ready()
	g.Proceed()
	fixture.Eventually(t, "20 samples", func() bool { return len(g.History("jit.trace.count", "jit.trace.state=dead")) >= 20 })
	fixture.Check(t, g.Cmd.Process.Signal(syscall.SIGTERM))
	_ = g.Cmd.Wait() // It ends as the program did.

	usage := make(map[time.Time]float64)
	for _, p := range g.History("jit.memory.usage") {
		usage[p.Time] += p.Value
	}
	for _, committed := range g.History("jit.memory.committed") {
		fixture.Equal(t, fmt.Sprint("the sum at ", committed.Time), usage[committed.Time], committed.Value)
	}
	fixture.Equal(t, "errors", g.Value("otelstats.errors"), otlptest.Absent)
}

func TestRubyYJIT(t *testing.T) {
	otelstats := fixture.Build(t, "cmd/otelstats")
	for _, version := range harness.Rubies {
		for option, limit := range map[string]float64{"--yjit": 128 << 20, "--yjit-mem-size=1": 1 << 20} {
			t.Run(version+option, func(t *testing.T) {
				g := monitor.Start(t, otelstats, harness.RuntimePath(t, version+"/bin/ruby"), option, "../testdata/yjit.rb")
				_, own := g.Ready()
				fixture.Equal(t, "YJIT's own values", []float64{
					g.Fresh("jit.memory.usage", "jit.source=yjit", "jit.memory.type=code"),
					g.Value("jit.memory.usage", "jit.memory.type=metadata"),
					g.Value("jit.compilations"), own[3], g.Value("jit.compile.failures"), g.Value("jit.invalidations"),
				}, own)
				fixture.Near(t, "compile time", g.Value("jit.compile.time"), own[3]/1e9, 1e-9)
				fixture.Equal(t, "limit", g.Value("jit.memory.limit"), limit)
				fixture.Contains(t, g.Finish(), "metadata")
			})
		}
	}
	t.Run("stripped", func(t *testing.T) {
		dir := harness.Stripped(t, "ruby", "lib/libruby.so.4.0.*")
		t.Setenv("LD_LIBRARY_PATH", dir+"/lib")
		g := monitor.Start(t, otelstats, dir+"/bin/ruby", "--yjit", "../testdata/yjit.rb")
		g.Ready()
		fixture.Equal(t, "enabled", g.Fresh("jit.enabled"), 1)
		fixture.Equal(t, "limit", g.Value("jit.memory.limit"), otlptest.Absent)
		fixture.Equal(t, "messages", strings.Count(g.Finish(), "not stripped"), 1)
	})
}
