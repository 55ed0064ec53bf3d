package cli

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"
	"go.opentelemetry.io/otel"

	"github.com/otelstatsgo/otelstats-go/internal/telemetry/bridge"
	"github.com/otelstatsgo/otelstats-go/internal/telemetry/collect"
	"github.com/otelstatsgo/otelstats-go/internal/telemetry/emit"
	"github.com/otelstatsgo/otelstats-go/internal/telemetry/otlp"
	"github.com/otelstatsgo/otelstats-go/internal/text"
)

const (
	defaultInterval = 10 * time.Second
	minInterval     = 10 * time.Millisecond
)

// outputFlags adds the flags of the commands that export. It checks them before the command runs.
func outputFlags(cmd *cobra.Command, c *otlp.Config) {
	flags := cmd.Flags()
	flags.StringVar(&c.Endpoint, "endpoint", "", "the collector's `URL` or host:port (default $OTEL_EXPORTER_OTLP_ENDPOINT, or localhost)")
	flags.StringVar(&c.Protocol, "protocol", "", "grpc or http/protobuf (default $OTEL_EXPORTER_OTLP_PROTOCOL, or grpc)")
	flags.StringVar(&c.ServiceName, "service-name", "", "the service.name of the data, over $OTEL_SERVICE_NAME")
	flags.DurationVar(&c.Interval, "interval", defaultInterval, "time between exports, over $OTEL_METRIC_EXPORT_INTERVAL")
	complete(cmd, "protocol", otlp.GRPC, otlp.HTTPProtobuf)
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if c.Protocol == "http" {
			c.Protocol = otlp.HTTPProtobuf
		}
		if !flags.Changed("interval") {
			c.Interval = max(otlp.IntervalInEnv(defaultInterval), minInterval)
		}
		if c.Interval < minInterval {
			return fmt.Errorf("--interval is %v, but must be at least %v", c.Interval, minInterval)
		}
		return otlp.CheckOverrides(c)
	}
}

// An output is an engine on the command's own pipeline.
type output struct {
	*bridge.Engine
	pipeline *otlp.Pipeline
}

func (a *app) newOutput(ctx context.Context, c otlp.Config) (*output, error) {
	otel.SetErrorHandler(otel.ErrorHandlerFunc(a.console.print))
	var running atomic.Pointer[bridge.Engine]
	c.Losses = &collect.Ledger{Handle: a.console.print}
	c.Counted = func() []collect.Counted { return running.Load().Counted() }
	pipeline, err := otlp.New(ctx, c)
	if err != nil {
		return nil, err
	}
	e, err := bridge.New(pipeline.Meters, pipeline.Tracers, emit.WaitPolicy{}, c.Losses)
	if err != nil {
		return nil, errors.Join(err, pipeline.Shutdown(ctx))
	}
	running.Store(e)
	return &output{e, pipeline}, nil
}

// flush waits until the spans made so far have been sent. The pipeline keeps account of failures.
func (o *output) flush() { _ = o.pipeline.Tracers.ForceFlush(context.Background()) }

// close delivers the rest within ctx, and returns what was ever lost.
func (o *output) close(ctx context.Context) error { return o.Close(ctx, o.pipeline.Shutdown) }

func (o *output) String() string {
	if !o.pipeline.Exporting() {
		return "nothing was sent, since OTEL_* variables switch the export off"
	}
	points, spans := o.pipeline.Accepted()
	return "the endpoint accepted " + text.Count(points, "metric point") + " and " + text.Count(spans, "span")
}
