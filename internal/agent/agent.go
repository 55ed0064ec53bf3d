// Package agent joins sources to a pipeline, for the CLI and for the Collector's receiver.
package agent

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/otelstatsgo/otelstats-go/internal/agent/process"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/export"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/export/shutdown"
)

// The time between two collections, unless the user sets another, and the shortest that the user can set.
const (
	DefaultInterval = 10 * time.Second
	MinInterval     = 10 * time.Millisecond
)

// ParsePercent parses a number that may end in a percent sign.
func ParsePercent(text string) (float64, error) {
	percent, err := strconv.ParseFloat(strings.TrimSuffix(text, "%"), 64)
	if err != nil {
		return 0, fmt.Errorf("invalid percentage %q: use a form such as 2 or 0.5%%", text)
	}
	return percent, nil
}

// An Agent runs sources, and ends them and their pipeline in order. Its methods are for one goroutine.
type Agent struct {
	Engine *export.Engine
	Output *export.Pipeline
	// FlushTimeout is how long reading a live input waits for a batch of spans to be sent. The default is a second.
	FlushTimeout time.Duration

	reading []shutdown.Step
	monitor *process.Monitor // nil if no process is monitored
}

// New returns an Agent that has no source yet. It takes over the pipeline, and the caller must close it.
func New(p *export.Pipeline) (*Agent, error) {
	engine, err := export.NewEngine(p)
	if err != nil {
		return nil, errors.Join(err, p.EndMetrics(context.Background()))
	}
	return &Agent{Engine: engine, Output: p}, nil
}

// AtClose adds the step that ends a source. The last to be added is taken first.
func (a *Agent) AtClose(stop shutdown.Step) { a.reading = slices.Insert(a.reading, 0, stop) }

// Close reads what is left and delivers it, within the limit. Its error covers all that was lost.
func (a *Agent) Close(ctx context.Context, limit time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	err := shutdown.Steps{Reading: a.reading, Spans: a.Output.EndSpans, Metrics: a.Output.EndMetrics}.Run(ctx)
	if a.monitor == nil {
		return err
	}
	return errors.Join(err, shutdown.Do(ctx, a.monitor.Close))
}

// Monitor starts to report processes. An Agent has at most one monitor.
func (a *Agent) Monitor(c process.Config) *process.Monitor {
	pipeline := a.Output.Config()
	a.monitor = process.NewMonitor(c, process.Output{
		Losses: a.Engine.Losses, Tracer: a.Engine.Tracer, Given: pipeline.Given,
		Interval: pipeline.Interval, Collects: a.Output.ExportingMetrics(),
	})
	a.Output.SetServices(a.monitor)
	a.monitor.Start()
	a.AtClose(func(ctx context.Context) error { return shutdown.Do(ctx, a.monitor.Finish) })
	return a.monitor
}
