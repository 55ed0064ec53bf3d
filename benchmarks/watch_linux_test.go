package benchmarks

import (
	"bufio"
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
	"github.com/otelstatsgo/otelstats-go/internal/test/otlptest"
)

// pythonWorkers all end when their input does.
const pythonWorkers = `
import json, os, ssl, sys
for i in range(100000): pass
parent = all(os.fork() for _ in range(69))
if parent: print("ready", flush=True)
sys.stdin.read()
`

// startRuntime returns the pid of a program once it has printed a line. It ends when its input does, with the test.
func startRuntime(t *testing.T, program string, args ...string) string {
	cmd := exec.Command(filepath.Join(os.Getenv("OTELSTATS_CACHE"), program), args...)
	cmd.Env = append(os.Environ(), "PYTHON_JIT=1")
	input, err := cmd.StdinPipe()
	fixture.Check(t, err)
	output, err := cmd.StdoutPipe()
	fixture.Check(t, err)
	fixture.Check(t, cmd.Start())
	t.Cleanup(func() { input.Close(); fixture.Check(t, cmd.Wait()) })
	bufio.NewScanner(output).Scan()
	return strconv.Itoa(cmd.Process.Pid)
}

// TestWatching reports what attach costs for 100 processes of four runtimes, at the default interval and from its start.
func TestWatching(t *testing.T) {
	const length, programs = time.Minute, "../examples/collector/e2e/testdata/"
	if *soak == 0 {
		t.Skip("run make runtimes soak")
	}
	server, otelstats := otlptest.Start(t, otlptest.Config{}), fixture.Build(t, "cmd/otelstats")
	pids := []string{startRuntime(t, "python314/bin/python3", "-c", pythonWorkers)}
	for range 5 {
		pids = append(pids, startRuntime(t, "jdk25/bin/java", programs+"Hot.java"))
		for range 2 {
			pids = append(pids, startRuntime(t, "node26/bin/node", "-e", "console.log(); process.stdin.resume()"))
		}
		for range 3 {
			pids = append(pids, startRuntime(t, "ruby/bin/ruby", "--yjit", programs+"hot.rb"))
		}
	}

	attach := exec.Command(otelstats, append([]string{"attach"}, pids...)...)
	fixture.Check(t, attach.Start())
	time.Sleep(length)
	_, peak, _ := bytes.Cut(fixture.Read(t, fmt.Sprintf("/proc/%d/status", attach.Process.Pid)), []byte("VmHWM:"))
	fixture.Check(t, attach.Process.Signal(syscall.SIGTERM))
	fixture.Check(t, attach.Wait())
	fixture.Equal(t, "series", len(server.Series("jit.memory.usage", "jit.source=procmaps")), 100)
	cpu := attach.ProcessState.UserTime() + attach.ProcessState.SystemTime()
	t.Logf("%.2f%% of one core, %s kB at most", 100*cpu.Seconds()/length.Seconds(), strings.Fields(string(peak))[0])
}
