package benchmarks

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

	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
	"github.com/otelstatsgo/otelstats-go/internal/test/otlptest"
)

// Each of these programs prints a line when it is ready. With an argument of 1, it then keeps touching new memory, as a busy service does.
const (
	pythonServer = `
import json, mmap, os, ssl, sys, time
def work():
    for i in range(100000): pass
work()
if all(os.fork() for _ in range(int(sys.argv[1]) - 1)): print("ready", flush=True)
while True:
    time.sleep(2)
    if sys.argv[2] == "1": mmap.mmap(-1, 4096).write(b"x")`
	nodeServer = `const heap = Array.from({length: 1e6}, (_, i) => ({i}));
console.log("ready"); setInterval(() => process.argv[1] == "1" && Buffer.alloc(1 << 26).fill(1, 0, 1), 2000)`
	rubyServer = `def work(n) = n + 1
1000.times { work(1) }; puts "ready"; $stdout.flush
loop { sleep 2; ("x" * 40_000_000).clear if ARGV[0] == "1" }`
	javaServer = `public class Server {
	static byte[] last;
	public static void main(String[] args) throws Exception {
		for (System.out.println("ready"); ; Thread.sleep(2000)) {
			for (int i = 0; args[0].equals("1") && i < 200; i++) last = String.format("%20000d", i).getBytes();
		}
	}
}`
)

// TestMonitoring reports the overhead of "attach --all" at the default interval, on a host with 2,000 processes.
// Of those, 70 are CPython, 15 Ruby, 10 Node and 5 the JVM.
func TestMonitoring(t *testing.T) {
	if *soak == 0 {
		t.Skip("run make runtimes soak")
	}
	t.Run("37 services, idle", func(t *testing.T) { testMonitoring(t, 7, "0") })
	t.Run("37 services, busy", func(t *testing.T) { testMonitoring(t, 7, "1") })
	t.Run("100 services, busy", func(t *testing.T) { testMonitoring(t, 70, "1") })
}

func testMonitoring(t *testing.T, pythonServices int, busy string) {
	server, otelstats := otlptest.Start(t, otlptest.Config{}), fixture.Build(t, "cmd/otelstats")
	host := fixture.NewMachine(t, "host")
	start := func(times int, program string, args ...string) {
		for range times {
			host.Start(append([]string{filepath.Join(os.Getenv("OTELSTATS_CACHE"), program)}, args...)...).Ready()
		}
	}
	t.Setenv("PYTHON_JIT", "1")
	host.Start("sh", "-c", "for i in $(seq 1896); do sleep 7200 & done; echo ready; wait").Ready()
	start(pythonServices, "python314/bin/python3", "-c", pythonServer, fmt.Sprint(70/pythonServices), busy)
	start(15, "ruby/bin/ruby", "--yjit", "-e", rubyServer, busy)
	start(10, "node26/bin/node", "-e", nodeServer, busy)
	start(5, "jdk25/bin/java", fixture.Write(t, filepath.Join(t.TempDir(), "Server.java"), []byte(javaServer)), busy)

	attach := host.Start(otelstats, "attach", "--all")
	length := max(*soak*3/10, 2*time.Minute)
	time.Sleep(time.Minute)
	first := cpuTime(t, attach.PID)
	time.Sleep(length - time.Minute)
	whole := cpuTime(t, attach.PID)
	_, peak, _ := bytes.Cut(fixture.Read(t, fmt.Sprintf("/proc/%d/status", attach.PID)), []byte("VmHWM:"))
	fixture.Equal(t, "status", attach.Stop(syscall.SIGTERM).ExitCode(), 0)

	fixture.Equal(t, "processes", len(server.Series("jit.memory.committed", "jit.source=procmaps")), 100)
	fixture.Equal(t, "services", len(server.Series("jit.process.count")), pythonServices+30)
	exports := int64(len(server.History("jit.process.count")) / (pythonServices + 30))
	t.Logf("%d bytes of OTLP for each export", server.MetricBytes.Load()/exports)
	t.Logf("%.2f%% of one core in the first minute, and %.2f%% after it; %s kB at most",
		100*first.Seconds()/60, 100*(whole-first).Seconds()/(length-time.Minute).Seconds(), strings.Fields(string(peak))[0])
}

// cpuTime sums the time that a process's threads have run. Go does not end its threads.
func cpuTime(t *testing.T, pid int) (total time.Duration) {
	threads, err := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pid))
	fixture.Check(t, err)
	for _, thread := range threads {
		var ran time.Duration
		_, err := fmt.Sscan(string(fixture.Read(t, thread)), &ran)
		fixture.Check(t, err)
		total += ran
	}
	return total
}

// Each of these has three threads that take turns at some work. It prints how much CPU time each round of that took.
const busyPython = `
import sys, threading, time
def work():
    for _ in range(40):
        sum(i * i for i in range(20000))
        time.sleep(float(sys.argv[1]))
print("ready", flush=True)
while True:
    began, threads = time.process_time(), [threading.Thread(target=work) for _ in range(3)]
    for t in threads: t.start()
    for t in threads: t.join()
    if sys.argv[1] == "0": print("ready", time.process_time() - began, flush=True)`

// TestMonitoringWaits reports the overhead of --waits, in otelstats and in the monitored program.
func TestMonitoringWaits(t *testing.T) {
	if *soak == 0 {
		t.Skip("run make runtimes soak")
	}
	otlptest.Start(t, otlptest.Config{})
	otelstats, python := fixture.Build(t, "cmd/otelstats"), filepath.Join(os.Getenv("OTELSTATS_CACHE"), "python314/bin/python3")
	for _, processes := range []int{1, 50} {
		t.Run(fmt.Sprint(processes, " busy"), func(t *testing.T) {
			host := fixture.NewMachine(t, "host")
			for range processes {
				host.Start(python, "-c", busyPython, "0.001").Ready()
			}
			share := func(flags ...string) float64 {
				const length = 20 * time.Second
				attach := host.Start(append([]string{otelstats, "attach", "--match", "import sys"}, flags...)...)
				defer attach.Stop(syscall.SIGTERM)
				time.Sleep(5 * time.Second)
				before := cpuTime(t, attach.PID)
				time.Sleep(length)
				return 100 * (cpuTime(t, attach.PID) - before).Seconds() / length.Seconds()
			}
			sampling := share("--waits") - share()
			t.Logf("sampling takes %.2f%% of one core", sampling)
			if sampling > 2 {
				t.Error("that is over its budget")
			}
		})
	}
	t.Run("the program's own CPU time", func(t *testing.T) {
		host := fixture.NewMachine(t, "host")
		program := host.Start(python, "-c", busyPython, "0")
		program.Ready()
		var ratios []float64
		rounds := func() (seconds float64) {
			for range 5 {
				took, err := strconv.ParseFloat(program.Ready()[0], 64)
				fixture.Check(t, err)
				seconds += took
			}
			return seconds
		}
		for range 15 {
			alone := rounds()
			attach := host.Start(otelstats, "attach", "--match", "import sys", "--waits")
			ratios = append(ratios, rounds()/alone)
			attach.Stop(syscall.SIGTERM)
		}
		slices.Sort(ratios)
		t.Logf("it is %.3f times that without sampling, from %.3f to %.3f", ratios[len(ratios)/2], ratios[0], ratios[len(ratios)-1])
	})
}
