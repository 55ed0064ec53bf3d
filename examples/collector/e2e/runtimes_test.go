//go:build e2e

package e2e

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
	"github.com/otelstatsgo/otelstats-go/internal/test/otlptest"
)

func runtimePath(t *testing.T, path string) string {
	program, err := exec.LookPath(cached(t, path))
	if err != nil {
		fixture.Missing(t, "run make runtimes: %v", err)
	}
	return program
}

// A guest is a program under "otelstats run". It prints lines of "ready PID FIGURE...".
type guest struct {
	*received
	t      *testing.T
	cmd    *exec.Cmd
	stdin  io.WriteCloser
	stdout *bufio.Scanner
	stderr bytes.Buffer
}

// watch takes further flags of run before the command.
func watch(t *testing.T, otelstats string, command ...string) *guest {
	g := &guest{received: startCollector(t, "grpc"), t: t}
	flags := []string{"run", "--report", "--interval", "100ms", "--exit-timeout", "10s"}
	g.cmd = exec.CommandContext(t.Context(), otelstats, append(flags, command...)...)
	stdout, err := g.cmd.StdoutPipe()
	fixture.Check(t, err)
	g.stdin, err = g.cmd.StdinPipe()
	fixture.Check(t, err)
	g.stdout, g.cmd.Stderr = bufio.NewScanner(stdout), &g.stderr
	fixture.Check(t, g.cmd.Start())
	return g
}

// readyWords returns the words after "ready" in the next line that begins so.
func (g *guest) readyWords() []string {
	g.t.Helper()
	for g.stdout.Scan() {
		if words, ok := strings.CutPrefix(g.stdout.Text(), "ready"); ok {
			return strings.Fields(words)
		}
	}
	g.t.Fatalf("it ended early: %s", g.finish())
	return nil
}

// ready returns the attribute of the process that next says so, and its figures.
func (g *guest) ready() (pid string, figures []float64) {
	g.t.Helper()
	words := g.readyWords()
	for _, word := range words[1:] {
		n, err := strconv.ParseFloat(word, 64)
		fixture.Check(g.t, err)
		figures = append(figures, n)
	}
	return "process.pid=" + words[0], figures
}

// resource returns that of an export which began after this call.
func (g *guest) resource() otlptest.Attrs {
	g.fresh("jit.process.count")
	history := g.History("jit.process.count")
	return history[len(history)-1].Resource
}

func (g *guest) proceed() {
	_, err := io.WriteString(g.stdin, "\n")
	fixture.Check(g.t, err)
}

// fresh returns a metric's value from a collection that began after this call.
func (g *guest) fresh(name string, pairs ...string) float64 {
	g.t.Helper()
	after := time.Now().Add(400 * time.Millisecond) // the probe's record may be 250 ms old
	fixture.Eventually(g.t, fmt.Sprint(name, pairs), func() bool {
		history := g.History(name, pairs...)
		return len(history) > 0 && history[len(history)-1].Time.After(after)
	})
	return g.Value(name, pairs...)
}

// finish ends the program's input, and returns what was written to stderr.
func (g *guest) finish() string {
	g.t.Helper()
	g.stdin.Close()
	if err := g.cmd.Wait(); err != nil {
		g.t.Errorf("%v\n%s", err, &g.stderr)
	}
	return g.stderr.String()
}

func TestRuby(t *testing.T) {
	otelstats, ruby := fixture.Build(t, "cmd/otelstats"), runtimePath(t, "ruby/bin/ruby")
	g := watch(t, otelstats, ruby, "--yjit", "--yjit-perf", "testdata/hot.rb")
	pid, own := g.ready()
	perfMap := "/tmp/perf-" + strings.TrimPrefix(pid, "process.pid=") + ".map"
	defer os.Remove(perfMap)
	fixture.Equal(t, "code_region_size", g.fresh("jit.memory.usage", pid, "jit.name=ruby", "jit.source=procmaps"), own[0])
	fixture.Equal(t, "enabled", g.Value("jit.enabled", pid, "jit.source=yjit"), 1)
	fixture.Contains(t, g.finish(), "Peak JIT memory")
	_, entries := g.Total("jit.trace.size", pid, "jit.name=ruby", "jit.source=perfmap")
	fixture.Equal(t, "perf map entries", int(entries), bytes.Count(fixture.Read(t, perfMap), []byte("\n")))

	off := watch(t, otelstats, ruby, "-e", "sleep 0.5")
	fixture.Equal(t, "hints", strings.Count(off.finish(), "pass --yjit"), 1)
	fixture.Equal(t, "enabled without --yjit", off.Value("jit.enabled"), 0)
}

