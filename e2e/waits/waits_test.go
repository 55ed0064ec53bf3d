package waits

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/otelstatsgo/otelstats-go/e2e/internal/harness"
	"github.com/otelstatsgo/otelstats-go/e2e/internal/monitor"
	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
	"github.com/otelstatsgo/otelstats-go/internal/test/otlptest"
)

const sampledWaits = "lock.sampled.wait.time"

// runScenario runs a program's scenario. It returns the estimate for the scenario, and the program's own values.
func runScenario(t *testing.T, lock string, command ...string) (g *monitor.Guest, estimate float64, own []float64) {
	g = monitor.Start(t, fixture.Build(t, "cmd/otelstats"), command...)
	pid, _ := g.Ready()
	before := g.Fresh(sampledWaits, pid, "lock.name="+lock)
	g.Proceed()
	_, own = g.Ready()
	return g, g.Fresh(sampledWaits, pid) - before, own
}

// checkEstimate allows an error of a tenth, or of a few samples if the true value is near zero.
func checkEstimate(t *testing.T, what string, estimate, truth float64) {
	t.Helper()
	t.Logf("%s: %.3f s for a true %.3f s", what, estimate, truth)
	fixture.Near(t, what, estimate, truth, max(truth/10, 0.1))
}

func TestPythonWaits(t *testing.T) {
	timer := filepath.Join(t.TempDir(), "timed_waits.so")
	harness.Run(t, "cc", "-shared", "-fPIC", "-o", timer, "../testdata/timed_waits.c", "-ldl")
	for version, jit := range map[string]string{
		"python312": "0", "python313": "0", "python3140": "0", "python314": "1", "python3150": "1", "python315": "0",
	} {
		for _, scenario := range []string{"hold", "spin", "queue"} {
			t.Run(version+" "+scenario, func(t *testing.T) {
				t.Setenv("PYTHON_JIT", jit)
				g, estimate, own := runScenario(t, "gil", "--waits", "env", "LD_PRELOAD="+timer,
					harness.RuntimePath(t, version+"/bin/python3"), "../testdata/gil.py", scenario)
				checkEstimate(t, scenario, estimate, own[0])
				report := g.Finish()
				if scenario == "hold" {
					checkEstimate(t, "render", g.Value(sampledWaits, "code.function.name=__main__.render", "code.line.number=19"), own[1])
					checkEstimate(t, "prüfen", g.Value(sampledWaits, "code.function.name=__main__.prüfen"), own[2])
					fixture.Contains(t, report, ", for the GIL", "__main__.render at gil.py:19, in ")
				}
			})
		}
	}
	for _, version := range []string{"python312", "python313", "python314", "python315"} {
		t.Run(version+" collect", func(t *testing.T) {
			g, _, own := runScenario(t, "gil", "--waits", harness.RuntimePath(t, version+"/bin/python3"), "../testdata/gil.py", "collect")
			g.Finish()
			checkEstimate(t, "the collector", g.Value(sampledWaits, "code.function.name=(garbage collector)"), own[0])
		})
	}
	t.Run("stopped, and then another program", func(t *testing.T) {
		const script = `import os, sys, threading, time
def spin():
    while True: pass
for _ in range(2): threading.Thread(target=spin, daemon=True).start()
print("ready", os.getpid(), flush=True); input()
os.execv(sys.executable, ["python3", "-c", "import os, sys; print('ready', os.getpid(), flush=True); sys.stdin.read()"])`
		g := monitor.Start(t, fixture.Build(t, "cmd/otelstats"), "--waits", harness.RuntimePath(t, "python314/bin/python3"), "-c", script)
		pid, err := strconv.Atoi(g.ReadyWords()[0])
		fixture.Check(t, err)
		fixture.Eventually(t, "a wait", func() bool { return g.Value(sampledWaits) > 0.5 })
		fixture.Check(t, syscall.Kill(pid, syscall.SIGSTOP))
		before := g.Fresh(sampledWaits)
		fixture.Equal(t, "while it is stopped", g.Fresh(sampledWaits), before)
		fixture.Check(t, syscall.Kill(pid, syscall.SIGCONT))
		g.Proceed()
		g.Ready()
		if after := g.Fresh(sampledWaits); after < before {
			t.Errorf("the total fell from %v to %v", before, after)
		}
		g.Finish()
	})
	t.Run("unasked", func(t *testing.T) {
		python := harness.RuntimePath(t, "python314/bin/python3")
		g := monitor.Start(t, fixture.Build(t, "cmd/otelstats"), python, "../testdata/gil.py", "spin")
		g.Ready()
		g.Resource()
		fixture.Equal(t, "the estimate", g.Value(sampledWaits), otlptest.Absent)
		fixture.Check(t, g.Cmd.Process.Signal(syscall.SIGTERM))
		_ = g.Cmd.Wait() // It dies of the signal.
	})
}

