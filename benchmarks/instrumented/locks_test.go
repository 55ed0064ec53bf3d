//go:build bench

package instrumented

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"runtime"
	"runtime/trace"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/otelstatsgo/otelstats-go/benchmarks/load"
	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
	"github.com/otelstatsgo/otelstats-go/otelstats"
)

// run names a case after the build that it is in. An uninstrumented one also runs Go's own tools, as peers.
func run(b *testing.B, name string, benchmark func(*testing.B)) {
	as := func(impl string, benchmark func(*testing.B)) {
		b.Run(fmt.Sprintf("case=%s/impl=%s", name, impl), benchmark)
	}
	if otelstats.Hooked() {
		as("instrumented", benchmark)
		return
	}
	as("sync", benchmark)
	as("go-profiles", func(b *testing.B) {
		defer runtime.SetMutexProfileFraction(runtime.SetMutexProfileFraction(1))
		defer runtime.SetBlockProfileRate(0)
		runtime.SetBlockProfileRate(1)
		benchmark(b)
	})
	as("flight-recorder", func(b *testing.B) {
		recorder := trace.NewFlightRecorder(trace.FlightRecorderConfig{})
		fixture.Check(b, recorder.Start())
		defer recorder.Stop()
		b.ResetTimer()
		benchmark(b)
		b.StopTimer()
	})
}

func BenchmarkUncontended(b *testing.B) {
	load.Register(b)
	run(b, "Lock", func(b *testing.B) {
		m := new(sync.Mutex)
		for range b.N {
			m.Lock()
			m.Unlock() //nolint:staticcheck // the empty section is the point
		}
	})
	run(b, "RLock", func(b *testing.B) {
		m := new(sync.RWMutex)
		for range b.N {
			m.RLock()
			m.RUnlock() //nolint:staticcheck // the empty section is the point
		}
	})
	run(b, "RWMutex.Lock", func(b *testing.B) {
		m := new(sync.RWMutex)
		for range b.N {
			m.Lock()
			m.Unlock() //nolint:staticcheck // the empty section is the point
		}
	})
}

func BenchmarkContentionUnderStart(b *testing.B)    { contend(b, load.Start(b)) }
func BenchmarkContentionUnderRegister(b *testing.B) { contend(b, load.Register(b)) }

func contend(b *testing.B, sdk load.SDK) {
	run(b, "nats-server", func(b *testing.B) { fanIn(b, sdk) })
	for _, goroutines := range []int{8, 64} {
		run(b, fmt.Sprint(goroutines, ",goroutines"), func(b *testing.B) {
			defer sdk.ReportCPU(b)()
			load.Contend(b.N, goroutines, new(sync.Mutex))
		})
	}
	run(b, "256,readers", func(b *testing.B) {
		defer sdk.ReportCPU(b)()
		load.ReadHeavy(b, new(sync.RWMutex))
	})
	for _, yield := range []bool{true, false} {
		for _, processors := range []int{2, 8, 64} {
			run(b, fmt.Sprintf("convoy,yield:%t,procs:%d", yield, processors), func(b *testing.B) {
				defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(processors))
				defer sdk.ReportCPU(b)()
				load.Convoy(b.N, new(sync.Mutex), yield)
			})
		}
	}
}

// fanIn sends messages from 32 publishers to one subscriber. The clients write ready-made bytes, so the CPU time is the server's.
func fanIn(b *testing.B, sdk load.SDK) {
	const publishers, batch = 32, 64
	nats, err := server.NewServer(&server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, NoLog: true, NoSigs: true, MaxPending: 1 << 30})
	fixture.Check(b, err)
	nats.Start()
	defer nats.Shutdown()
	if !nats.ReadyForConnections(time.Minute) {
		b.Fatal("the server did not start")
	}
	connect := func(commands string) (net.Conn, *bufio.Reader) {
		conn := dial(b, nats.Addr().String())
		_, _ = io.WriteString(conn, `CONNECT {"verbose":false}`+"\r\n"+commands+"PING\r\n")
		replies := bufio.NewReader(conn)
		for line := ""; line != "PONG\r\n"; {
			line, err = replies.ReadString('\n')
			fixture.Check(b, err)
		}
		return conn, replies
	}
	payload := string(bytes.Repeat([]byte("x"), 128))
	published := bytes.Repeat([]byte("PUB in 128\r\n"+payload+"\r\n"), batch)
	batches := b.N/(publishers*batch) + 1
	_, delivered := connect("SUB in 1\r\n")
	var connections []net.Conn
	for range publishers {
		conn, _ := connect("")
		connections = append(connections, conn)
	}

	defer sdk.ReportCPU(b)()
	for _, conn := range connections {
		go func() {
			for range batches {
				_, _ = conn.Write(published) // a failure shows as a missing delivery
			}
		}()
	}
	_, err = io.CopyN(io.Discard, delivered, int64(publishers*batches*batch*len("MSG in 1 128\r\n"+payload+"\r\n")))
	fixture.Check(b, err)
}

func dial(b *testing.B, address string) net.Conn {
	conn, err := net.Dial("tcp", address)
	fixture.Check(b, err)
	fixture.Check(b, conn.SetDeadline(time.Now().Add(time.Minute)))
	b.Cleanup(func() { conn.Close() })
	return conn
}

// BenchmarkColdBuild builds nats-server from an empty cache. Its times are the CPU time of all the tools.
func BenchmarkColdBuild(b *testing.B) {
	for impl, goCommand := range map[string][]string{"sync": {"go"}, "instrumented": {fixture.Build(b, "cmd/otelstats"), "go"}} {
		b.Run("case=nats-server/impl="+impl, func(b *testing.B) {
			var cpu time.Duration
			for b.Loop() {
				cmd := exec.Command(goCommand[0], append(goCommand[1:], "build", "-o", os.DevNull, "github.com/nats-io/nats-server/v2")...)
				cmd.Env = append(os.Environ(), "GOCACHE="+b.TempDir())
				if out, err := cmd.CombinedOutput(); err != nil {
					b.Fatalf("%v\n%s", err, out)
				}
				cpu += cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
			}
			b.ReportMetric(float64(cpu)/float64(b.N), "ns/op")
		})
	}
}
