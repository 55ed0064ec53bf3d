package main

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
	"github.com/otelstatsgo/otelstats-go/internal/test/otlptest"
)

func TestMain(m *testing.M) {
	fixture.RunGuest()
	os.Exit(m.Run())
}

// An endpoint is one test's server, with the environment that leads the test's subprocesses to it.
type endpoint struct {
	*otlptest.Server
	t   *testing.T
	env []string
}

func (e *endpoint) setenv(name, value string) { e.env = append(e.env, name+"="+value) }

func (e *endpoint) command(args ...string) *fixture.Command {
	c := fixture.NewCommand(e.t, args...)
	c.Env = e.env
	return c
}

func (e *endpoint) machine() *fixture.Machine {
	m := fixture.NewMachine(e.t, "one")
	m.Env = e.env
	return m
}

func TestCommand(t *testing.T) {
	otelstats := fixture.Build(t, "cmd/otelstats")
	for name, test := range map[string]func(*testing.T, string, *endpoint){
		"run passes files and the status through":    testPassThrough,
		"run dies as its program did":                testDeathBySignal,
		"run leaves an interrupt to its program":     testInterrupt,
		"run outlives a hanging collector":           testHangingCollector,
		"follow sends what it has read of a backlog": testBacklog,
		"follow obeys the delay of spans":            testSpanDelay,
		"run monitors descendants":                   testDescendants,
		"run adopts orphans":                         testOrphans,
		"run as the first process":                   testFirstProcess,
		"run summarizes many processes":              testReportTotal,
		"attach finds processes":                     testDiscovery,
		"attach leaves a service to run":             testRunAndAttach,
		"attach sends deltas":                        testDeltas,
		"attach outlasts an outage":                  testOutage,
		"attach follows a process to its own tmp":    testPrivateTmp,
		"attach":                     testAttach,
		"follow flushes at a signal": testFollow,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := otlptest.Listen(t, otlptest.Config{})
			test(t, otelstats, &endpoint{server, t, server.Environ()})
		})
	}
}

func testPassThrough(t *testing.T, otelstats string, server *endpoint) {
	cmd := server.command(otelstats, "run", "sh", "-c", `cat; echo "$1" >&2; cat <&3; exit 7`, "sh", "--report a b")
	extra, err := os.Open(fixture.Write(t, filepath.Join(t.TempDir(), "extra"), []byte("three")))
	fixture.Check(t, err)
	defer extra.Close()
	var stderr bytes.Buffer
	cmd.Stdin, cmd.Stderr, cmd.ExtraFiles = strings.NewReader("in\x00\xff"), &stderr, []*os.File{extra}
	stdout, _ := cmd.Output()
	fixture.Equal(t, "result", []any{string(stdout), stderr.String(), cmd.ProcessState.ExitCode()}, []any{"in\x00\xffthree", "--report a b\n", 7})
	fixture.Equal(t, "series for a shell", len(server.Series("jit.memory.usage")), 0)

	fixture.Equal(t, "not found", server.command(otelstats, "run", "no-such-program").Launch().Status(), 127)
	fixture.Equal(t, "not executable", server.command(otelstats, "run", extra.Name()).Launch().Status(), 126)
	script := fixture.Write(t, filepath.Join(t.TempDir(), "script"), []byte("exit 9\n"))
	fixture.Check(t, os.Chmod(script, 0o700))
	fixture.Equal(t, "a script without #!", server.command(otelstats, "run", script).Launch().Status(), 9)

	server.setenv("OTEL_METRICS_EXPORTER", "none")
	for _, flags := range [][]string{{}, {"--endpoint", server.URL}} {
		p := server.command(slices.Concat([]string{otelstats, "run"}, flags, []string{"true"})...).Launch()
		p.Status()
		fixture.Equal(t, fmt.Sprint("warned that nothing is sent, with ", flags), strings.Contains(p.Printed(), "no metrics are sent"), len(flags) == 0)
	}

	server.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "soon")
	fixture.Equal(t, "with bad settings", server.command(otelstats, "run", "true").Launch().Status(), 0)
}