func TestPythonWithItsSymbolsInTwoFiles(t *testing.T) {
	python, home := harness.RuntimePath(t, "python314/bin/python3"), harness.Cached(t, "python314")
	check := func(t *testing.T, command ...string) {
		t.Setenv("PYTHON_JIT", "1")
		g, _, own := runScenario(t, "gil", append(append([]string{"--waits"}, command...), "../testdata/gil.py", "collect")...)
		checkEstimate(t, "the collector", g.Value(sampledWaits, "code.function.name=(garbage collector)"), own[0])
		fixture.Equal(t, "names a function", g.Value(sampledWaits, "code.function.name=__main__.render") > 0, true)
		fixture.Equal(t, "jit.enabled", g.Fresh("jit.enabled"), 1)
		g.Finish()
	}
	t.Run("an unused libpython", func(t *testing.T) {
		check(t, "env", "LD_PRELOAD="+home+"/lib/libpython3.14.so", python)
	})
	t.Run("an embedding program", func(t *testing.T) {
		program := filepath.Join(t.TempDir(), "host")
		harness.Run(t, "cc", "-o", program, "../testdata/embed.c", "-I"+home+"/include/python3.14",
			"-L"+home+"/lib", "-Wl,-rpath,"+home+"/lib", "-lpython3.14")
		t.Setenv("PYTHONHOME", home)
		check(t, program)
	})
}

func TestRubyWaits(t *testing.T) {
	for _, version := range harness.Rubies {
		for _, scenario := range []string{"spin", "queue"} {
			t.Run(version+" "+scenario, func(t *testing.T) {
				g, estimate, own := runScenario(t, "gvl", "--waits", harness.RuntimePath(t, version+"/bin/ruby"), "../testdata/gvl.rb", scenario)
				checkEstimate(t, scenario, estimate, own[0])
				g.Finish()
			})
		}
	}
	otelstats := fixture.Build(t, "cmd/otelstats")
	t.Run("stripped", func(t *testing.T) {
		dir := harness.Stripped(t, "ruby", "lib/libruby.so.4.0.*")
		t.Setenv("LD_LIBRARY_PATH", dir+"/lib")
		g := monitor.Start(t, otelstats, "--waits", dir+"/bin/ruby", "../testdata/gvl.rb", "nothing")
		g.Fresh("otelstats.errors", "otelstats.source=waits")
		fixture.Equal(t, "messages", strings.Count(g.Finish(), "the GVL cannot be read (it has been stripped)"), 1)
		fixture.Equal(t, "the estimate", g.Value(sampledWaits), otlptest.Absent)
	})
	t.Run("a second Ractor", func(t *testing.T) {
		g := monitor.Start(t, otelstats, "--waits", harness.RuntimePath(t, "ruby/bin/ruby"), "../testdata/gvl.rb", "ractor")
		g.Fresh(sampledWaits)
		g.Proceed()
		g.Fresh("otelstats.errors", "otelstats.source=waits")
		exports := len(g.History(sampledWaits))
		g.Resource()
		fixture.Equal(t, "exports of the estimate", len(g.History(sampledWaits)), exports)
		fixture.Equal(t, "messages", strings.Count(g.Finish(), "one for each Ractor"), 1)
	})
}