func TestRubyThatStartsItselfAgain(t *testing.T) {
	const ready = `puts "ready #{$$}"; $stdout.flush; $stdin.gets`
	g := watch(t, fixture.Build(t, "cmd/otelstats"), runtimePath(t, "ruby/bin/ruby"), "-e", ready+`; exec RbConfig.ruby, "--yjit", "-e", ARGV[0]`, ready)
	pid, _ := g.ready()
	fixture.Equal(t, "enabled at first", g.fresh("jit.enabled", pid), 0)
	g.proceed()
	g.ready()
	fixture.Equal(t, "enabled after exec", g.fresh("jit.enabled", pid), 1)
	g.finish()
}

func TestRubyDuringCompaction(t *testing.T) {
	const script = `
		def hot(n) = n + 1
		1000.times { hot(1) }
		puts "ready #{$$}"; $stdout.flush; gets
		stop = Time.now + 3
		GC.compact until Time.now > stop`
	g := watch(t, fixture.Build(t, "cmd/otelstats"), runtimePath(t, "ruby/bin/ruby"), "--yjit", "-e", script)
	pid, _ := g.ready()
	before := g.fresh("jit.memory.usage", pid, "jit.source=procmaps")
	from := len(g.History("jit.memory.usage", pid, "jit.source=procmaps"))
	g.proceed()
	g.finish()
	during := g.History("jit.memory.usage", pid, "jit.source=procmaps")[from:]
	if before == 0 || len(during) < 10 {
		t.Fatalf("%v bytes before, and %d samples since", before, len(during))
	}
	for _, p := range during {
		if p.Value < before {
			t.Errorf("it dipped from %v to %v bytes", before, p.Value)
		}
	}
}

func TestPython(t *testing.T) {
	otelstats := fixture.Build(t, "cmd/otelstats")
	for _, version := range []string{"python314", "python315"} {
		python := runtimePath(t, version+"/bin/python3")
		t.Run(version+" with the JIT off", func(t *testing.T) {
			t.Setenv("PYTHON_JIT", "0")
			g := watch(t, otelstats, python, "testdata/server.py")
			pid, _ := g.ready()
			g.proceed()
			g.ready()
			fixture.Equal(t, "bytes", g.fresh("jit.memory.usage", pid, "jit.name=cpython"), 0)
			fixture.Equal(t, "enabled", g.fresh("jit.enabled", pid), 0)
			fixture.Equal(t, "hints", strings.Count(g.finish(), "PYTHON_JIT=1"), 1)
		})
		t.Run(version+" with perf trampolines", func(t *testing.T) {
			t.Setenv("PYTHON_JIT", "0")
			g := watch(t, otelstats, python, "-X", "perf", "-c", "import os, sys; print('ready', os.getpid(), flush=True); sys.stdin.read()")
			pid, _ := g.ready()
			defer os.Remove("/tmp/perf-" + strings.TrimPrefix(pid, "process.pid=") + ".map")
			fixture.Equal(t, "bytes", g.fresh("jit.memory.usage", pid, "jit.name=cpython"), 0)
			g.finish()
			fixture.Equal(t, "series of sizes", len(g.Series("jit.trace.size")), 0)
		})
		t.Run(version+" forking, behind a shell", func(t *testing.T) {
			t.Setenv("PYTHON_JIT", "1")
			g := watch(t, otelstats, "sh", "-c", `"$0" testdata/server.py; exit`, python)
			usage := func() (string, float64) {
				pid, _ := g.ready()
				return pid, g.fresh("jit.memory.usage", pid, "jit.name=cpython", "jit.source=procmaps")
			}
			_, parent := usage()
			g.proceed()
			first, worker := usage()
			if parent < 10*4096 || worker < parent+50*4096 {
				t.Errorf("the parent has %v bytes for 10 loops, the worker %v for 60", parent, worker)
			}
			g.proceed()
			usage()
			exports := len(g.History("jit.memory.usage", first))
			time.Sleep(500 * time.Millisecond)
			fixture.Equal(t, "hints", strings.Count(g.finish(), "PYTHON_JIT=1"), 0)
			fixture.Equal(t, "points of a worker that has ended", len(g.History("jit.memory.usage", first)), exports)
			fixture.Equal(t, "its last figure", g.Value("jit.memory.usage", first), 0)
			fixture.Equal(t, "series", len(g.Series("jit.memory.usage", "jit.source=procmaps")), 3)
		})
	}
}

