package runtimes

import (
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/otelstatsgo/otelstats-go/e2e/internal/harness"
	"github.com/otelstatsgo/otelstats-go/e2e/internal/monitor"
	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
)

// mappedBytes returns the sum of the sizes in a process's perf map, which is the runtime's own measure of its code.
func mappedBytes(t *testing.T, pid string) (sum float64) {
	path := "/tmp/perf-" + pid + ".map"
	t.Cleanup(func() { os.Remove(path) })
	for _, m := range regexp.MustCompile(`(?m)^\w+ (?:0x)?(\w+) `).FindAllSubmatch(fixture.Read(t, path), -1) {
		size, err := strconv.ParseUint(string(m[1]), 16, 64)
		fixture.Check(t, err)
		sum += float64(size)
	}
	return sum
}

const (
	erlangProgram = `io:format("ready ~s ~s~n", [os:getpid(), erlang:system_info(version)]), io:get_line(""), halt().`
	pypyProgram   = `
import os, pypyjit, sys
for k in range(300): exec("a = 0\nfor i in range(5000): a += i * %d" % k)
pypyjit.set_param("off")
print("ready", os.getpid(), pypyjit.get_stats_asmmemmgr()[0], flush=True)
sys.stdin.read()`
)

// Each program prints its pid, then its own value unless it writes a perf map, and then its version if otelstats can read that.
func TestRuntimesAgainstTheirOwnValues(t *testing.T) {
	otelstats := fixture.Build(t, "cmd/otelstats")
	for name, c := range map[string]struct {
		command    []string
		hasPerfMap bool
		tolerance  float64
	}{
		"erlang": {[]string{harness.RuntimePath(t, "erlang/bin/erl"), "+JPperf", "map", "-noshell", "-eval", erlangProgram}, true, 0.05},
		"dotnet": {[]string{"env", "DOTNET_PerfMapEnabled=3", "POWERSHELL_TELEMETRY_OPTOUT=1", "POWERSHELL_UPDATECHECK=Off",
			"DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1", harness.RuntimePath(t, "dotnet/bin/pwsh"), "-NoProfile", "../testdata/hot.ps1"}, true, 0.25},
		"pypy":   {[]string{harness.RuntimePath(t, "pypy/bin/pypy3"), "-c", pypyProgram}, false, 0},
		"luajit": {[]string{harness.RuntimePath(t, "luajit/bin/luajit"), "../testdata/hot.lua"}, false, 0.25},
	} {
		t.Run(name, func(t *testing.T) {
			g := monitor.Start(t, otelstats, c.command...)
			words := g.ReadyWords()
			pid, rest := words[0], words[1:]
			got := g.Fresh("jit.memory.usage", "process.pid="+pid, "jit.name="+name)
			var own float64
			if c.hasPerfMap {
				own = mappedBytes(t, pid)
			} else {
				own, _ = strconv.ParseFloat(rest[0], 64)
				rest = rest[1:]
			}
			t.Logf("%.0f bytes, which is %.2f of its own value", got, got/own)
			fixture.Near(t, "bytes", got, own, c.tolerance*own)
			fixture.Equal(t, "version", g.Resource()["process.runtime.version"], strings.Join(rest, ""))
			g.Finish()
		})
	}
}

func TestRuntimeBesideAReservation(t *testing.T) {
	const python = `import mmap, sys; reserved = mmap.mmap(-1, 512 << 20, mmap.MAP_PRIVATE, mmap.PROT_READ | mmap.PROT_EXEC)
print("ready", flush=True); sys.stdin.read()`
	const ruby = `require "fiddle"; word = Fiddle::TYPE_LONG
		Fiddle::Function.new(Fiddle::Handle::DEFAULT["mmap"], [word] * 6, word).call(0, 512 << 20, 5, 0x22, -1, 0)
		puts "ready"; $stdout.flush; $stdin.read`
	otelstats := fixture.Build(t, "cmd/otelstats")
	t.Setenv("PYTHON_JIT", "0")
	for program, script := range map[string][]string{"python314/bin/python3": {"-c", python}, "ruby/bin/ruby": {"-e", ruby}} {
		g := monitor.Start(t, otelstats, append([]string{harness.RuntimePath(t, program)}, script...)...)
		g.ReadyWords()
		fixture.Equal(t, program, g.Fresh("jit.memory.usage"), 0)
		g.Finish()
	}
}

