package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
	"github.com/otelstatsgo/otelstats-go/internal/test/otlptest"
)

// bytesByService sums the latest values, as a backend would.
func bytesByService(server *endpoint) map[string]float64 {
	sums := make(map[string]float64)
	for _, p := range server.Series("jit.memory.usage") {
		sums[p.Resource["service.name"]] += p.Value
	}
	return sums
}

func awaitBytes(t *testing.T, server *endpoint, want map[string]float64) {
	t.Helper()
	fixture.Eventually(t, fmt.Sprint(want), func() bool { return fmt.Sprint(bytesByService(server)) == fmt.Sprint(want) })
}

func startGuest(m *fixture.Machine, name string) *fixture.Guest {
	g := m.Start("env", "OTEL_SERVICE_NAME="+name, "PASSWORD=s3cret", os.Args[0], "guest", name, "--token=s3cret")
	g.Ready()
	return g
}

func testDiscovery(t *testing.T, otelstats string, server *endpoint) {
	m := server.machine()
	attach := m.Start("sh", "-c", `"$0" attach --interval 20ms --match 'guest (shop|web)'; exit`, otelstats)
	fixture.Eventually(t, "a message", func() bool { return strings.Contains(attach.Stderr(), "found no process with a JIT yet") })

	shop := startGuest(m, "shop")
	startGuest(m, "web")
	startGuest(m, "other")
	awaitBytes(t, server, map[string]float64{"shop": fixture.GuestBytes, "web": fixture.GuestBytes})
	shop.Stop(syscall.SIGTERM)
	awaitBytes(t, server, map[string]float64{"shop": 0, "web": fixture.GuestBytes})
	startGuest(m, "shop")
	awaitBytes(t, server, map[string]float64{"shop": fixture.GuestBytes, "web": fixture.GuestBytes})

	// A monitor outside the machine knows the same instances, and so adds just one.
	outside := server.command(otelstats, "attach", "--interval", "20ms", "--all", "--root-path", m.Root()).Launch()
	awaitBytes(t, server, map[string]float64{"shop": fixture.GuestBytes, "web": fixture.GuestBytes, "other": fixture.GuestBytes})
	fixture.Check(t, outside.Process.Signal(syscall.SIGTERM))
	fixture.Equal(t, "status", outside.Status(), 0)
	fixture.Contains(t, outside.Printed(), "found 3 services (other, shop, web)")
	if all := fmt.Sprint(server.Series("jit.memory.usage")); len(server.Series("jit.memory.usage")) != 4 || strings.Contains(all, "s3cret") {
		t.Errorf("the series are %s", all)
	}
}

func testRunAndAttach(t *testing.T, otelstats string, server *endpoint) {
	m := server.machine()
	m.Start("env", "OTEL_SERVICE_NAME=exported", otelstats, "run", "--interval", "20ms", os.Args[0], "guest").Ready()
	m.Start("env", "OTEL_SERVICE_NAME=silent", "OTEL_METRICS_EXPORTER=none", otelstats, "run", os.Args[0], "guest").Ready()
	// The agent is outside the machine, so it would give the same process another pid.
	agent := server.command(otelstats, "attach", "--interval", "20ms", "--all", "--root-path", m.Root()).Launch()
	awaitBytes(t, server, map[string]float64{"exported": fixture.GuestBytes, "silent": fixture.GuestBytes})
	fixture.Check(t, agent.Process.Signal(syscall.SIGTERM))
	fixture.Equal(t, "status", agent.Status(), 0)
	fixture.Contains(t, agent.Printed(), "found 1 service (silent)", "so that they count once")
}

