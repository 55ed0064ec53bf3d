//go:build e2e

package e2e

import (
	"fmt"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
	"github.com/otelstatsgo/otelstats-go/internal/test/otlptest"
)

var (
	pythons = []string{"python3140", "python314", "python3150", "python315"}
	rubies  = []string{"ruby347", "ruby34", "ruby402", "ruby"}
)

// stripped returns a copy of a runtime's folder in which one file has no table of symbols.
func stripped(t *testing.T, runtime, pattern string) string {
	copied := filepath.Join(t.TempDir(), runtime)
	run(t, "cp", "-a", cached(t, runtime), copied)
	files, _ := filepath.Glob(filepath.Join(copied, pattern))
	run(t, "strip", files[0])
	return copied
}

func TestPythonTraces(t *testing.T) {
	t.Setenv("PYTHON_JIT", "1")
	otelstats := fixture.Build(t, "cmd/otelstats")
	for _, version := range pythons {
		t.Run(version, func(t *testing.T) { testTraces(t, otelstats, runtimePath(t, version+"/bin/python3")) })
		t.Run(version+" that never stops compiling", func(t *testing.T) {
			testChurn(t, otelstats, runtimePath(t, version+"/bin/python3"))
		})
	}
	t.Run("stripped", func(t *testing.T) {
		testTraces(t, otelstats, stripped(t, "python314", "bin/python3.14")+"/bin/python3")
	})
	t.Run("3.13", func(t *testing.T) {
		g := watch(t, otelstats, runtimePath(t, "uwsgi/bin/python3"), "-c", "import time; time.sleep(1)")
		fixture.Equal(t, "messages", strings.Count(g.finish(), "only 3.14 and 3.15"), 1)
		fixture.Equal(t, "enabled", g.Value("jit.enabled"), otlptest.Absent)
	})
}

func testTraces(t *testing.T, otelstats, python string) {
	g := watch(t, otelstats, python, "testdata/traces.py")
	parent, own := g.ready()
	usage := func(pid string, pairs ...string) float64 {
		return g.fresh("jit.memory.usage", append(pairs, pid, "jit.source=executors")...)
	}
	seen := func(pid string) float64 {
		_, count := g.Total("jit.trace.size", pid, "jit.source=executors")
		return float64(count)
	}
	fixture.Equal(t, "the sum", usage(parent), g.Value("jit.memory.usage", parent, "jit.source=procmaps"))
	fixture.Equal(t, "enabled", g.Value("jit.enabled", parent), 1)
	traces := g.Value("jit.trace.count", parent)
	fixture.Equal(t, "sizes", seen(parent), traces)
	// The program lists only the traces of its loops. Each other one, such as a side trace, has at most a page of padding.
	others, padding := traces-own[0], usage(parent, "jit.memory.type=padding")
	if own[0] < 12 || others < 0 || padding < own[2]-8*own[0] || padding > own[2]+4096*others {
		t.Errorf("%v traces have %v bytes of padding, but the program says %v", traces, padding, own)
	}

	g.proceed()
	worker, _ := g.ready()
	fixture.Equal(t, "inherited bytes", usage(worker), usage(parent))
	fixture.Equal(t, "inherited sizes", seen(worker), 0)
	g.proceed()
	g.ready()
	fixture.Equal(t, "the worker's own sizes", g.fresh("jit.trace.count", worker)-traces, seen(worker))

	g.proceed()
	_, own = g.ready()
	fixture.Equal(t, "loops that are still valid", own[0], 0)
	if dead := usage(parent, "jit.trace.state=dead"); dead < usage(parent)/2 {
		t.Errorf("only %v bytes are dead", dead)
	}
	fixture.Contains(t, g.finish(), "padding", "dead", "Size of the traces that were seen", "  hot8\n")
}