func TestRuntimeVersions(t *testing.T) {
	const ruby = `puts "ready #{RUBY_VERSION}"; $stdout.flush; $stdin.read`
	const node = `console.log("ready", process.versions.node); process.stdin.resume()`
	const python = `import platform, sys; print("ready", platform.python_version(), flush=True); sys.stdin.read()`
	const julia = `println("ready ", VERSION); read(stdin)`
	otelstats := fixture.Build(t, "cmd/otelstats")
	for program, script := range map[string][]string{
		"ruby/bin/ruby": {"-e", ruby}, "julia112/bin/julia": {"-e", julia},
		"python314/bin/python3": {"-c", python}, "python315/bin/python3": {"-c", python},
		"node20/bin/node": {"-e", node}, "node/bin/node": {"-e", node}, "node24/bin/node": {"-e", node}, "node26/bin/node": {"-e", node},
	} {
		g := monitor.Start(t, otelstats, append([]string{harness.RuntimePath(t, program)}, script...)...)
		version := g.ReadyWords()[0]
		fixture.Equal(t, program, g.Resource()["process.runtime.version"], version)
		g.Finish()
	}
}

func TestRuntimeInsideUWSGI(t *testing.T) {
	t.Setenv("PYTHON_JIT", "1")
	t.Setenv("PYTHONDONTWRITEBYTECODE", "1")
	g := monitor.Start(t, fixture.Build(t, "cmd/otelstats"), harness.RuntimePath(t, "uwsgi/bin/uwsgi"),
		"--master", "--die-on-term", "--socket", harness.FreeAddress(t), "--chdir", "../testdata", "--module", "shop")
	fixture.Eventually(t, "the master and the worker, with 10 loops each", func() bool {
		return g.Value("jit.process.count", "jit.name=cpython") == 2 && g.Value("jit.memory.usage", "jit.name=cpython") >= 2*10*4096
	})
	fixture.Contains(t, g.Resource()["process.runtime.version"], "3.13.")
	fixture.Check(t, g.Cmd.Process.Signal(os.Interrupt))
	_ = g.Cmd.Wait() // it ends as uWSGI did
}

func TestRuntimeThatSetsItsTitle(t *testing.T) {
	const puma = `$0 = "puma 6.4.2 (tcp://0.0.0.0:3000) [#{"x" * 500}]"; puts "ready"; $stdout.flush; $stdin.read`
	otelstats, ruby := fixture.Build(t, "cmd/otelstats"), harness.RuntimePath(t, "ruby/bin/ruby")
	for variable, want := range map[string]string{"A=b": "runtimes-puma", "OTEL_SERVICE_NAME=shop": "shop"} {
		g := monitor.Start(t, otelstats, "env", variable, ruby, "-e", puma)
		g.ReadyWords()
		fixture.Equal(t, "the name with "+variable, g.Resource()["service.name"], want)
		g.Finish()
	}
}

func TestJuliaWithAFullTemporaryDir(t *testing.T) {
	const mount = `mount -t tmpfs -o size=32k tmpfs "$TMPDIR" && exec "$@"`
	const program = `for i in 1:600; @eval (f = x -> x + $i; Base.inferencebarrier(f)(1)) end; println("done")`
	otelstats := fixture.Build(t, "cmd/otelstats")
	monitor.StartCollector(t, "grpc")
	t.Setenv("TMPDIR", t.TempDir())
	out, err := exec.Command("unshare", "--map-root-user", "--mount", "sh", "-c", mount, "sh", otelstats, "run", harness.RuntimePath(t, "julia112/bin/julia"), "-e", program).CombinedOutput()
	if err != nil {
		t.Errorf("%v\n%s", err, out)
	}
	fixture.Contains(t, string(out), "done", "is full")
}