func testDeltas(t *testing.T, otelstats string, server *endpoint) {
	server.setenv("OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE", "delta")
	host := fixture.NewHost(t, "one")
	host.Put(fixture.Process{PID: 7, Command: "node|web.js", Code: 1})
	// The process is older than the monitor, so an earlier one may have sent what is there already.
	perfMap, err := os.Create(filepath.Join(host.Dir(7), "root/tmp/perf-7.map"))
	fixture.Check(t, err)
	defer perfMap.Close()
	fmt.Fprintln(perfMap, "b0000 700 old")
	p := server.command(otelstats, "attach", "--interval", "10ms", "--root-path", host.Path, "7").Launch()
	fixture.Eventually(t, "an export", func() bool { return len(server.History("jit.memory.usage")) > 0 })
	fmt.Fprintln(perfMap, "a0000 10 new")
	fixture.Eventually(t, "some exports", func() bool { return server.Value("jit.trace.size") > 0 })
	host.End(7)
	fixture.Equal(t, "status", p.Status(), 0)
	fixture.Equal(t, "the sum of the deltas", server.Value("jit.trace.size"), 0x10)
	fixture.Equal(t, "memory is a delta", server.History("jit.memory.usage")[0].Delta, false)
}

func testOutage(t *testing.T, otelstats string, server *endpoint) {
	server.setenv("OTEL_EXPORTER_OTLP_TIMEOUT", "200")
	host := fixture.NewHost(t, "one")
	host.Put(fixture.Process{PID: 7, Command: "node|a.js", Code: 1}, fixture.Process{PID: 8, Command: "node|b.js", Code: 1})
	server.command(otelstats, "attach", "--interval", "10ms", "--root-path", host.Path, "--all").Launch()
	awaitBytes(t, server, map[string]float64{"a.js": 4096, "b.js": 4096})
	server.Set(otlptest.Hang)
	host.End(7)
	fixture.Eventually(t, "failed exports", func() bool { return server.Refused.Load() > 4 })
	server.Set(otlptest.Healthy)
	awaitBytes(t, server, map[string]float64{"a.js": 0, "b.js": 4096})
}

func testPrivateTmp(t *testing.T, otelstats string, server *endpoint) {
	const script = `read line; exec 3<"$0"; mount -t tmpfs tmpfs /tmp; echo "a0000 10 a" >/tmp/perf-$$.map; exec /proc/self/fd/3 guest`
	m := server.machine()
	guest := m.Start("unshare", "--mount", "sh", "-c", script, os.Args[0])
	server.command(otelstats, "attach", "--interval", "10ms", fmt.Sprint(guest.PID)).Launch()
	fixture.Eventually(t, "an export", func() bool { return len(server.History("otelstats.spans.dropped")) > 0 })
	fixture.Check(t, guest.Stdin.Close())
	fixture.Eventually(t, "the sizes", func() bool { return server.Value("jit.trace.size") == 0x10 })
}

func testFirstProcess(t *testing.T, otelstats string, server *endpoint) {
	const script = `for i in $(seq 20); do (true &); done; ("$0" guest &); read line
		while grep -qs '^State:.Z' /proc/[0-9]*/status; do sleep 0.01; done; echo "parent $PPID"; exit 7`
	fixture.NewMachine(t, "probe") // which skips the test where there are no namespaces
	p := server.command("unshare", "--map-root-user", "--pid", "--mount-proc", "--kill-child", otelstats, "run", "--interval", "20ms", "sh", "-c", script, os.Args[0])
	stdin, err := p.StdinPipe()
	fixture.Check(t, err)
	p.Launch()
	awaitBytes(t, server, map[string]float64{filepath.Base(os.Args[0]): fixture.GuestBytes})
	fixture.Check(t, stdin.Close())
	p.Await("parent 1\n", 1)
	fixture.Equal(t, "status", p.Status(), 7)
	fixture.Contains(t, p.Printed(), "continues to monitor it")
	own, monitored := server.History("otelstats.spans.dropped"), server.History("jit.memory.usage")
	fixture.Equal(t, "the resource of run's own metrics", own[len(own)-1].Resource, monitored[0].Resource)
}

func testReportTotal(t *testing.T, otelstats string, server *endpoint) {
	m := server.machine()
	run := m.Start(otelstats, "run", "--report", "--interval", "20ms", "sh", "-c", `for i in $(seq 12); do "$0" guest & done; read line`, os.Args[0])
	fixture.Eventually(t, "all of them", func() bool {
		return slices.ContainsFunc(server.History("jit.process.count"), func(p otlptest.Point) bool { return p.Value == 12 })
	})
	run.Stop(syscall.SIGTERM)
	fixture.Contains(t, run.Stderr(), "The peaks of 12 processes add up to 12582912 bytes.\nThe table omits the smallest 2.")
}
