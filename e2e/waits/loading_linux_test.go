package waits

import (
	"bufio"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/otelstatsgo/otelstats-go/e2e/internal/harness"
	"github.com/otelstatsgo/otelstats-go/internal/agent/peek"
	"github.com/otelstatsgo/otelstats-go/internal/agent/runtimes"
	"github.com/otelstatsgo/otelstats-go/internal/agent/runtimes/cpython"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/mappings"
	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
)

func TestTheGILIsFoundWithMappingsFromBeforeLibcWasLoaded(t *testing.T) {
	python := exec.CommandContext(t.Context(), harness.RuntimePath(t, "python314/bin/python3"),
		"-c", "import signal; print(flush=True); signal.pause()")
	stdout, err := python.StdoutPipe()
	fixture.Check(t, err)
	fixture.Check(t, python.Start())
	t.Cleanup(func() { _ = python.Wait() }) // The context kills it.
	fixture.Equal(t, "has started", bufio.NewScanner(stdout).Scan(), true)

	dir := fmt.Sprint("/proc/", python.Process.Pid)
	all, err := mappings.Of(dir)
	fixture.Check(t, err)
	early := slices.DeleteFunc(slices.Clone(all), func(m mappings.Mapping) bool { return strings.Contains(m.Path, "/libc.so") })
	fixture.Equal(t, "had libc", len(early) < len(all), true)
	target := &runtimes.Target{Runtime: cpython.Runtime, Dir: dir, Executable: "python3.14", Mappings: early}
	fixture.Check(t, target.WithMemory(func(m *peek.Memory) { cpython.Runtime.Lock.Find(target, m) }))
}