func testChurn(t *testing.T, otelstats, python string) {
	g := watch(t, otelstats, python, "testdata/traces.py", "churn")
	g.ready()
	g.proceed()
	fixture.Eventually(t, "20 samples", func() bool { return len(g.History("jit.trace.count", "jit.trace.state=dead")) >= 20 })
	fixture.Check(t, g.cmd.Process.Signal(syscall.SIGTERM))
	_ = g.cmd.Wait() // It ends as the program did.

	bySource := map[string]map[time.Time]float64{"executors": {}, "procmaps": {}}
	for _, p := range g.History("jit.memory.usage") {
		bySource[p.Attrs["jit.source"]][p.Time] += p.Value
	}
	for at, sum := range bySource["executors"] {
		fixture.Equal(t, fmt.Sprint("the sum at ", at), sum, bySource["procmaps"][at])
	}
	fixture.Equal(t, "errors", g.Value("otelstats.errors"), otlptest.Absent)
}

func TestRubyYJIT(t *testing.T) {
	otelstats := fixture.Build(t, "cmd/otelstats")
	for _, version := range rubies {
		for option, limit := range map[string]float64{"--yjit": 128 << 20, "--yjit-mem-size=1": 1 << 20} {
			t.Run(version+option, func(t *testing.T) {
				g := watch(t, otelstats, runtimePath(t, version+"/bin/ruby"), option, "testdata/yjit.rb")
				_, own := g.ready()
				fixture.Equal(t, "YJIT's own figures", []float64{
					g.fresh("jit.memory.usage", "jit.source=yjit", "jit.memory.type=code"),
					g.Value("jit.memory.usage", "jit.memory.type=metadata"),
					g.Value("jit.compilations"), own[3], g.Value("jit.compile.failures"), g.Value("jit.invalidations"),
				}, own)
				fixture.Near(t, "compile time", g.Value("jit.compile.time"), own[3]/1e9, 1e-9)
				fixture.Equal(t, "limit", g.Value("jit.memory.limit"), limit)
				fixture.Contains(t, g.finish(), "metadata")
			})
		}
	}
	t.Run("stripped", func(t *testing.T) {
		folder := stripped(t, "ruby", "lib/libruby.so.4.0.*")
		t.Setenv("LD_LIBRARY_PATH", folder+"/lib")
		g := watch(t, otelstats, folder+"/bin/ruby", "--yjit", "testdata/yjit.rb")
		g.ready()
		fixture.Equal(t, "enabled", g.fresh("jit.enabled"), 1)
		fixture.Equal(t, "limit", g.Value("jit.memory.limit"), otlptest.Absent)
		fixture.Equal(t, "messages", strings.Count(g.finish(), "not stripped"), 1)
	})
}

// startIncidents starts services that look healthy without the runtimes' own figures, and their healthy twins.
func (s *stack) startIncidents(t *testing.T, otelstats string) {
	ruby, python := runtimePath(t, "ruby/bin/ruby"), runtimePath(t, "python314/bin/python3")
	attachTo(t, otelstats, "full-ruby", ruby, "--yjit-mem-size=1", "testdata/yjit.rb")
	attachTo(t, otelstats, "forking-ruby", ruby, "-e",
		`fork { RubyVM::YJIT.enable; puts "ready"; $stdout.flush; $stdin.read }; Process.wait`)
	attachToJVM(t, otelstats, "half-full", "-Xcomp", "-XX:TieredStopAtLevel=1", "-XX:+SegmentedCodeCache",
		"-XX:ReservedCodeCacheSize=16m", "-XX:NonNMethodCodeHeapSize=10m", "-XX:-UseCodeCacheFlushing")

	const idle = "import sys; print('ready', flush=True); sys.stdin.read()"
	attachTo(t, otelstats, "never-on", "env", "PYTHON_JIT=0", python, "-c", idle)
	const version = "OTEL_RESOURCE_ATTRIBUTES=service.version="
	stop := attachTo(t, otelstats, "deployed", "env", "PYTHON_JIT=1", version+"1", python, "-c", idle)
	s.expectOnly(t, `jit_enabled{job="deployed"} == 1`, "job=deployed")
	stop()
	attachTo(t, otelstats, "deployed", "env", "PYTHON_JIT=0", version+"2", python, "-c", idle)
	attachTo(t, otelstats, "compiling", "env", "PYTHON_JIT=1", "PYTHONDONTWRITEBYTECODE=1", python, "testdata/server.py")
}
