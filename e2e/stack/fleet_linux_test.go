package stack

import (
	"context"
	"fmt"
	"maps"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/otelstatsgo/otelstats-go/e2e/internal/harness"
	"github.com/otelstatsgo/otelstats-go/e2e/internal/monitor"
	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
)

// A host is a machine with three services: gunicorn with two workers, Node and a JVM.
type host struct {
	*fixture.Machine
	t          *testing.T
	name       string
	socket     string
	shop, java *fixture.Guest
	node       *fixture.Guest
	nodeBytes  float64 // V8's own value
	cacheLimit float64
}

func startHost(t *testing.T, name string, cacheMiB int) *host {
	h := &host{Machine: fixture.NewMachine(t, name), t: t, name: name, socket: filepath.Join(t.TempDir(), "s"), cacheLimit: float64(cacheMiB << 20)}
	// With setproctitle installed, gunicorn writes over the environment that the kernel shows.
	h.shop = h.Start("env", "OTEL_SERVICE_NAME=shop", "PYTHON_JIT=1", "PYTHONDONTWRITEBYTECODE=1", "HOME="+t.TempDir(), harness.RuntimePath(t, "gunicorn/bin/gunicorn"),
		"--workers=2", "--no-control-socket", "--max-requests=1", "--bind=unix:"+h.socket, "--chdir=../testdata", "shop")
	h.shop.Ready()
	h.shop.Ready()
	h.java = h.Start(harness.RuntimePath(t, "jdk25/bin/java"), fmt.Sprintf("-XX:ReservedCodeCacheSize=%dm", cacheMiB), "../testdata/Hot.java")
	h.java.Ready()
	h.startNode()
	return h
}

func (h *host) startNode() {
	h.node = h.Start(harness.RuntimePath(h.t, "node26/bin/node"), "../testdata/hot.js")
	var err error
	h.nodeBytes, err = strconv.ParseFloat(h.node.Ready()[1], 64)
	fixture.Check(h.t, err)
}

// recycleWorker makes a request, after which its worker ends and another starts.
func (h *host) recycleWorker() {
	client := http.Client{Transport: &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) { return net.Dial("unix", h.socket) }}}
	response, err := client.Get("http://shop/")
	fixture.Check(h.t, err)
	fixture.Check(h.t, response.Body.Close())
	h.shop.Ready()
}

var anonymousCode = regexp.MustCompile(`(?m)^(\w+)-(\w+) r.xp 00000000 00:00 0 *(\[anon:.*)?$`)

// codeOf adds up the anonymous code of a process and its children, as a person would from their maps files.
func codeOf(t *testing.T, pid string) (bytes float64) {
	for _, m := range anonymousCode.FindAllSubmatch(fixture.Read(t, "/proc/"+pid+"/maps"), -1) {
		start, _ := strconv.ParseUint(string(m[1]), 16, 64)
		end, _ := strconv.ParseUint(string(m[2]), 16, 64)
		bytes += float64(end - start)
	}
	for child := range strings.FieldsSeq(string(fixture.Read(t, "/proc/"+pid+"/task/"+pid+"/children"))) {
		bytes += codeOf(t, child)
	}
	return bytes
}

// A fleet is hosts whose agents send to one gateway.
type fleet struct {
	*stack
	t     *testing.T
	hosts []*host
}

// await waits for a fresh value of each service that is right, in a plain sum over all that Prometheus has.
// It returns the instance in each row of the dashboard's table, by host and service.
func (f *fleet) await(stage string) (instances map[string]string) {
	t, began := f.t, time.Now()
	t.Helper()
	byService := func(expr string) map[string]float64 {
		values := make(map[string]float64)
		for _, s := range f.query(t, "sum by (host_name, job) ("+expr+" * on (job, instance) group_left (host_name) target_info)") {
			values[s.Metric["host_name"]+" "+s.Metric["job"]] = s.number()
		}
		return values
	}
	var got, want map[string]float64
	defer func() {
		if t.Failed() {
			t.Logf("%s: got %v, want %v", stage, got, want)
		}
	}()
	fixture.Eventually(t, stage, func() bool {
		fresh := f.query(t, fmt.Sprintf("timestamp(jit_process_count) > %f and jit_process_count > 0", float64(began.UnixMilli())/1000))
		got, want = byService(`jit_memory_committed_bytes{jit_source="procmaps"}`), make(map[string]float64)
		for _, h := range f.hosts {
			want[h.name+" shop"] = codeOf(t, strconv.Itoa(h.shop.PID))
			want[h.name+" Hot.java"] = codeOf(t, strconv.Itoa(h.java.PID))
			want[h.name+" hot.js"] = h.nodeBytes
			if node := got[h.name+" hot.js"]; node > 0.75*h.nodeBytes && node < 1.25*h.nodeBytes {
				want[h.name+" hot.js"] = node
			}
		}
		return len(fresh) == len(want) && maps.Equal(got, want)
	})
	limits := byService("jit_memory_limit_bytes")
	for _, h := range f.hosts {
		fixture.Near(t, stage+": the limit on "+h.name, limits[h.name+" Hot.java"], h.cacheLimit, 1<<16)
	}

	instances = make(map[string]string)
	rows := f.query(t, expand(loadDashboard(t).targetsOf("Services with a JIT")[0].Expr, ".*"))
	for _, row := range rows {
		instances[row.Metric["host_name"]+" "+row.Metric["job"]] = row.Metric["instance"]
		want := map[string]string{"shop": "3 cpython 3.14.", "hot.js": "1 nodejs 26.", "Hot.java": "1 OpenJDK Runtime Environment 25."}[row.Metric["job"]]
		fixture.Contains(t, fmt.Sprint(row.number(), " ", row.Metric["process_runtime_name"], " ", row.Metric["process_runtime_version"]), want)
	}
	fixture.Equal(t, stage+": rows, and services among them", []int{len(rows), len(instances)}, []int{len(want), len(want)})
	return instances
}

