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

// hundredWorkers all end when their input does.
const hundredWorkers = `
import json, os, ssl, sys
for i in range(100000): pass
parent = all(os.fork() for _ in range(99))
if parent: print("ready", flush=True)
sys.stdin.read()
`

// TestWatching reports what attach costs for 100 Python processes, at the default interval and from its start.
func TestWatching(t *testing.T) {
	const length = time.Minute
	if *soak == 0 {
		t.Skip("run make runtimes soak")
	}
	server, otelstats := otlptest.Start(t, otlptest.Config{}), fixture.Build(t, "cmd/otelstats")
	python := exec.Command(filepath.Join(os.Getenv("OTELSTATS_CACHE"), "python314/bin/python3"), "-c", hundredWorkers)
	python.Env = append(os.Environ(), "PYTHON_JIT=1")
	input, err := python.StdinPipe()
	fixture.Check(t, err)
	output, err := python.StdoutPipe()
	fixture.Check(t, err)
	fixture.Check(t, python.Start())
	defer func() { input.Close(); fixture.Check(t, python.Wait()) }()
	bufio.NewScanner(output).Scan()

	attach := exec.Command(otelstats, "attach", strconv.Itoa(python.Process.Pid))
	fixture.Check(t, attach.Start())
	time.Sleep(length)
	_, peak, _ := bytes.Cut(fixture.Read(t, fmt.Sprintf("/proc/%d/status", attach.Process.Pid)), []byte("VmHWM:"))
	fixture.Check(t, attach.Process.Signal(syscall.SIGTERM))
	fixture.Check(t, attach.Wait())
	fixture.Equal(t, "series", len(server.Series("jit.memory.usage", "jit.name=cpython")), 100)
	cpu := attach.ProcessState.UserTime() + attach.ProcessState.SystemTime()
	t.Logf("%.2f%% of one core, %s kB at most", 100*cpu.Seconds()/length.Seconds(), strings.Fields(string(peak))[0])
}
