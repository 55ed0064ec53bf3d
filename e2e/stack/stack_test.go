package stack

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"testing"
	"time"

	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetricgrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/otelstatsgo/otelstats-go/e2e/internal/harness"
	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
	"github.com/otelstatsgo/otelstats-go/jitmetrics"
	"github.com/otelstatsgo/otelstats-go/lockwait"
	"github.com/otelstatsgo/otelstats-go/otelstats"
)

var keep = flag.Bool("keep", false, "instead of testing, keep the servers and the example running until interrupted")

func TestStack(t *testing.T) {
	s := startStack(t)
	harness.Background(t, fixture.BuildInstrumented(t, "examples/collector"), "-endpoint", s.GRPC)
	if *keep {
		s.keepRunning(t)
		return
	}
	startPlainProgram(t)
	command := fixture.Build(t, "cmd/otelstats")
	harness.Run(t, command, "export", "--service-name", "once", "--allocation-interval", "200", fixture.Path(t, "cpython/a-small/py_stats"),
		fixture.Path(t, "julia/DERIVED_fork_threads.txt"), fixture.Path(t, "ruby/wall_gvl.json.gz"), fixture.Path(t, "ruby/retained_leak.json.gz"))
	harness.Run(t, command, "export", "--service-name", "perf", fixture.Path(t, "perfmaps/zjit.map"))
	harness.Run(t, command, "run", "--service-name", "julia", harness.RuntimePath(t, "julia112/bin/julia"), "-t2,0", "../testdata/stall.jl", "lock")
	attachToJVM(t, command, "healthy")
	attachToJVM(t, command, "full", harness.FillsItsCache...)
	attachToJVM(t, command, "slow", "-Xint")
	s.startIncidents(t, command)
	startServers(t, command)

	t.Run("alerts", s.testAlerts)
	t.Run("every panel has data", s.testPanels)
	t.Run("questions", s.testQuestions)
	t.Run("from a wait in Julia to the compilation in its way", s.testJuliaStall)
	t.Run("known values", s.testValues)
	t.Run("from an exemplar to the holder", s.testExemplarToHolder)
	t.Run("from a slow request to the holder of a lock in bbolt", s.testSlowRequestToHolder)
	t.Run("from a slow request to its line", s.testSlowRequestToLine)
	t.Run("from the alert to the stuck lock", s.testStuckTrace)
}

// startPlainProgram calls Register with no views and no producer.
// It has a stuck lock and pool, and JIT memory that grows.
func startPlainProgram(t *testing.T) {
	exporter, err := otlpmetricgrpc.New(t.Context())
	fixture.Check(t, err)
	t.Setenv("OTEL_RESOURCE_ATTRIBUTES", "service.name=plain,service.instance.id=one")
	meters := sdkmetric.NewMeterProvider(sdkmetric.WithResource(resource.Environment()),
		sdkmetric.WithReader(sdkmetric.NewPeriodicReader(exporter, sdkmetric.WithInterval(time.Second))))
	spans, err := otlptracegrpc.New(t.Context())
	fixture.Check(t, err)
	tracers := sdktrace.NewTracerProvider(sdktrace.WithSyncer(spans), sdktrace.WithResource(resource.Environment()),
		sdktrace.WithSampler(sdktrace.TraceIDRatioBased(0.001)))
	t.Setenv("OTEL_RESOURCE_ATTRIBUTES", "")
	plugin, err := otelstats.Register(otelstats.WithMeterProvider(meters), otelstats.WithTracerProvider(tracers))
	fixture.Check(t, err)

	stuck, vm := &lockwait.Mutex{Name: "stuck"}, jitmetrics.NewRecorder("myvm")
	var all sync.WaitGroup
	starved := &lockwait.Pool{Name: "starved"}
	t.Cleanup(starved.BeginWait(t.Context()).GiveUp)
	stuck.Lock()
	all.Go(func() { waitForever(stuck) })
	all.Go(func() {
		for ; t.Context().Err() == nil; time.Sleep(100 * time.Millisecond) {
			vm.Start().End(jitmetrics.Size{Code: 75_000, Padding: 25_000})
			lockwait.Record(t.Context(), lockwait.Wait{Name: "pool", Duration: 20 * time.Millisecond})
		}
	})
	t.Cleanup(func() {
		stuck.Unlock()
		all.Wait()
		vm.Close()
		fixture.Check(t, plugin.Shutdown(context.Background()))
		fixture.Check(t, meters.Shutdown(context.Background()))
		fixture.Check(t, tracers.Shutdown(context.Background()))
	})
}

func waitForever(m *lockwait.Mutex) { m.Lock() }

func (s *stack) keepRunning(t *testing.T) {
	ctx, stop := signal.NotifyContext(t.Context(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	ui, trace := s.jaegerUI(t), s.exemplarTrace(t)
	fmt.Printf("\nOTLP over gRPC   %s\nOTLP over HTTP   %s\nPrometheus API   %s/api/v1/query?query=lock_waiter_count\n", s.GRPC, s.HTTP, s.prometheus)
	if ui != "" {
		fmt.Printf("Jaeger           %s\nA lock wait      %[1]s/trace/%s\n", ui, trace)
	} else {
		fmt.Printf("A lock wait      %s/api/v3/traces/%s (as JSON: install micromamba to get Jaeger's pages too)\n", s.jaeger, trace)
	}
	fmt.Println("\nPress Ctrl-C to stop.")
	<-ctx.Done()
}