func TestFleet(t *testing.T) {
	harness.Run(t, "make", "-C", fixture.Root(), "agent")
	agent, gatewayAddress := filepath.Join(fixture.Root(), "bin/agent/otelstats-agent"), harness.FreeAddress(t)
	f := &fleet{stack: startStack(t), t: t, hosts: []*host{startHost(t, "one", 32), startHost(t, "two", 48)}}
	gatewayHost := fixture.NewMachine(t, "gateway")
	startGateway := func() *fixture.Guest {
		return gatewayHost.Start(agent, "--config=../../examples/collector/config/collector.yaml", "--set=service.telemetry.metrics.level=none",
			"--set=receivers.otlp.protocols.grpc.endpoint="+gatewayAddress, "--set=receivers.otlp.protocols.http.endpoint="+harness.FreeAddress(t))
	}
	startAgent := func(h *host) *fixture.Guest {
		status := harness.FreeAddress(t)
		defer harness.AwaitURL(t, "http://"+status+"/status")
		return h.Start("env", "GATEWAY="+gatewayAddress, "GATEWAY_INSECURE=true", "STATUS_ADDRESS="+status,
			agent, "--config=../../deploy/agent.yaml", "--set=receivers.otelstats.collection_interval=300ms")
	}
	one, two := f.hosts[0], f.hosts[1]
	gateway, agentOne, agentTwo := startGateway(), startAgent(one), startAgent(two)
	first := f.await("at first")
	fixture.Equal(t, "pids that both hosts have", len(f.query(t, `count by (process_pid) (jit_memory_committed_bytes{job="shop", jit_source="procmaps"}) == 2`)) > 0, true)

	for range 3 {
		one.recycleWorker()
		fixture.Equal(t, "instances after a worker's recycling", f.await("a worker's recycling"), first)
	}

	two.node.Stop(syscall.SIGTERM)
	two.startNode()
	second := f.await("a service's restart")
	if second["two hot.js"] == first["two hot.js"] {
		t.Error("the restarted service has kept its instance")
	}
	first["two hot.js"] = second["two hot.js"]
	fixture.Equal(t, "the other instances", second, first)

	fixture.Equal(t, "the agent's status", agentOne.Stop(syscall.SIGTERM).ExitCode(), 0)
	startAgent(one)
	fixture.Equal(t, "instances after an agent's restart", f.await("an agent's restart"), second)

	fixture.Check(t, syscall.Kill(agentTwo.PID, syscall.SIGHUP))
	fixture.Eventually(t, "the reload", func() bool { return strings.Count(agentTwo.Stderr(), "Everything is ready") == 2 })
	fixture.Equal(t, "instances after a reload", f.await("a reload"), second)

	gateway.Stop(syscall.SIGTERM)
	two.recycleWorker()
	time.Sleep(3 * time.Second)
	outageEnd := time.Now()
	startGateway()
	fixture.Equal(t, "instances after an outage", f.await("a gateway outage"), second)
	during := f.query(t, fmt.Sprintf("max_over_time(jit_process_count[2s] @ %f) > 0", float64(outageEnd.UnixMilli())/1000))
	fixture.Equal(t, "services with points from the outage", len(during), len(second))
}

// This is how deploy/daemonset.yaml and the systemd unit run: with two capabilities, and here outside the services' pid namespace too.
func TestFleetWithLeastPrivilege(t *testing.T) {
	if os.Getuid() != 0 {
		fixture.Missing(t, "only root can hand out capabilities")
	}
	const traceCapability, readCapability = 19, 2
	otelstats, h := fixture.Build(t, "cmd/otelstats"), startHost(t, "one", 32)
	for dir := filepath.Dir(otelstats); dir != os.TempDir(); dir = filepath.Dir(dir) {
		fixture.Check(t, os.Chmod(dir, 0o755))
	}
	attachWith := func(capabilities ...uintptr) (got *monitor.Received, output string) {
		got = monitor.StartCollector(t, "grpc")
		attach := exec.Command("timeout", "--preserve-status", "2", otelstats, "attach", "--all", "--root-path", h.Root())
		attach.Dir, attach.SysProcAttr = "/", &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}, AmbientCaps: capabilities}
		out, _ := attach.CombinedOutput() // the values show any failure
		return got, string(out)
	}
	both, output := attachWith(traceCapability, readCapability)
	fixture.Contains(t, output, "found 3 services (Hot.java, hot.js, shop)")
	fixture.Equal(t, "the JVM's series", len(both.Series("jit.memory.usage", "jit.source=hotspot"))+len(both.Series("jit.compilations")), 2)

	traceAlone, output := attachWith(traceCapability)
	fixture.Contains(t, output, "code cache and counters cannot be read", "CAP_DAC_READ_SEARCH")
	fixture.Equal(t, "the JVM's series without permission to read", len(traceAlone.Series("jit.compilations")), 0)
	fixture.Equal(t, "processes with permission to trace alone", len(traceAlone.Series("jit.memory.committed", "jit.source=procmaps")), 5)
	readAlone, _ := attachWith(readCapability)
	fixture.Equal(t, "series without permission to trace", len(readAlone.Series("jit.memory.usage")), 0)
}
