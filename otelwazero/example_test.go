package otelwazero_test

import (
	"context"
	"fmt"
	"log"

	"github.com/tetratelabs/wazero"
	"go.opentelemetry.io/otel/attribute"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/otelstatsgo/otelstats-go/otelstats"
	"github.com/otelstatsgo/otelstats-go/otelwazero"
)

func ExampleWrap() {
	ctx, spans := context.Background(), tracetest.NewSpanRecorder()
	tracers := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(spans))
	stats, err := otelstats.Register(otelstats.WithTracerProvider(tracers))
	if err != nil {
		log.Fatal(err)
	}
	defer stats.Shutdown(ctx)

	r := otelwazero.Wrap(wazero.NewRuntime(ctx))
	defer r.Close(ctx)

	ctx = otelwazero.WithAttributes(ctx, attribute.String("tenant", "acme"))
	module, err := r.CompileModule(ctx, []byte("\x00asm\x01\x00\x00\x00"))
	if err != nil {
		log.Print(err)
		return
	}
	defer module.Close(ctx)

	span := spans.Ended()[0]
	fmt.Println(span.Name())
	for _, a := range span.Attributes() {
		if a.Key == "jit.name" || a.Key == "tenant" {
			fmt.Println(a.Key, a.Value.AsString())
		}
	}
	// Output:
	// jit.compile
	// jit.name wazero
	// tenant acme
}
