package otlp

import (
	"context"
	"time"

	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetricgrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetrichttp"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
)

// The exporters' first retry comes after 5 s, and gRPC waits up to 2 minutes to reconnect.
// Within a timeout of 10 s, a collector that restarts would hardly get a second chance.
var (
	retry     = otlptracegrpc.RetryConfig{Enabled: true, InitialInterval: 200 * time.Millisecond, MaxInterval: 2 * time.Second}
	reconnect = grpc.WithConnectParams(grpc.ConnectParams{
		Backoff:           backoff.Config{BaseDelay: 200 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: 3 * time.Second},
		MinConnectTimeout: 20 * time.Second,
	})
)

func newMetricExporter(ctx context.Context, s *settings) (sdkmetric.Exporter, error) {
	if s.protocol != GRPC {
		return otlpmetrichttp.New(ctx, otlpmetrichttp.WithEndpointURL(s.url), otlpmetrichttp.WithRetry(otlpmetrichttp.RetryConfig(retry)))
	}
	options := []otlpmetricgrpc.Option{otlpmetricgrpc.WithRetry(otlpmetricgrpc.RetryConfig(retry)), otlpmetricgrpc.WithDialOption(reconnect)}
	if s.url != "" {
		options = append(options, otlpmetricgrpc.WithEndpointURL(s.url))
	} else if options = append(options, otlpmetricgrpc.WithEndpoint(s.target)); s.plaintext {
		options = append(options, otlpmetricgrpc.WithInsecure())
	}
	return otlpmetricgrpc.New(ctx, options...)
}

func newSpanExporter(ctx context.Context, s *settings) (sdktrace.SpanExporter, error) {
	if s.protocol != GRPC {
		encoding := otlptracehttp.EncodingProtobuf
		if s.protocol == httpJSON {
			encoding = otlptracehttp.EncodingJSON
		}
		return otlptracehttp.New(ctx, otlptracehttp.WithEndpointURL(s.url), otlptracehttp.WithEncoding(encoding), otlptracehttp.WithRetry(otlptracehttp.RetryConfig(retry)))
	}
	options := []otlptracegrpc.Option{otlptracegrpc.WithRetry(retry), otlptracegrpc.WithDialOption(reconnect)}
	if s.url != "" {
		options = append(options, otlptracegrpc.WithEndpointURL(s.url))
	} else if options = append(options, otlptracegrpc.WithEndpoint(s.target)); s.plaintext {
		options = append(options, otlptracegrpc.WithInsecure())
	}
	return otlptracegrpc.New(ctx, options...)
}
