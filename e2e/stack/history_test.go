package stack

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	dto "github.com/prometheus/client_model/go"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetrichttp"
	otelprometheus "go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/metric"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.opentelemetry.io/otel/sdk/resource"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/schema"
	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
	"github.com/otelstatsgo/otelstats-go/otelstats"
)

// A pipeline is one way for a program's metrics to reach Prometheus.
type pipeline struct {
	interval    time.Duration
	pull, views bool
}

func (p pipeline) String() string {
	return fmt.Sprintf("%s-%.0fs-%s", map[bool]string{false: "push", true: "pull"}[p.pull], p.interval.Seconds(),
		map[bool]string{false: "explicit", true: "views"}[p.views])
}

func pipelines() (all []pipeline) {
	for _, interval := range []time.Duration{10 * time.Second, time.Minute} {
		for _, pull := range []bool{false, true} {
			all = append(all, pipeline{interval, pull, false}, pipeline{interval, pull, true})
		}
	}
	return all
}

// A history is what some programs exported in the last minutes. The real SDK and exporters make it at once,
// and its timestamps are then moved back.
type history struct {
	t       *testing.T
	start   time.Time
	pushed  []*metricdata.ResourceMetrics
	scraped map[string][]*dto.MetricFamily // by job
}

const (
	lastMinute = 24
	tick       = 10 * time.Second
)

func newHistory(t *testing.T) *history {
	start := time.Now().Truncate(time.Minute).Add(-lastMinute * time.Minute)
	return &history{t: t, start: start, scraped: make(map[string][]*dto.MetricFamily)}
}

func (h *history) minute(n int) time.Time { return h.start.Add(time.Duration(n) * time.Minute) }

// view selects some services and minutes.
func (h *history) view(service string, from, to int) view {
	return view{service, ".*", h.minute(from), h.minute(to)}
}

// A program is one process in a history.
type program struct {
	pipeline
	job, instance string
	monitored     string        // the runtime of a process that an agent exports, or "" for a Go program
	from, to      int           // the minutes of its life
	age           time.Duration // at the minute from
	outage        [2]int        // the minutes in which its exports are lost
	// work is called at the end of each tick, with the minutes since the history's start.
	work func(record recordFunc, minute float64)
}

// A recordFunc adds to a counter or a histogram, or sets any other instrument. Attributes are "key=value".
type recordFunc func(m *schema.Metric, value float64, attributes ...string)

func recordTo(t *testing.T, meter metric.Meter) recordFunc {
	return func(m *schema.Metric, value float64, attributes ...string) {
		var set []attribute.KeyValue
		for _, pair := range attributes {
			key, value, _ := strings.Cut(pair, "=")
			set = append(set, attribute.String(key, value))
		}
		with := metric.WithAttributes(set...)
		switch m.Kind {
		case schema.Histogram:
			m.NewHistogram(meter).Record(t.Context(), value, with)
		case schema.Counter:
			counter, err := meter.Float64Counter(m.Name, metric.WithUnit(m.Unit))
			fixture.Check(t, err)
			counter.Add(t.Context(), value, with)
		default:
			gauge, err := meter.Float64Gauge(m.Name, metric.WithUnit(m.Unit))
			fixture.Check(t, err)
			gauge.Record(t.Context(), value, with)
		}
	}
}

func (h *history) run(p program) {
	reader, export := h.pushReader()
	if p.pull {
		reader, export = h.pullReader(p.job)
	}
	options := []sdkmetric.Option{sdkmetric.WithReader(reader), sdkmetric.WithResource(resource.NewSchemaless(
		attribute.String("service.name", p.job), attribute.String("service.instance.id", p.instance),
		attribute.String("service.version", "1"),
	))}
	if p.views {
		options = append(options, sdkmetric.WithView(otelstats.Views()...))
	}
	record := recordTo(h.t, sdkmetric.NewMeterProvider(options...).Meter(schema.Scope))
	if p.monitored != "" {
		record(schema.JITProcesses, 1, "jit.name="+p.monitored)
	} else { // as every plugin does
		record(schema.SpansDropped, 0, "otelstats.source=lockwait", "error.type=rate_limited")
		record(schema.StartTime, float64(h.minute(p.from).Add(-p.age).Unix()))
	}
	for at := h.minute(p.from).Add(tick); !at.After(h.minute(p.to)); at = at.Add(tick) {
		p.work(record, at.Sub(h.start).Minutes())
		isLost := at.After(h.minute(p.outage[0])) && at.Before(h.minute(p.outage[1]))
		if at.Sub(h.start)%p.interval == 0 && !isLost {
			export(at.Add(-time.Second)) // real exports are not aligned with Grafana's steps
		}
	}
}