func TestJuliaWaits(t *testing.T) {
	for version, threads := range map[string]string{"julia110": "-t2", "julia112": "-t2,0"} {
		for _, scenario := range []string{"lock", "llvm", "nobody"} {
			t.Run(version+" "+scenario, func(t *testing.T) {
				g, estimate, own := runScenario(t, "codegen", harness.RuntimePath(t, version+"/bin/julia"), threads, "../testdata/stall.jl", scenario)
				checkEstimate(t, scenario, estimate, own[0])
				g.Finish()
				if version == "julia112" && scenario == "lock" {
					checkStall(t, g)
				}
				fixture.Equal(t, "has a long wait", len(longWaits(g)) > 0, scenario != "nobody")
				fixture.Equal(t, "series of exact waits", len(g.Series("lock.wait.duration")), 0)
			})
		}
	}
}

func longWaits(g *monitor.Guest) (long []otlptest.Span) {
	for _, span := range g.Spans("lock.wait codegen", "thread.id=2", "otelstats.time.sampled=true") {
		if span.End.Sub(span.Start) > 150*time.Millisecond {
			long = append(long, span)
		}
	}
	return long
}

func checkStall(t *testing.T, g *monitor.Guest) {
	compile := func(function string) otlptest.Span {
		spans := g.Spans("jit.compile", "code.function.name=Main."+function)
		if len(spans) != 1 || spans[0].Attrs.Has("otelstats.time.inferred=true") {
			t.Fatalf("%s has the spans %v", function, spans)
		}
		return spans[0]
	}
	outer, inner, request, wait := compile("outer"), compile("inner"), compile("request"), longWaits(g)[0]
	fixture.Equal(t, "the parents of the wait and of inner", []string{wait.Parent, inner.Parent}, []string{request.ID, outer.ID})
	fixture.Equal(t, "the wait's links", wait.Links, []string{outer.ID})
	for level, spans := range [][]otlptest.Span{{outer, request}, {inner}} {
		for _, span := range spans {
			fixture.Equal(t, span.Attrs["code.function.name"], span.Attrs["jit.compile.nesting"], strconv.Itoa(level))
		}
	}
	fixture.Near(t, "when inner began", inner.Start.Sub(outer.Start).Seconds(), 0.55, 0.1)
}

func TestJuliaWaitsLieUnderTheirOwnThreadsCompilations(t *testing.T) {
	g := monitor.Start(t, fixture.Build(t, "cmd/otelstats"), harness.RuntimePath(t, "julia112/bin/julia"), "-t3,0", "../testdata/contention.jl")
	g.Finish()
	functions := make(map[string]string)
	for _, span := range g.Spans("jit.compile") {
		functions[span.ID] = span.Attrs["code.function.name"]
	}
	placed := 0
	for _, wait := range g.Spans("lock.wait codegen") {
		own, parent := "Main.on"+wait.Attrs["thread.id"], functions[wait.Parent]
		if strings.HasPrefix(parent, "Main.on") {
			placed++
			fixture.Contains(t, parent, own)
		}
		if holder := wait.Attrs["lock.holder.function"]; strings.HasPrefix(holder, own) {
			t.Errorf("%s waits for its own thread's %s", parent, holder)
		}
	}
	if placed < 3 {
		t.Errorf("only %d waits have a parent", placed)
	}
}

