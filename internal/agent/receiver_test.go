package agent

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/schema"
	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
)

// newReceiver returns one that collects only at its start and its end, and the channel of its collections' totals.
func newReceiver(t *testing.T) (*Receiver, <-chan map[string]int64) {
	collections := make(chan map[string]int64, 2)
	return &Receiver{
		Interval: time.Hour,
		Warn:     func(message string) { t.Error(message) },
		Health:   func(string, error) {},
		Metrics: func(_ context.Context, all []*metricdata.ResourceMetrics) error {
			collections <- totalsOf(all)
			return nil
		},
	}, collections
}

// totalsOf sums the integer points, by "SERVICE METRIC".
func totalsOf(all []*metricdata.ResourceMetrics) map[string]int64 {
	totals := make(map[string]int64)
	for _, rm := range all {
		service, _ := rm.Resource.Set().Value(schema.ServiceName)
		for _, scope := range rm.ScopeMetrics {
			for _, m := range scope.Metrics {
				sum, _ := m.Data.(metricdata.Sum[int64])
				for _, p := range sum.DataPoints {
					totals[service.AsString()+" "+m.Name] += p.Value
				}
			}
		}
	}
	return totals
}

func TestAllServicesOfAHostAreInOneCollection(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("processes are monitored only on Linux")
	}
	host := fixture.NewHost(t, "one")
	host.Put(
		fixture.Process{PID: 10, Command: "node|a.js", Code: 1, Environment: []string{"OTEL_SERVICE_NAME=a"}},
		fixture.Process{PID: 20, Command: "node|b.js", Code: 1, Environment: []string{"OTEL_SERVICE_NAME=b"}},
	)
	r, collections := newReceiver(t)
	r.All, r.RootPath = true, host.Path
	a, err := r.Start()
	fixture.Check(t, err)
	first := <-collections
	fixture.Check(t, a.Close(t.Context(), time.Minute))
	fixture.Equal(t, "processes", []int64{first["a jit.process.count"], first["b jit.process.count"]}, []int64{1, 1})
}

func TestTheLastMetricsCountRefusedSpans(t *testing.T) {
	t.Setenv("OTEL_SERVICE_NAME", "the collector")
	statements := bytes.Repeat([]byte("#= 1.5 ms =# precompile(Tuple{A})\n"), 3)
	r, collections := newReceiver(t)
	r.Files.Paths = []string{fixture.Write(t, filepath.Join(t.TempDir(), "trace.jl"), statements)}
	r.Spans = func(context.Context, []sdktrace.ReadOnlySpan) error { return errors.New("refused") }
	a, err := r.Start()
	fixture.Check(t, err)
	<-collections
	fixture.Contains(t, fmt.Sprint(a.Close(t.Context(), time.Minute)), "4 spans not delivered to the next consumer: refused")
	last := <-collections
	fixture.Equal(t, "compilations", last["otelstats jit.compilations"], 3)
	fixture.Equal(t, "dropped spans, with their root", last["otelstats otelstats.spans.dropped"], 4)
}

func TestAnIncompleteBacklogIsLeftOut(t *testing.T) {
	b := &backlog{read: make(chan struct{})}
	collect := func() map[string]time.Time {
		b.beforeCollection()
		own := &metricdata.ResourceMetrics{ScopeMetrics: make([]metricdata.ScopeMetrics, 1)}
		for _, name := range []string{schema.Compilations.Name, schema.Errors.Name} {
			data := metricdata.Sum[int64]{DataPoints: make([]metricdata.DataPoint[int64], 1)}
			own.ScopeMetrics[0].Metrics = append(own.ScopeMetrics[0].Metrics, metricdata.Metrics{Name: name, Data: data})
		}
		b.continueTotals(own)
		starts := make(map[string]time.Time)
		for _, m := range own.ScopeMetrics[0].Metrics {
			starts[m.Name] = m.Data.(metricdata.Sum[int64]).DataPoints[0].StartTime
		}
		return starts
	}
	fixture.Equal(t, "start times before", collect(), map[string]time.Time{schema.Errors.Name: {}})
	close(b.read)
	fixture.Equal(t, "start times after", collect(),
		map[string]time.Time{schema.Errors.Name: {}, schema.Compilations.Name: collectorStart})
}