func TestNode(t *testing.T) {
	otelstats := fixture.Build(t, "cmd/otelstats")
	for _, version := range []string{"node20", "node", "node24", "node26"} {
		t.Run(version, func(t *testing.T) {
			g := watch(t, otelstats, runtimePath(t, version+"/bin/node"), "testdata/hot.js")
			for i, stage := range []string{"at first", "grown", "with a worker"} {
				if i > 0 {
					g.proceed()
				}
				pid, own := g.ready()
				got := g.fresh("jit.memory.usage", pid, "jit.name=node")
				t.Logf("%s: %.2f of V8's own figure", stage, got/own[0])
				fixture.Near(t, "code "+stage, got, own[0], own[0]/4)
			}
			g.finish()
		})
	}
}

func TestNodePerfMap(t *testing.T) {
	const script = `const pattern = new RegExp("first\nsecond+");
		for (let i = 0; i < 50; i++) pattern.test("first\nsecond");
		console.log(process.pid)`
	node := exec.Command(runtimePath(t, "node26/bin/node"), "--perf-basic-prof", "-e", script)
	node.Dir = t.TempDir() // for its log
	pid, err := node.Output()
	fixture.Check(t, err)
	perfMap := fmt.Sprintf("/tmp/perf-%s.map", bytes.TrimSpace(pid))
	defer os.Remove(perfMap)
	got := startCollector(t, "grpc")
	run(t, fixture.Build(t, "cmd/otelstats"), "export", perfMap)
	_, entries := got.Total("jit.trace.size", "jit.name=node")
	compiled := regexp.MustCompile(`(?m)^\w+ \w+ (JS:[^~]|Eval:[^~]|RegExp\.<)`).FindAll(fixture.Read(t, perfMap), -1)
	fixture.Equal(t, "entries", int(entries), max(len(compiled), 1))
}

