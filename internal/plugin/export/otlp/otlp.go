// Package otlp sets up a pipeline with OTLP exporters, from options and the OTEL_* environment variables.
package otlp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/google/uuid"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/resource"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/export"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/metrics"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/schema"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/text"
)

// defaultInterval is the SDK's.
const defaultInterval = time.Minute

// Config holds the settings that override or complete the environment. Losses is required.
type Config struct {
	// These override the environment, if set.
	Endpoint, Protocol, ServiceName string
	// SpanDelay is how long spans gather before they are sent. The default is Interval.
	Interval, SpanDelay time.Duration

	// These apply where the environment sets none. The instance's default is random, once for each process.
	DefaultService, DefaultInstance string

	// Off builds providers that export nothing.
	Off bool
	// IgnoreDisableEnv exports even if the environment disables that, since the setting was meant for another program.
	IgnoreDisableEnv bool
	// OneShot is as in [export.PipelineConfig].
	OneShot bool

	// Tracers, if not nil, gets the spans in place of an exporter of our own.
	Tracers trace.TracerProvider
	Losses  *metrics.Losses
}

// New returns a running pipeline, which the caller must end with [export.Pipeline.EndMetrics].
// It does not wait for the endpoint.
func New(ctx context.Context, c Config) (*export.Pipeline, error) {
	if err := CheckOverrides(&c); err != nil {
		return nil, err
	}
	env := &environment{warn: c.Losses.Warn}
	var spans *settings
	points, err := readSettings(env, export.Metrics, &c)
	if err == nil && c.Tracers == nil {
		spans, err = readSettings(env, export.Traces, &c)
	}
	if err != nil {
		return nil, err
	}
	p := export.PipelineConfig{
		Interval: c.Interval, SpanDelay: cmp.Or(c.SpanDelay, c.Interval), OneShot: c.OneShot, Losses: c.Losses,
	}
	if p.Given, err = givenAttributes(ctx, &c); err != nil {
		return nil, err
	}
	if p.Resource, err = newResource(ctx, &c, p.Given); err != nil {
		return nil, err
	}
	if spans != nil {
		lookup(env, parseMilliseconds, spanDelayVariable) // This only warns. The batcher reads it itself.
		p.SpansTo = spans.destination()
		if p.Spans, err = newSpanExporter(ctx, spans); err != nil {
			return nil, fmt.Errorf("creating the span exporter: %w", spans.scrub(err))
		}
	}
	if points != nil {
		if err := addMetrics(ctx, &p, env, points); err != nil {
			if p.Spans != nil {
				err = errors.Join(err, p.Spans.Shutdown(ctx))
			}
			return nil, err
		}
	}
	return export.NewPipeline(p), nil
}

func addMetrics(ctx context.Context, p *export.PipelineConfig, env *environment, s *settings) (err error) {
	interval, _ := lookup(env, parseInterval, intervalVariable)
	p.Interval = cmp.Or(p.Interval, interval, defaultInterval)
	p.ExplicitBuckets = env.choice([]string{envPrefix + "METRICS_DEFAULT_HISTOGRAM_AGGREGATION"},
		"explicit_bucket_histogram", "base2_exponential_bucket_histogram") == "explicit_bucket_histogram"
	// The exporter reads and applies this one itself.
	temporality := env.choice([]string{envPrefix + "METRICS_TEMPORALITY_PREFERENCE"},
		"cumulative", "delta", "lowmemory")

	p.MetricsTo = s.destination()
	if p.Metrics, err = newMetricExporter(ctx, s, temporality == "delta" || temporality == "lowmemory"); err != nil {
		return fmt.Errorf("creating the metric exporter: %w", s.scrub(err))
	}
	return nil
}

// givenAttributes returns the resource attributes that the user has set, in the environment or in c.
func givenAttributes(ctx context.Context, c *Config) ([]attribute.KeyValue, error) {
	options := []resource.Option{resource.WithFromEnv()}
	if c.ServiceName != "" {
		options = append(options, resource.WithAttributes(schema.ServiceName.String(text.Name(c.ServiceName))))
	}
	given, err := resource.New(ctx, options...)
	if errors.Is(err, resource.ErrPartialResource) {
		c.Losses.Warn(fmt.Errorf("OTEL_RESOURCE_ATTRIBUTES: %w", err))
	} else if err != nil {
		return nil, fmt.Errorf("describing the resource: %w", err)
	}
	return given.Attributes(), nil
}

var processInstance = sync.OnceValue(uuid.NewString)

func newResource(ctx context.Context, c *Config, given []attribute.KeyValue) (*resource.Resource, error) {
	defaults := append(resource.Default().Attributes(), schema.ServiceInstance.String(processInstance()))
	if c.DefaultService != "" {
		defaults = append(defaults, schema.ServiceName.String(text.Name(c.DefaultService)))
	}
	if c.DefaultInstance != "" {
		defaults = append(defaults, schema.ServiceInstance.String(c.DefaultInstance))
	}
	res, err := resource.New(ctx,
		resource.WithAttributes(defaults...), resource.WithHost(), resource.WithAttributes(given...))
	if err != nil {
		return nil, fmt.Errorf("describing the resource: %w", err)
	}
	return res, nil
}
