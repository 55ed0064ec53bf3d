package otlp

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strconv"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetricgrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlpmetric/otlpmetrichttp"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/encoding/gzip"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/export"
)

// The exporters' first retry comes after 5 s, and gRPC waits up to 2 minutes to reconnect.
// Within a timeout of 10 s, a collector that restarts would hardly get a second chance.
var (
	retry = otlptracegrpc.RetryConfig{
		Enabled: true, InitialInterval: 200 * time.Millisecond, MaxInterval: 2 * time.Second,
	}
	reconnect = grpc.WithConnectParams(grpc.ConnectParams{
		Backoff: backoff.Config{
			BaseDelay: 200 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: 3 * time.Second,
		},
		MinConnectTimeout: 20 * time.Second,
	})
)

// dial returns the gRPC connection for one exporter. It connects at the first export.
func (s *settings) dial(hasDeltas bool) (*grpc.ClientConn, error) {
	security := credentials.NewTLS(s.tls)
	if s.plaintext && s.tls == nil {
		security = insecure.NewCredentials()
	}
	userAgent := grpc.WithUserAgent("OTel OTLP Exporter Go/" + otel.Version())
	options := []grpc.DialOption{reconnect, userAgent, grpc.WithTransportCredentials(security)}
	if s.gzip {
		options = append(options, grpc.WithDefaultCallOptions(grpc.UseCompressor(gzip.Name)))
	}
	if hasDeltas {
		options = append(options, grpc.WithUnaryInterceptor(sendDeltasOnce))
	}
	return grpc.NewClient(s.target, options...)
}

// A metricExporter is the SDK's, with its errors translated.
type metricExporter struct {
	sdkmetric.Exporter
	settings   *settings
	connection io.Closer
}

func newMetricExporter(ctx context.Context, s *settings, hasDeltas bool) (sdkmetric.Exporter, error) {
	if s.protocol == GRPC {
		conn, err := s.dial(hasDeltas)
		if err != nil {
			return nil, err
		}
		exporter, err := otlpmetricgrpc.New(ctx, otlpmetricgrpc.WithGRPCConn(conn),
			otlpmetricgrpc.WithTimeout(s.timeout), otlpmetricgrpc.WithRetry(otlpmetricgrpc.RetryConfig(retry)))
		return metricExporter{exporter, s, conn}, err
	}
	t := newTransport(s.tls, hasDeltas)
	options := []otlpmetrichttp.Option{
		otlpmetrichttp.WithEndpointURL(s.url), otlpmetrichttp.WithHTTPClient(&http.Client{Transport: t}),
		otlpmetrichttp.WithRetry(otlpmetrichttp.RetryConfig(retry)),
	}
	if s.gzip {
		options = append(options, otlpmetrichttp.WithCompression(otlpmetrichttp.GzipCompression))
	}
	exporter, err := otlpmetrichttp.New(ctx, options...)
	return metricExporter{exporter, s, t}, err
}

func (e metricExporter) Export(ctx context.Context, rm *metricdata.ResourceMetrics) error {
	return e.settings.translate(e.Exporter.Export(ctx, rm))
}

func (e metricExporter) Shutdown(ctx context.Context) error {
	return errors.Join(e.Exporter.Shutdown(ctx), e.connection.Close())
}

// A spanExporter is the SDK's, with its errors translated.
type spanExporter struct {
	sdktrace.SpanExporter
	settings   *settings
	connection io.Closer
}

func newSpanExporter(ctx context.Context, s *settings) (sdktrace.SpanExporter, error) {
	if s.protocol == GRPC {
		conn, err := s.dial(false)
		if err != nil {
			return nil, err
		}
		exporter, err := otlptracegrpc.New(ctx, otlptracegrpc.WithGRPCConn(conn),
			otlptracegrpc.WithTimeout(s.timeout), otlptracegrpc.WithRetry(retry))
		return spanExporter{exporter, s, conn}, err
	}
	encoding := otlptracehttp.EncodingProtobuf
	if s.protocol == httpJSON {
		encoding = otlptracehttp.EncodingJSON
	}
	t := newTransport(s.tls, false)
	options := []otlptracehttp.Option{
		otlptracehttp.WithEndpointURL(s.url), otlptracehttp.WithHTTPClient(&http.Client{Transport: t}),
		otlptracehttp.WithRetry(otlptracehttp.RetryConfig(retry)), otlptracehttp.WithEncoding(encoding),
	}
	if s.gzip {
		options = append(options, otlptracehttp.WithCompression(otlptracehttp.GzipCompression))
	}
	exporter, err := otlptracehttp.New(ctx, options...)
	return spanExporter{exporter, s, t}, err
}

func (e spanExporter) ExportSpans(ctx context.Context, spans []sdktrace.ReadOnlySpan) error {
	return e.settings.translate(e.SpanExporter.ExportSpans(ctx, spans))
}

func (e spanExporter) Shutdown(ctx context.Context) error {
	return errors.Join(e.SpanExporter.Shutdown(ctx), e.connection.Close())
}

// The SDK's error for a partial success has no exported type.
var partialSuccess = regexp.MustCompile(`(?s)OTLP partial success: .*\((\d+) (?:spans|metric data points) rejected\)`)

// These are gRPC's errors for a server that answers in plain HTTP.
var notGRPC = regexp.MustCompile(`frame too large|HTTP/1\.1 header|unexpected HTTP status code|unexpected content-type`)

// translate returns an exporter's error as the pipeline needs it: with any advice, without secrets,
// and as an [export.RejectedError] if it stands for a partial success.
func (s *settings) translate(err error) error {
	if err == nil {
		return nil
	}
	if m := partialSuccess.FindStringSubmatch(err.Error()); m != nil {
		rejected, _ := strconv.ParseInt(m[1], 10, 64) // the largest value if out of range
		return &export.RejectedError{Items: rejected, Err: s.scrub(err)}
	}
	if s.protocol == GRPC && notGRPC.MatchString(err.Error()) {
		err = fmt.Errorf("%w; the endpoint speaks HTTP, not gRPC, so set %sPROTOCOL=%s", err, envPrefix, HTTPProtobuf)
	}
	return s.scrub(err)
}