func TestJulia(t *testing.T) {
	otelstats := fixture.Build(t, "cmd/otelstats")
	for version, timed := range map[string]bool{"julia112": true, "julia110": false} {
		julia := runtimePath(t, version+"/bin/julia")
		t.Run(version, func(t *testing.T) { testJuliaProfile(t, otelstats, julia, timed) })
		t.Run(version+" exits while the probe is young", func(t *testing.T) {
			startCollector(t, "grpc")
			ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
			defer cancel()
			var all sync.WaitGroup
			for range 4 {
				all.Go(func() {
					for range 10 {
						if out, err := exec.CommandContext(ctx, otelstats, "run", julia, "-e", "1").CombinedOutput(); err != nil {
							t.Errorf("%v\n%s", err, out)
						}
					}
				})
			}
			all.Wait()
		})
		t.Run(version+" with workers", func(t *testing.T) {
			startCollector(t, "grpc")
			run(t, otelstats, "run", julia, "-O", "1", "-p", "1", "-e", "exit(nprocs() - 2)")
		})
		t.Run(version+" has no option that we do not know", func(t *testing.T) {
			startCollector(t, "grpc")
			help, err := exec.Command("sh", "-c", `"$0" --help && "$0" --help-hidden`, julia).Output()
			fixture.Check(t, err)
			command := []string{"run", fixture.Write(t, filepath.Join(t.TempDir(), "julia"), []byte("#!/bin/sh\n"))}
			fixture.Check(t, os.Chmod(command[1], 0o700))
			for _, option := range regexp.MustCompile(`(?m)^ (?:-\w, )?(--\w[\w-]*)`).FindAllSubmatch(help, -1) {
				if name := string(option[1]); name != "--module" { // after which the options are the program's
					command = append(command, name+"=x")
				}
			}
			out, err := exec.Command(otelstats, command...).CombinedOutput()
			if err != nil || len(command) < 40 || bytes.Contains(out, []byte("does not know")) {
				t.Errorf("%v: %v\n%s", command, err, out)
			}
		})
		t.Run(version+" behind a wrapper", func(t *testing.T) {
			script := fixture.Write(t, filepath.Join(t.TempDir(), "entrypoint"), []byte("#!/bin/sh\nexec "+julia+` "$@"`))
			fixture.Check(t, os.Chmod(script, 0o700))
			fixture.Contains(t, watch(t, otelstats, script, "-e", "sleep(0.5)").finish(), "--runtime julia")
			for _, command := range [][]string{{"--runtime", "julia", script}, {"env", "A=b", julia}} {
				got := startCollector(t, "grpc")
				run(t, slices.Concat([]string{otelstats, "run"}, command, []string{"-e", "f(x) = 2x; Base.inferencebarrier(f)(1)"})...)
				if n := got.Value("jit.compilations"); n < 1 || n > 3 { // the probe's own would be a dozen
					t.Errorf("%v has %v compilations", command, n)
				}
			}
		})
		t.Run(version+" with its own trace and no probe", func(t *testing.T) {
			got := startCollector(t, "grpc")
			trace := fixture.Write(t, filepath.Join(t.TempDir(), "own.jl"), []byte("precompile(Tuple{Stale})\n"))
			fixture.Check(t, os.Chtimes(trace, time.Time{}, time.Now().Add(-time.Minute)))
			run(t, otelstats, "run", "--no-probe", julia, "--trace-compile="+trace, "-e", "@noinline f(x) = 2x; f(1); f(1.0)")
			statements := bytes.Count(fixture.Read(t, trace), []byte("precompile("))
			fixture.Equal(t, "statements, and series of the probe", []int{int(got.Value("jit.compilations")), len(got.Series("jit.memory.allocated"))}, []int{max(statements, 2), 0})
		})
	}
}

func testJuliaProfile(t *testing.T, otelstats, julia string, timed bool) {
	const word, trace = 8, "0af7651916cd43dd8448eb211c80319c"
	temporary := t.TempDir()
	t.Setenv("TMPDIR", temporary)
	t.Setenv("TRACEPARENT", "00-"+trace+"-b7ad6b7169203331-01")
	g := watch(t, otelstats, julia, "-t1", "testdata/profile.jl")
	buffer := func(pid string) []float64 {
		is := []string{pid, "sampler.name=julia"}
		return []float64{g.fresh("sampler.buffer.limit", is...) / word, g.Value("sampler.buffer.usage", is...) / word, g.Value("sampler.samples", is...), g.Value("sampler.buffer.full", is...)}
	}

	pid, own := g.ready()
	fixture.Equal(t, "before the buffer is allocated", append(buffer(pid), own...), make([]float64, 5))
	g.proceed()
	_, own = g.ready()
	fixture.Equal(t, "limit, usage, samples and full", buffer(pid), append(own, 1))
	if timed {
		fixture.Eventually(t, "a span while it runs", func() bool { return len(g.Spans("jit.compile", "code.function.name=Main.stage", pid)) > 0 })
		fixture.Equal(t, "trace", g.Spans("jit.compile")[0].Trace, trace)
	}
	g.proceed()
	_, own = g.ready()
	fixture.Contains(t, g.finish(), "samples were lost")

	fixture.Equal(t, "jit_total_bytes", g.Value("jit.memory.allocated", pid, "jit.source=probe"), own[0])
	fixture.Equal(t, "has compile time, spans, and mappings", []bool{g.Value("jit.compile.time") > 0, len(g.Spans("jit.compile.batch")) > 1, len(g.Series("jit.memory.usage")) > 0}, []bool{true, timed, false})
	left, _ := filepath.Glob(filepath.Join(temporary, "*"))
	fixture.Equal(t, "temporary files", left, nil)
}