func testOrphans(t *testing.T, otelstats string, server *endpoint) {
	p := server.command(otelstats, "run", "--interval", "20ms", "sh", "-c", `("$0" guest &); exec sleep 600`, os.Args[0]).Launch()
	daemon := p.GuestPID()
	fixture.Eventually(t, "the daemon's memory", func() bool { return server.Value("jit.memory.usage", fmt.Sprint("process.pid=", daemon)) == 1<<20 })
	fixture.Check(t, syscall.Kill(daemon, syscall.SIGTERM))
	fixture.Eventually(t, "the daemon to be reaped", func() bool { return syscall.Kill(daemon, 0) != nil })
	fixture.Check(t, p.Process.Signal(syscall.SIGTERM))
	p.Status()
	fixture.Equal(t, "the program's own end", p.ProcessState.Sys().(syscall.WaitStatus).Signal(), syscall.SIGTERM)
}

func testInterrupt(t *testing.T, otelstats string, server *endpoint) {
	p := server.command(otelstats, "run", os.Args[0], "guest").Launch()
	p.GuestPID()
	fixture.Check(t, p.Process.Signal(syscall.SIGINT))
	p.Await("got interrupt", 1)
	fixture.Check(t, p.Process.Signal(syscall.SIGTERM))
	fixture.Equal(t, "status", p.Status(), 42)
}

func testDeathBySignal(t *testing.T, otelstats string, server *endpoint) {
	for _, s := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL, syscall.SIGSEGV, syscall.SIGPIPE} {
		p := server.command(otelstats, "run", "sh", "-c", fmt.Sprintf("ulimit -c 0; kill -%d $$", s)).Launch()
		p.Status()
		fixture.Equal(t, "signal", p.ProcessState.Sys().(syscall.WaitStatus).Signal(), s)
		fixture.Equal(t, "output", p.Printed(), "")
	}
}

// With a timeout of an hour, this ends only if the exit has a bound of its own.
func testHangingCollector(t *testing.T, otelstats string, server *endpoint) {
	server.Set(otlptest.Hang)
	server.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "3600000")
	p := server.command(otelstats, "run", "--interval", "10ms", "sleep", "0.1").Launch()
	fixture.Equal(t, "status", p.Status(), 0)
	fixture.Contains(t, p.Printed(), "not delivered to "+server.URL)
}

func testDescendants(t *testing.T, otelstats string, server *endpoint) {
	p := server.command(otelstats, "run", "--report", "--interval", "20ms", "sh", "-c", `"$0" guest; read line`, os.Args[0])
	stdin, err := p.StdinPipe()
	fixture.Check(t, err)
	guest := p.Launch().GuestPID()
	is := "process.pid=" + strconv.Itoa(guest)
	fixture.Eventually(t, "the guest's code", func() bool { return server.Value("jit.memory.usage", is, "jit.name=unknown") == 1<<20 })
	fixture.Check(t, syscall.Kill(guest, syscall.SIGTERM))
	fixture.Eventually(t, "its series to retire", func() bool {
		exports, usage := server.History("otelstats.spans.dropped", "error.type=queue_full"), server.History("jit.memory.usage")
		return len(exports) > 2 && usage[len(usage)-1].Time.Before(exports[len(exports)-3].Time)
	})
	fixture.Check(t, stdin.Close())
	p.Status()
	fixture.Equal(t, "series", len(server.Series("jit.memory.usage")), 1)
	fixture.Contains(t, p.Printed(), "Peak JIT memory", "1,048,576")
}

