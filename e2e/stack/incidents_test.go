package stack

import (
	"bufio"
	"context"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/otelstatsgo/otelstats-go/e2e/internal/harness"
	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
)

// startIncidents starts services that look healthy without the runtimes' own values, and their healthy twins.
func (s *stack) startIncidents(t *testing.T, otelstats string) {
	ruby, python := harness.RuntimePath(t, "ruby/bin/ruby"), harness.RuntimePath(t, "python314/bin/python3")
	attachTo(t, otelstats, "full-ruby", ruby, "--yjit-mem-size=1", "../testdata/yjit.rb")
	attachTo(t, otelstats, "forking-ruby", ruby, "-e",
		`fork { RubyVM::YJIT.enable; puts "ready"; $stdout.flush; $stdin.read }; Process.wait`)
	attachToJVM(t, otelstats, "half-full", "-Xcomp", "-XX:TieredStopAtLevel=1", "-XX:+SegmentedCodeCache",
		"-XX:ReservedCodeCacheSize=16m", "-XX:NonNMethodCodeHeapSize=10m", "-XX:-UseCodeCacheFlushing")
	attachTo(t, otelstats, "thrashing", harness.Thrashing(t)...)

	const idle = "import sys; print('ready', flush=True); sys.stdin.read()"
	attachTo(t, otelstats, "never-on", "env", "PYTHON_JIT=0", python, "-c", idle)
	const version = "OTEL_RESOURCE_ATTRIBUTES=service.version="
	stop := attachTo(t, otelstats, "deployed", "env", "PYTHON_JIT=1", version+"1", python, "-c", idle)
	s.expectOnly(t, `jit_enabled{job="deployed"} == 1`, "job=deployed")
	stop()
	attachTo(t, otelstats, "deployed", "env", "PYTHON_JIT=0", version+"2", python, "-c", idle)
	attachTo(t, otelstats, "compiling", "env", "PYTHON_JIT=1", "PYTHONDONTWRITEBYTECODE=1", python, "../testdata/server.py")
}

// attachToJVM starts a JVM, and monitors it from the time that it is ready until the test ends.
func attachToJVM(t *testing.T, otelstats, service string, flags ...string) {
	attachTo(t, otelstats, service, slices.Concat([]string{harness.RuntimePath(t, "jdk25/bin/java")}, flags, []string{"../testdata/Hot.java"})...)
}

// attachTo does that for any program. It returns a function that ends the program early.
func attachTo(t *testing.T, otelstats, service string, command ...string) (stop func()) {
	ctx, stop := context.WithCancel(t.Context())
	program := exec.CommandContext(ctx, command[0], command[1:]...)
	_, err := program.StdinPipe()
	fixture.Check(t, err)
	stdout, err := program.StdoutPipe()
	fixture.Check(t, err)
	program.Cancel = func() error { return program.Process.Signal(syscall.SIGTERM) } // so that it removes its files
	fixture.Check(t, program.Start())
	t.Cleanup(func() { _ = program.Wait() })
	for lines := bufio.NewScanner(stdout); lines.Scan() && !strings.HasPrefix(lines.Text(), "ready"); {
		continue
	}
	harness.Background(t, otelstats, "attach", "--service-name", service, "--interval", "1s", "--waits", strconv.Itoa(program.Process.Pid))
	return stop
}
