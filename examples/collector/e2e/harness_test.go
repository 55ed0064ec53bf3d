//go:build e2e

package e2e

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.opentelemetry.io/collector/exporter/otlpexporter"
	"go.opentelemetry.io/collector/exporter/otlphttpexporter"
	"go.opentelemetry.io/collector/otelcol"
	"go.opentelemetry.io/collector/processor/memorylimiterprocessor"

	"github.com/otelstatsgo/otelstats-go/examples/collector/internal/collector"
	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
	"github.com/otelstatsgo/otelstats-go/internal/test/otlptest"
)

// cached returns a path in the folder where the Makefile keeps runtimes, and these tests their backends.
func cached(t *testing.T, path string) string {
	user, err := os.UserCacheDir()
	fixture.Check(t, err)
	return filepath.Join(cmp.Or(os.Getenv("OTELSTATS_CACHE"), filepath.Join(user, "otelstats")), path)
}

// backend builds a server from its pinned module. If it is up to date, that takes a moment.
func backend(t *testing.T, name, pkg string) string {
	t.Logf("building %s; the first time takes minutes", name)
	program := cached(t, "bin/"+name)
	const quickly = "-gcflags=all=-N -l -dwarf=false" // This nearly halves the time, and the load here is light.
	cmd := exec.Command("go", "build", "-tags", "remove_all_sd", quickly, "-ldflags=-s -w", "-o", program, pkg)
	cmd.Dir, cmd.Env = "../backends/"+name, append(os.Environ(), "CGO_ENABLED=0")
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return program
}

// background runs a program until the end of the test.
func background(t *testing.T, command ...string) {
	var log bytes.Buffer
	ctx, stop := context.WithCancel(context.Background()) // programs stop one by one, the last started first
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &log, &log, 15*time.Second
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	fixture.Check(t, cmd.Start())
	t.Cleanup(func() {
		stop()
		_ = cmd.Wait()
		if t.Failed() {
			t.Logf("%s wrote:\n%s", command[0], log.Bytes()[max(log.Len()-2000, 0):])
		}
	})
}

func freeAddress(t *testing.T) string {
	address, err := collector.FreeAddress()
	fixture.Check(t, err)
	return address
}

func awaitURL(t *testing.T, url string) {
	fixture.Eventually(t, url, func() bool {
		response, err := http.Get(url)
		return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
	})
}

func getJSON(t *testing.T, url string, into any) {
	t.Helper()
	response, err := http.Get(url)
	fixture.Check(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	fixture.Check(t, err)
	if response.StatusCode != http.StatusOK && response.StatusCode != http.StatusNotFound {
		t.Fatalf("%s: %s", url, body)
	}
	fixture.Check(t, json.Unmarshal(body, into))
}

// A stack is the services of compose.yaml but for Grafana, with the same files and flags, on free ports.
type stack struct {
	*collector.Collector
	prometheus, jaeger string // URLs
}

func startStack(t *testing.T) *stack {
	prometheus := backend(t, "prometheus", "github.com/prometheus/prometheus/cmd/prometheus")
	jaeger := backend(t, "jaeger", "github.com/jaegertracing/jaeger/cmd/jaeger")
	for _, name := range []string{"PROMETHEUS_ADDRESS", "JAEGER_OTLP_ADDRESS", "JAEGER_QUERY_ADDRESS", "JAEGER_GRPC_ADDRESS"} {
		t.Setenv(name, freeAddress(t))
	}
	t.Setenv("OTEL_TRACES_SAMPLER", "always_off") // Jaeger would trace its own queries, to the default port
	s := &stack{prometheus: "http://" + os.Getenv("PROMETHEUS_ADDRESS"), jaeger: "http://" + os.Getenv("JAEGER_QUERY_ADDRESS")}

	here := strings.NewReplacer("/etc/prometheus/", "../config/", "=/prometheus", "="+t.TempDir())
	command := []string{prometheus, "--web.listen-address=" + os.Getenv("PROMETHEUS_ADDRESS")}
	for _, flag := range composeServices(t)["prometheus"].Command {
		command = append(command, here.Replace(flag))
	}
	background(t, command...)
	background(t, jaeger, "--config=../config/jaeger.yaml")
	awaitURL(t, s.prometheus+"/-/ready")
	awaitURL(t, s.jaeger+"/api/v3/services")

	var factories otelcol.Factories
	var err error
	factories.Exporters, err = otelcol.MakeFactoryMap(otlpexporter.NewFactory(), otlphttpexporter.NewFactory())
	fixture.Check(t, err)
	factories.Processors, err = otelcol.MakeFactoryMap(memorylimiterprocessor.NewFactory())
	fixture.Check(t, err)
	s.Collector, err = collector.Start(t.Context(), string(fixture.Read(t, "../config/collector.yaml")), factories)
	fixture.Check(t, err)
	t.Cleanup(func() { fixture.Check(t, s.Stop()) })
	otlptest.Aim(t, s.GRPC, "grpc")
	return s
}

// jaegerUI returns the URL of Jaeger's pages, or "". Its Go module has none,
// so they come from a packaged jaeger-query, in front of our Jaeger's API.
func (s *stack) jaegerUI(t *testing.T) string {
	program, err := exec.LookPath(cached(t, "jaeger-ui/bin/jaeger-query"))
	if err != nil {
		return ""
	}
	pages := freeAddress(t)
	background(t, slices.Concat([]string{"env", "JAEGER_DISABLED=true", "SPAN_STORAGE_TYPE=memory", program}, []string{
		"--query.http-server.host-port=" + pages, "--query.grpc-server.host-port=" + freeAddress(t), "--admin.http.host-port=" + freeAddress(t),
	})...)
	awaitURL(t, "http://"+pages)
	mux := http.NewServeMux()
	mux.Handle("/", httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: pages}))
	mux.Handle("/api/", httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: os.Getenv("JAEGER_QUERY_ADDRESS")}))
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return server.URL
}
