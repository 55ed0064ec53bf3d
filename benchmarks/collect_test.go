package benchmarks

import (
	"context"
	"fmt"
	"runtime"
	"testing"

	"go.opentelemetry.io/otel/metric"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/otelstatsgo/otelstats-go/benchmarks/load"
	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
	"github.com/otelstatsgo/otelstats-go/jitmetrics"
	"github.com/otelstatsgo/otelstats-go/otelstats"
	"github.com/otelstatsgo/otelstats-go/sampler"
)

// Counters never end, so each kind of source is a benchmark, which "make bench" runs in a process of its own.

func BenchmarkCollectRecorders(b *testing.B) {
	collect(b, func(b *testing.B, name string, i int) {
		r := jitmetrics.NewRecorder(name)
		r.Loaded(jitmetrics.Size{Code: int64(3000 + i*7919%1000), Data: 200, Padding: 896})
		b.Cleanup(r.Close)
	})
}

func BenchmarkCollectBuffers(b *testing.B) {
	collect(b, func(b *testing.B, name string, i int) {
		buffer, err := sampler.NewBuffer(sampler.Config{Name: name, Threads: 2, Size: 64 + i*7919%64})
		fixture.Check(b, err)
		buffer.Thread(0).Write([]uintptr{1, 2, 3})
		b.Cleanup(buffer.Close)
	})
}

func BenchmarkCollectTracers(b *testing.B) {
	collect(b, func(b *testing.B, name string, i int) {
		tracer, objects := sampler.NewTracer[[64]byte](sampler.TracerConfig{Name: name}), make([]*[64]byte, 10)
		for j := range objects {
			objects[j] = new([64]byte)
			tracer.Track(objects[j], int64(64+i*7919%1000))
		}
		b.Cleanup(func() { tracer.Close(); runtime.KeepAlive(objects) })
	})
}

// collect measures the CPU time of one collection, beside that of an SDK which observes the same series from constants.
// It calls open for each source.
func collect(b *testing.B, open func(b *testing.B, name string, i int)) {
	for _, n := range []int{256, 2560} {
		b.Run(fmt.Sprint("case=", n), func(b *testing.B) {
			reader := sdkmetric.NewManualReader()
			plugin, err := otelstats.Register(
				otelstats.WithMeterProvider(sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader))))
			fixture.Check(b, err)
			b.Cleanup(func() { fixture.Check(b, plugin.Shutdown(context.Background())) })
			for i := range n {
				open(b, fmt.Sprint("source", i), i)
			}
			var collected metricdata.ResourceMetrics
			for range 3 { // until the tracked objects count as retained
				runtime.GC()
				fixture.Check(b, reader.Collect(b.Context(), &collected))
			}
			bare, series := mirror(b, collected)
			timeReader := func(reader sdkmetric.Reader) func(*testing.B) {
				return func(b *testing.B) {
					var out metricdata.ResourceMetrics
					load.Loop(b, func() { fixture.Check(b, reader.Collect(b.Context(), &out)) })
					b.ReportMetric(float64(series), "series")
				}
			}
			b.Run("impl=sdk", timeReader(bare))
			b.Run("impl=otelstats", timeReader(reader))
		})
	}
}

// mirror returns the reader of an SDK that observes the sums and gauges of a collection, and their number of series.
// Like the plugin, it has one callback for all instruments.
func mirror(b *testing.B, collected metricdata.ResourceMetrics) (reader sdkmetric.Reader, series int) {
	reader = sdkmetric.NewManualReader()
	meter := sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader)).Meter("bare")
	var instruments []metric.Observable
	var options [][][]metric.ObserveOption // by instrument and series
	for _, scope := range collected.ScopeMetrics {
		for _, m := range scope.Metrics {
			instrument, err := meter.Int64ObservableUpDownCounter(m.Name,
				metric.WithUnit(m.Unit), metric.WithDescription(m.Description))
			fixture.Check(b, err)
			own := append(optionsOf[int64](m.Data), optionsOf[float64](m.Data)...)
			instruments, options, series = append(instruments, instrument), append(options, own), series+len(own)
		}
	}
	_, err := meter.RegisterCallback(func(_ context.Context, o metric.Observer) error {
		for i, instrument := range instruments {
			for _, attrs := range options[i] {
				o.ObserveInt64(instrument.(metric.Int64Observable), 1, attrs...)
			}
		}
		return nil
	}, instruments...)
	fixture.Check(b, err)
	return reader, series
}

func optionsOf[N int64 | float64](data metricdata.Aggregation) (options [][]metric.ObserveOption) {
	var points []metricdata.DataPoint[N]
	switch data := data.(type) {
	case metricdata.Sum[N]:
		points = data.DataPoints
	case metricdata.Gauge[N]:
		points = data.DataPoints
	}
	for _, p := range points {
		options = append(options, []metric.ObserveOption{metric.WithAttributeSet(p.Attributes)})
	}
	return options
}