func TestJuliaHasAPointFromBeforeItsProgram(t *testing.T) {
	got := monitor.StartCollector(t, "grpc")
	harness.Run(t, fixture.Build(t, "cmd/otelstats"), "run", "--interval", "1h", harness.RuntimePath(t, "julia112/bin/julia"),
		"-e", "sleep(0.5); @eval f(x) = sort(string.(x)); @eval f([1.0])")
	points := got.History("jit.compile.time")
	if len(points) != 2 || points[0].Value > points[1].Value/2 {
		t.Errorf("the points are %v", points)
	}
}

func TestJuliaSizes(t *testing.T) {
	otelstats := fixture.Build(t, "cmd/otelstats")
	for _, version := range []string{"julia110", "julia112"} {
		julia := harness.RuntimePath(t, version+"/bin/julia")
		t.Run(version, func(t *testing.T) {
			g := monitor.Start(t, otelstats, julia, "../testdata/sizes.jl")
			pid, own := g.Ready()
			fixture.Equal(t, "whether the program sees our variable", own[1], 0)
			fixture.Contains(t, g.Finish(), "Largest methods")
			if _, methods := g.Total("jit.trace.size", pid, "jit.source=jitdump"); methods < 3 {
				t.Errorf("%d methods have a size", methods)
			}
			if version == "julia112" {
				size, err := strconv.ParseFloat(g.Spans("jit.compile", "code.function.name=Main.measured")[0].Attrs["jit.compile.size"], 64)
				fixture.Check(t, err)
				fixture.Equal(t, "the size, rounded up", 16*math.Ceil(size/16), own[0])
			}
		})
		t.Run(version+" with the user's own jitdump", func(t *testing.T) {
			dir := t.TempDir()
			g := monitor.Start(t, otelstats, "env", "ENABLE_JITPROFILING=1", "JITDUMPDIR="+dir, julia, "../testdata/sizes.jl")
			_, own := g.Ready()
			fixture.Equal(t, "whether the program sees its variable", own[1], 1)
			fixture.Contains(t, g.Finish(), "Largest methods")
			dumps, _ := filepath.Glob(dir + "/.debug/jit/*/jit-*.dump")
			fixture.Equal(t, "has kept its dump", len(dumps) > 0, true)
		})
	}
	t.Run("the files do not grow", func(t *testing.T) {
		const methods = 1500
		dir := t.TempDir()
		t.Setenv("TMPDIR", dir)
		g := monitor.Start(t, otelstats, harness.RuntimePath(t, "julia112/bin/julia"), "-O0", "../testdata/sizes.jl", strconv.Itoa(methods))
		g.Ready()
		fixture.Eventually(t, "space to be given back", func() bool {
			length, onDisk := sizesBelow(dir)
			var dump syscall.Stat_t
			files, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", g.Cmd.Process.Pid))
			for _, file := range files {
				if target, _ := os.Readlink(file); strings.Contains(target, "otelstats-jitdump") {
					fixture.Check(t, syscall.Stat(file, &dump))
				}
			}
			return length > 5<<20 && onDisk < 2<<20 && dump.Size > 3<<20 && 512*dump.Blocks < 1<<20
		})
		g.Finish()
		fixture.Equal(t, "has every compilation", g.Value("jit.compilations") > methods, true)
		fixture.Equal(t, "errors", g.Value("otelstats.errors"), otlptest.Absent)
	})
}

