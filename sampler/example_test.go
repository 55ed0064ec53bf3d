package sampler_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log"
	"path"
	"runtime"
	"sync"

	"github.com/google/pprof/profile"
	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/otelstatsgo/otelstats-go/otelstats"
	"github.com/otelstatsgo/otelstats-go/sampler"
)

// startPlugin registers the plugin. The function that it returns prints the data points
// of a metric that have the given attribute, with the value of another, and shuts the plugin down.
func startPlugin() (printMetric func(name string, having attribute.KeyValue, by attribute.Key)) {
	reader := sdkmetric.NewManualReader()
	stats, err := otelstats.Register(otelstats.WithMeterProvider(sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader))))
	if err != nil {
		log.Fatal(err)
	}
	return func(name string, having attribute.KeyValue, by attribute.Key) {
		var collected metricdata.ResourceMetrics
		if err := errors.Join(reader.Collect(context.Background(), &collected), stats.Shutdown(context.Background())); err != nil {
			log.Fatal(err)
		}
		for _, m := range collected.ScopeMetrics[0].Metrics {
			if m.Name != name {
				continue
			}
			for _, point := range m.Data.(metricdata.Sum[int64]).DataPoints {
				if value, _ := point.Attributes.Value(having.Key); value == having.Value {
					label, _ := point.Attributes.Value(by)
					fmt.Printf("%s{%s=%s} %d\n", name, by, label.AsString(), point.Value)
				}
			}
		}
	}
}

func ExampleBuffer() {
	printMetric := startPlugin() // calls otelstats.Register

	buffer, err := sampler.NewBuffer(sampler.Config{Name: "guest-cpu", Threads: 4, Size: 8})
	if err != nil {
		log.Fatal(err)
	}
	defer buffer.Close()
	for range 3 { // on the VM's thread 0, at each tick
		buffer.Thread(0).Write([]uintptr{0x30, 0x20, 0x10})
	}

	printMetric("sampler.samples", attribute.String("sampler.name", "guest-cpu"), "sampler.outcome")
	// Unordered output:
	// sampler.samples{sampler.outcome=stored} 2
	// sampler.samples{sampler.outcome=dropped} 1
}

func ExampleProfile() {
	buffer, err := sampler.NewBuffer(sampler.Config{Name: "guest-wall"})
	if err != nil {
		log.Fatal(err)
	}
	defer buffer.Close()
	buffer.Write([]uintptr{2, 1})

	functions := map[uintptr]string{1: "main", 2: "fib"}
	samples := sampler.Profile{
		Delay:     buffer.Config().Delay,
		Symbolize: func(ip uintptr) sampler.Frame { return sampler.Frame{Function: functions[ip]} },
	}
	buffer.Drain(samples.Add) // from any goroutine, while the writers continue
	var file bytes.Buffer     // for "go tool pprof"
	if _, err := samples.WriteTo(&file); err != nil {
		log.Fatal(err)
	}

	parsed, err := profile.Parse(&file)
	if err != nil {
		log.Fatal(err)
	}
	for _, location := range parsed.Sample[0].Location {
		fmt.Println(location.Line[0].Function.Name)
	}
	// Output:
	// fib
	// main
}

func ExampleThread() {
	printMetric := startPlugin() // calls otelstats.Register

	buffer, err := sampler.NewBuffer(sampler.Config{Name: "workers", Threads: 2})
	if err != nil {
		log.Fatal(err)
	}
	defer buffer.Close()
	var workers sync.WaitGroup
	for i := range 2 {
		thread := buffer.Thread(i) // Each goroutine has its own.
		workers.Go(func() { thread.WriteStack(0) })
	}
	workers.Wait()

	printMetric("sampler.samples", attribute.String("sampler.name", "workers"), "sampler.outcome")
	// Unordered output:
	// sampler.samples{sampler.outcome=stored} 2
	// sampler.samples{sampler.outcome=dropped} 0
}

func ExampleStats() {
	buffer, err := sampler.NewBuffer(sampler.Config{Name: "small", Size: 8})
	if err != nil {
		log.Fatal(err)
	}
	defer buffer.Close()
	buffer.Write([]uintptr{0x30, 0x20, 0x10})

	stats := buffer.Stats() // what the sampler.* metrics report
	fmt.Println("utilization", stats.Utilization, "stored", stats.Stored, "dropped", stats.Dropped)
	// Output: utilization 0.5 stored 1 dropped 0
}

func ExampleObserve() {
	printMetric := startPlugin() // calls otelstats.Register

	stop := sampler.Observe("perf-ring", func() sampler.Stats {
		return sampler.Stats{
			Stored: 990, Dropped: 10, // from the profiler's own counters
			Limit: sampler.Unknown, Usage: sampler.Unknown, Utilization: sampler.Unknown, Full: sampler.Unknown,
		}
	})
	defer stop()

	printMetric("sampler.samples", attribute.String("sampler.name", "perf-ring"), "sampler.outcome")
	// Unordered output:
	// sampler.samples{sampler.outcome=stored} 990
	// sampler.samples{sampler.outcome=dropped} 10
}

func ExampleTracer() {
	printMetric := startPlugin() // calls otelstats.Register

	type upload struct{ Chunk [1024]byte }
	uploads := sampler.NewTracer[upload](sampler.TracerConfig{Name: "uploads"})
	defer uploads.Close()
	leaked := new(upload)
	uploads.TrackTraced(context.Background(), leaked, 0)
	runtime.GC() // An object counts as retained once it has survived a garbage collection.

	printMetric("alloc.site.retained", attribute.String("alloc.tracer.name", "uploads"), "alloc.source")
	runtime.KeepAlive(leaked)
	// Output: alloc.site.retained{alloc.source=tracer} 1024
}

func ExampleAllocation() {
	tracer := sampler.NewTracer[bytes.Buffer](sampler.TracerConfig{Name: "buffers"})
	defer tracer.Close()
	body := bytes.NewBuffer(make([]byte, 512))
	tracer.Track(body, int64(body.Cap()))

	if a, ok := tracer.Lookup(body); ok {
		fmt.Println(a.Size, "bytes from", path.Base(a.Stack[0].Function))
	}
	// Output: 512 bytes from sampler_test.ExampleAllocation
}

func ExampleSnapshot() {
	type page struct{ Data [4096]byte }
	tracer := sampler.NewTracer[page](sampler.TracerConfig{Name: "pages"})
	defer tracer.Close()
	cache := make([]*page, 3)
	for i := range cache {
		cache[i] = new(page)
		tracer.Track(cache[i], 0)
	}

	for _, group := range tracer.Snapshot().Live {
		fmt.Println(group.Objects, "objects,", group.Bytes, "bytes from", path.Base(group.Stack[0].Function))
	}
	runtime.KeepAlive(cache)
	// Output: 3 objects, 12288 bytes from sampler_test.ExampleSnapshot
}

func ExampleRetained() {
	type session struct{ Token [32]byte }
	var forgotten []*session

	survivors := sampler.Retained(sampler.TracerConfig{}, func(tracer *sampler.Tracer[session]) {
		for i := range 100 {
			s := new(session)
			tracer.Track(s, 0)
			if i%10 == 0 {
				forgotten = append(forgotten, s)
			}
		}
	})
	fmt.Println(survivors.Live[0].Objects, "objects,", survivors.Live[0].Bytes, "bytes")
	runtime.KeepAlive(forgotten)
	// Output: 10 objects, 320 bytes
}
