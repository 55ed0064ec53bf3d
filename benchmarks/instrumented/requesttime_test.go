//go:build bench

package instrumented

import (
	"bufio"
	"context"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"

	"go.opentelemetry.io/contrib/instrumentation/net/http/otelhttp"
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

// serveRequests makes two sampled spans for each request, from 16 connections that take almost no CPU time themselves.
func serveRequests(b *testing.B, sdk load.SDK) {
	tracer := sdk.Tracers.Tracer("handler")
	handler := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, span := tracer.Start(r.Context(), "work")
		defer span.End()
		_, _ = io.WriteString(w, "$")
	})
	web := httptest.NewServer(otelhttp.NewHandler(handler, "request",
		otelhttp.WithTracerProvider(sdk.Tracers), otelhttp.WithMeterProvider(sdk.Meters)))
	defer web.Close()

	const clients = 16
	var connections []net.Conn
	for range clients {
		connections = append(connections, dial(b, web.Listener.Addr().String()))
	}
	defer sdk.ReportCPU(b)()
	var all sync.WaitGroup
	for c, conn := range connections {
		all.Go(func() {
			replies := bufio.NewReader(conn)
			for i := c; i < b.N; i += clients {
				_, _ = io.WriteString(conn, "GET / HTTP/1.1\r\nHost: shop\r\n\r\n")
				if _, err := replies.ReadSlice('$'); err != nil {
					b.Error(err)
					return
				}
			}
		})
	}
	all.Wait()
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