func testAttach(t *testing.T, otelstats string, server *endpoint) {
	target := server.command(os.Args[0], "guest").Launch()
	pid := strconv.Itoa(target.GuestPID())
	perfMap := "/tmp/perf-" + pid + ".map"
	fixture.Write(t, perfMap, []byte("a000 10 a\nb000 1000 b\n"))
	defer os.Remove(perfMap)

	p := server.command(otelstats, "attach", "--interval", "20ms", pid).Launch()
	fixture.Eventually(t, "memory and sizes", func() bool {
		return server.Value("jit.memory.usage", "process.pid="+pid) == 1<<20 && server.Value("jit.trace.size", "process.pid="+pid, "jit.source=perfmap") == 0x1010
	})
	fixture.Write(t, perfMap, []byte("a000 20 a\nb000 2000 b\n")) // written again, as by the JVM
	fixture.Eventually(t, "the new sizes alone", func() bool { return server.Value("jit.trace.size") == 0x2020 })
	fixture.Check(t, target.Process.Signal(syscall.SIGTERM))
	fixture.Equal(t, "statuses", []int{target.Status(), p.Status()}, []int{42, 0})

	gone := server.command(otelstats, "attach", pid).Launch()
	fixture.Equal(t, "status", gone.Status(), 1)
	fixture.Contains(t, gone.Printed(), "there is no process "+pid)

	// The command is to read this process, and lack permission.
	stranger := server.command(otelstats, "attach", strconv.Itoa(os.Getpid()))
	if os.Getuid() == 0 {
		for dir := filepath.Dir(otelstats); dir != os.TempDir(); dir = filepath.Dir(dir) {
			fixture.Check(t, os.Chmod(dir, 0o755))
		}
		stranger.Dir, stranger.SysProcAttr = "/", &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
	} else {
		fixture.Check(t, unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0))
		defer func() { fixture.Check(t, unix.Prctl(unix.PR_SET_DUMPABLE, 1, 0, 0, 0)) }()
	}
	fixture.Equal(t, "status", stranger.Launch().Status(), 1)
	fixture.Contains(t, stranger.Printed(), "no permission to read process")
}

func testFollow(t *testing.T, otelstats string, server *endpoint) {
	for i, s := range []os.Signal{syscall.SIGINT, syscall.SIGTERM} {
		dir := filepath.Join(t.TempDir(), "later")
		p := server.command(otelstats, "export", "--follow", "--interval", "1h", dir).Launch()
		p.Await("does not exist yet", 1)
		fixture.Write(t, filepath.Join(dir, "trace"), fixture.Read(t, fixture.Path(t, "julia/v112_orders_timed.txt")))
		fixture.Check(t, p.Process.Signal(s))
		time.Sleep(time.Millisecond)
		_ = p.Process.Signal(s) // again, as timeout(1) does; it may have ended already
		fixture.Equal(t, "status", p.Status(), 0)
		fixture.Equal(t, "spans", len(server.Spans("jit.compile")), 65*(i+1))
	}
}

const statement = "#= 1.5 ms =# precompile(Tuple{typeof(Main.f), Int64})\n"

func testBacklog(t *testing.T, otelstats string, server *endpoint) {
	server.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "3000")
	trace := fixture.Write(t, filepath.Join(t.TempDir(), "trace.jl"), bytes.Repeat([]byte(statement), 1_000_000))
	p := server.command(otelstats, "export", "--follow", "--interval", "1h", trace).Launch()
	fixture.Eventually(t, "a span", func() bool { return len(server.Spans("jit.compile.batch")) > 0 })
	fixture.Check(t, p.Process.Signal(syscall.SIGTERM))
	fixture.Equal(t, "status", p.Status(), 1)
	fixture.Contains(t, p.Printed(), "interrupted before all was read")
	counted, spans := server.Value("jit.compilations"), float64(len(server.Spans("jit.compile")))
	if counted < spans || spans == 0 {
		t.Errorf("%v compilations were counted, and %v spans sent", counted, spans)
	}
}

func testSpanDelay(t *testing.T, otelstats string, server *endpoint) {
	server.setenv("OTEL_METRIC_EXPORT_INTERVAL", "3600000")
	server.setenv("OTEL_BSP_SCHEDULE_DELAY", "20")
	p := server.command(otelstats, "export", "-")
	stdin, err := p.StdinPipe()
	fixture.Check(t, err)
	p.Launch()
	fmt.Fprint(stdin, statement)
	fixture.Eventually(t, "the span", func() bool { return len(server.Spans("jit.compile")) == 1 })
	fixture.Check(t, stdin.Close())
	fixture.Equal(t, "status", p.Status(), 0)
}