func (h *history) pushReader() (reader sdkmetric.Reader, export func(time.Time)) {
	reader = sdkmetric.NewManualReader()
	var all *metricdata.ResourceMetrics
	return reader, func(at time.Time) {
		var collected metricdata.ResourceMetrics
		fixture.Check(h.t, reader.Collect(context.Background(), &collected))
		for _, m := range collected.ScopeMetrics[0].Metrics {
			backdate(m.Data, h.start, at)
		}
		if all == nil {
			all = &metricdata.ResourceMetrics{Resource: collected.Resource}
			h.pushed = append(h.pushed, all)
		}
		all.ScopeMetrics = append(all.ScopeMetrics, collected.ScopeMetrics...)
	}
}

// backdate stamps gauges first, since the instruments of a real export have different timestamps.
func backdate(data metricdata.Aggregation, start, at time.Time) {
	if _, isGauge := data.(metricdata.Gauge[float64]); !isGauge {
		at = at.Add(time.Millisecond)
	}
	switch data := data.(type) {
	case metricdata.Sum[float64]:
		for i := range data.DataPoints {
			data.DataPoints[i].StartTime, data.DataPoints[i].Time = start, at
		}
	case metricdata.Gauge[float64]:
		for i := range data.DataPoints {
			data.DataPoints[i].StartTime, data.DataPoints[i].Time = start, at
		}
	case metricdata.Histogram[float64]:
		for i := range data.DataPoints {
			data.DataPoints[i].StartTime, data.DataPoints[i].Time = start, at
		}
	case metricdata.ExponentialHistogram[float64]:
		for i := range data.DataPoints {
			data.DataPoints[i].StartTime, data.DataPoints[i].Time = start, at
		}
	}
}

func (h *history) pullReader(job string) (reader sdkmetric.Reader, export func(time.Time)) {
	registry := prometheus.NewRegistry()
	reader, err := otelprometheus.New(otelprometheus.WithRegisterer(registry))
	fixture.Check(h.t, err)
	return reader, func(at time.Time) {
		families, err := registry.Gather()
		fixture.Check(h.t, err)
		for _, family := range families {
			for _, m := range family.GetMetric() {
				m.TimestampMs = new(at.UnixMilli())
			}
		}
		h.scraped[job] = append(h.scraped[job], families...)
	}
}

// defaultScrape is a job that is scraped with Prometheus's default setting for native histograms, and not ours.
const defaultScrape = "default-scrape"

// load returns a Prometheus with the shipped configuration that has the whole history. One scrape gets all of a job's.
func (h *history) load() *stack {
	t, mux := h.t, http.NewServeMux()
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	settings := append(fixture.Read(t, config+"prometheus.yaml"), "scrape_configs:\n"...)
	loaded := make(map[string]*atomic.Bool)
	for job, families := range h.scraped {
		done := new(atomic.Bool)
		loaded[job] = done
		mux.Handle("/"+job, promhttp.HandlerFor(prometheus.GathererFunc(func() ([]*dto.MetricFamily, error) {
			if done.Load() {
				return nil, nil
			}
			return families, nil
		}), promhttp.HandlerOpts{DisableCompression: true}))
		settings = fmt.Appendf(settings, "  - job_name: %s\n    metrics_path: /%[1]s\n    scrape_interval: 4s\n    static_configs: [{targets: [%q]}]\n",
			job, server.Listener.Addr())
		if job == defaultScrape {
			settings = append(settings, "    scrape_native_histograms: false\n"...)
		}
	}
	dir := t.TempDir()
	fixture.Write(t, filepath.Join(dir, "alerts.yaml"), fixture.Read(t, config+"alerts.yaml"))
	s := startPrometheus(t, fixture.Write(t, filepath.Join(dir, "prometheus.yaml"), settings))

	fixture.Eventually(t, "the scrapes", func() bool {
		for _, found := range s.query(t, "last_over_time(target_info[1h])") {
			if done := loaded[found.Metric["job"]]; done != nil {
				done.Store(true)
				delete(loaded, found.Metric["job"])
			}
		}
		return len(loaded) == 0
	})
	exporter, err := otlpmetrichttp.New(t.Context(), otlpmetrichttp.WithTimeout(time.Minute),
		otlpmetrichttp.WithEndpointURL(s.prometheus+"/api/v1/otlp/v1/metrics"))
	fixture.Check(t, err)
	for _, metrics := range h.pushed {
		fixture.Check(t, exporter.Export(t.Context(), metrics))
	}
	fixture.Check(t, exporter.Shutdown(t.Context()))
	return s
}
