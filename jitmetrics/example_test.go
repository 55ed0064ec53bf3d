package jitmetrics_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/otelstatsgo/otelstats-go/jitmetrics"
	"github.com/otelstatsgo/otelstats-go/otelstats"
)

func ExampleRecorder() {
	// The program that hosts the VM decides whether there is a plugin.
	ctx, reader := context.Background(), sdkmetric.NewManualReader()
	meters := sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader), sdkmetric.WithView(otelstats.Views()...))
	stats, err := otelstats.Register(otelstats.WithMeterProvider(meters))
	if err != nil {
		log.Fatal(err)
	}
	defer stats.Shutdown(ctx)

	// The VM makes the same calls either way.
	recorder := jitmetrics.NewRecorder("regexp")
	defer recorder.Close()
	recorder.Compiled(jitmetrics.Size{Code: 1024})
	evicted := recorder.Compiled(jitmetrics.Size{Code: 4096})
	evicted.Free()

	var collected metricdata.ResourceMetrics
	if err := reader.Collect(ctx, &collected); err != nil {
		log.Fatal(err)
	}
	for _, m := range collected.ScopeMetrics[0].Metrics {
		switch m.Name {
		case "jit.memory.usage":
			fmt.Println(m.Name, m.Data.(metricdata.Sum[int64]).DataPoints[0].Value)
		case "jit.trace.size":
			sizes := m.Data.(metricdata.ExponentialHistogram[float64]).DataPoints[0]
			fmt.Println(m.Name, "count", sizes.Count, "sum", sizes.Sum)
		}
	}
	// Unordered output:
	// jit.memory.usage 1024
	// jit.trace.size count 2 sum 5120
}

func ExampleCompilation() {
	// The program that hosts the VM decides whether there is a plugin.
	spans := tracetest.NewSpanRecorder()
	stats, _ := otelstats.Register(otelstats.WithTracerProvider(sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))))
	defer stats.Shutdown(context.Background())

	// The VM makes the same calls either way.
	recorder := jitmetrics.NewRecorder("myvm")
	defer recorder.Close()

	_, compilation := recorder.StartTraced(context.Background(), "fib")
	machineCode := []byte{0xc3}
	code := compilation.End(jitmetrics.Size{Code: int64(len(machineCode)), Padding: 4096 - int64(len(machineCode))})
	defer code.Free() // where the page is unmapped

	span := spans.Ended()[0]
	fmt.Println(span.Name())
	for _, a := range span.Attributes() {
		fmt.Println(a.Key, a.Value.String())
	}
	// Unordered output:
	// jit.compile
	// jit.name myvm
	// jit.source recorder
	// code.function.name fib
	// jit.compile.size 4096
}

// startPlugin registers the plugin. The function that it returns prints the data points
// of one JIT's metric, with the value of the given attribute, and shuts the plugin down.
func startPlugin() (printMetric func(name, jit string, by attribute.Key)) {
	ctx, reader := context.Background(), sdkmetric.NewManualReader()
	stats, err := otelstats.Register(otelstats.WithMeterProvider(sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader))))
	if err != nil {
		log.Fatal(err)
	}
	return func(name, jit string, by attribute.Key) {
		var collected metricdata.ResourceMetrics
		if err := errors.Join(reader.Collect(ctx, &collected), stats.Shutdown(ctx)); err != nil {
			log.Fatal(err)
		}
		for _, m := range collected.ScopeMetrics[0].Metrics {
			if m.Name != name {
				continue
			}
			for _, point := range m.Data.(metricdata.Sum[int64]).DataPoints {
				if value, _ := point.Attributes.Value("jit.name"); value.AsString() == jit {
					label, _ := point.Attributes.Value(by)
					fmt.Printf("%s{%s=%s} %d\n", name, by, label.AsString(), point.Value)
				}
			}
		}
	}
}

func ExampleRecorder_With() {
	printMetric := startPlugin() // calls otelstats.Register

	recorder := jitmetrics.NewRecorder("rules")
	defer recorder.Close()
	tenant := recorder.With(attribute.String("tenant", "acme"))
	defer tenant.Close()
	tenant.Compiled(jitmetrics.Size{Code: 8192})

	printMetric("jit.memory.usage", "rules", "tenant")
	// Output: jit.memory.usage{tenant=acme} 8192
}

func ExampleSize() {
	printMetric := startPlugin() // calls otelstats.Register

	recorder := jitmetrics.NewRecorder("query")
	defer recorder.Close()
	recorder.Compiled(jitmetrics.Size{Code: 3000, Data: 200, Padding: 896})

	printMetric("jit.memory.allocated", "query", "jit.memory.type")
	// Unordered output:
	// jit.memory.allocated{jit.memory.type=code} 3000
	// jit.memory.allocated{jit.memory.type=data} 200
	// jit.memory.allocated{jit.memory.type=padding} 896
}

func ExampleCode() {
	printMetric := startPlugin() // calls otelstats.Register

	recorder := jitmetrics.NewRecorder("shader")
	defer recorder.Close()
	code := recorder.Compiled(jitmetrics.Size{Code: 4096})
	code.Free() // where the memory is unmapped

	printMetric("jit.memory.freed", "shader", "jit.name")
	// Output: jit.memory.freed{jit.name=shader} 4096
}
