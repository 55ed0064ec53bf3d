//go:build bench

package instrumented

import (
	"context"
	"testing"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/otelstatsgo/otelstats-go/benchmarks/load"
	"github.com/otelstatsgo/otelstats-go/otelstats"
)

func BenchmarkRequestTime(b *testing.B) { timeRequests(b, "") }

// BenchmarkRequestTimeOff is the baseline for the rest of the instrumentation.
func BenchmarkRequestTimeOff(b *testing.B) {
	if !otelstats.Hooked() {
		b.Skip("an uninstrumented build has nothing to turn off")
	}
	timeRequests(b, ",off", otelstats.WithRequestTime(false))
}

func timeRequests(b *testing.B, suffix string, options ...otelstats.Option) {
	sampled := load.Register(b, options...)
	unsampled := sampled
	unsampled.Tracers = sdktrace.NewTracerProvider(sdktrace.WithSampler(sdktrace.NeverSample()))
	for name, sdk := range map[string]load.SDK{"sampled": sampled, "unsampled": unsampled} {
		run(b, "otelhttp,"+name+suffix, func(b *testing.B) { serveRequests(b, sdk) })
		run(b, "ping-pong,"+name+suffix, func(b *testing.B) { pingPong(b, sdk) })
	}
}

// pingPong is the worst case: two goroutines of one request do nothing but wake each other.
func pingPong(b *testing.B, sdk load.SDK) {
	_, span := sdk.Tracers.Tracer("ping-pong").Start(context.Background(), "request")
	defer span.End()
	ping, pong := make(chan int), make(chan int)
	defer close(ping)
	go func() {
		for ball := range ping {
			pong <- ball
		}
	}()
	defer sdk.ReportCPU(b)()
	for ball := range b.N {
		ping <- ball
		<-pong
	}
}
