package main

import (
	"context"
	"fmt"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"go.opentelemetry.io/otel"

	"github.com/otelstatsgo/otelstats-go/internal/agent"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/export/otlp"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/metrics"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/text"
)

// outputFlags adds the flags of the commands that export. It checks them before the command runs.
func outputFlags(cmd *cobra.Command, c *otlp.Config) {
	flags := cmd.Flags()
	flags.StringVar(&c.Endpoint, "endpoint", "",
		"the collector's `URL` or host:port (default $OTEL_EXPORTER_OTLP_ENDPOINT, or localhost)")
	flags.StringVar(&c.Protocol, "protocol", "",
		"grpc or http/protobuf (default $OTEL_EXPORTER_OTLP_PROTOCOL, or http for port 4318, or grpc)")
	flags.StringVar(&c.ServiceName, "service-name", "", "the service.name of the data; overrides $OTEL_SERVICE_NAME")
	flags.DurationVar(&c.Interval, "interval", agent.DefaultInterval,
		"time between exports; overrides $OTEL_METRIC_EXPORT_INTERVAL")
	complete(cmd, "protocol", otlp.GRPC, otlp.HTTPProtobuf)
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if c.Protocol == "http" {
			c.Protocol = otlp.HTTPProtobuf
		}
		if !flags.Changed("interval") {
			c.Interval = max(otlp.IntervalInEnv(agent.DefaultInterval), agent.MinInterval)
			c.SpanDelay = otlp.SpanDelayInEnv()
		}
		if c.Interval < agent.MinInterval {
			return fmt.Errorf("--interval is %v, but must be at least %v", c.Interval, agent.MinInterval)
		}
		return otlp.CheckOverrides(c)
	}
}

// newAgent builds an agent whose messages go to the console.
func (a *app) newAgent(ctx context.Context, c otlp.Config) (*agent.Agent, error) {
	otel.SetLogger(logr.Discard()) // The exporters would repeat our warnings of bad variables, and show their values.
	otel.SetErrorHandler(otel.ErrorHandlerFunc(a.console.print))
	c.Losses = &metrics.Losses{Handle: a.console.print}
	p, err := otlp.New(ctx, c)
	if err != nil {
		return nil, err
	}
	return agent.New(p)
}

// delivered describes what has been sent so far.
func delivered(e *agent.Agent) string {
	if !e.Output.Exporting() {
		return "nothing was sent, since OTEL_* variables switch the export off"
	}
	points, spans := e.Output.Accepted()
	return "the endpoint accepted " + text.Count(points, "metric point") + " and " + text.Count(spans, "span")
}