func TestJuliaExitsAsItWouldAlone(t *testing.T) {
	// Each method has a long name, so that a few of them make large files.
	const compile = `for i in 1:100; f = Symbol("m", i, "_"^30000); Base.invokelatest((@eval $f(x) = x + $i), 1) end; println("done")`
	const fill = `try write(joinpath(tempdir(), "all"), zeros(UInt8, 80 << 20)) catch end; `
	monitor.StartCollector(t, "grpc")
	otelstats, julia := fixture.Build(t, "cmd/otelstats"), harness.RuntimePath(t, "julia112/bin/julia")
	throughScript := func(t *testing.T, script string, args ...string) string {
		path := filepath.Join(t.TempDir(), "start")
		fixture.Check(t, os.WriteFile(path, []byte("#!/bin/bash\n"+script+" "+julia+` "$@"`), 0o700))
		return harness.RunIn(t, ".", append([]string{otelstats, "run", "--runtime", "julia", path, "-O0"}, args...)...)
	}
	t.Run("the disk fills", func(t *testing.T) {
		fixture.NewMachine(t, "probe") // which skips the test where there are no namespaces
		t.Setenv("TMPDIR", t.TempDir())
		out := harness.RunIn(t, ".", "unshare", "--map-root-user", "--mount", "sh", "-c",
			`mount -t tmpfs -o size=70m tmpfs "$TMPDIR" && exec "$@"`, "sh", otelstats, "run", julia, "-O0", "-e", fill+compile)
		fixture.Contains(t, out, "done", "is full")
	})
	t.Run("a script limits file sizes", func(t *testing.T) {
		fixture.Contains(t, throughScript(t, "ulimit -f 1024; exec", "-e", compile), "done", "ulimit -f")
	})
	t.Run("a script closes its files", func(t *testing.T) {
		out := throughScript(t, `for fd in {3..40}; do eval "exec $fd>&-"; done; exec`, "-e", `println("done")`)
		fixture.Contains(t, out, "done", "no jitdump was found")
	})
	t.Run("a script changes the user", func(t *testing.T) {
		if os.Getuid() != 0 {
			t.Skip("only root can change its user")
		}
		fixture.NewMachine(t, "probe")
		// The runtimes may be in root's home directory, so Julia is mounted where any user can reach it.
		script := `exec unshare --mount sh -c 'mount --bind "${0%/bin/julia}" /mnt && HOME=/ exec setpriv --reuid 65534 /mnt/bin/julia "$@"'`
		fixture.Contains(t, throughScript(t, script, "-e", `println("done")`), "done", "cannot reach")
	})
}

func sizesBelow(dir string) (length, onDisk int64) {
	_ = filepath.Walk(dir, func(_ string, info os.FileInfo, err error) error {
		if err == nil {
			length, onDisk = length+info.Size(), onDisk+512*info.Sys().(*syscall.Stat_t).Blocks
		}
		return nil
	})
	return length, onDisk
}

func TestJuliaThatReportsItsWaitsIsNotSampled(t *testing.T) {
	const forkLine = `#= 900.0 =# precompile(Tuple{typeof(Main.f)}) #= {"nested_levels": 0, "codegen_waiting_time": 800.0} =#`
	trace := filepath.Join(t.TempDir(), "trace.jl")
	julia := harness.RuntimePath(t, "julia110/bin/julia")
	g := monitor.Start(t, fixture.Build(t, "cmd/otelstats"), julia, "--trace-compile="+trace, "-t2", "../testdata/stall.jl", "lock")
	g.Ready()
	// Julia writes at its own offset, so a statement that it had yet to write would replace ours.
	fixture.Eventually(t, "Julia's last statement before it waits for input", func() bool {
		return strings.Contains(string(fixture.Read(t, trace)), "Base.readline), Base.PipeEndpoint")
	})
	file, err := os.OpenFile(trace, os.O_WRONLY|os.O_APPEND, 0)
	fixture.Check(t, err)
	defer file.Close()
	_, err = file.WriteString(forkLine + "\n")
	fixture.Check(t, err)
	fixture.Equal(t, "the exact wait", g.Fresh("lock.wait.duration"), 0.8)
	warmUp, proceeded := max(g.Value(sampledWaits), 0), time.Now() // On a busy machine, the script has waited already.
	g.Proceed()
	g.Ready()
	g.Finish()
	for _, wait := range longWaits(g) {
		fixture.Equal(t, "is a sampled span of the scenario", wait.End.After(proceeded), false)
	}
	fixture.Near(t, "the estimate's rise", max(g.Value(sampledWaits)-warmUp, 0), 0, 0.2)
}
