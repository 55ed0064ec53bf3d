package cli

import (
	"cmp"
	"context"
	"strings"

	"github.com/spf13/cobra"

	"github.com/otelstatsgo/otelstats-go/internal/report"
	"github.com/otelstatsgo/otelstats-go/internal/source/process"
	"github.com/otelstatsgo/otelstats-go/internal/telemetry/otlp"
)

// liveOptions are those that run and attach share.
type liveOptions struct {
	output otlp.Config
	report bool
}

func (o *liveOptions) flags(cmd *cobra.Command) {
	outputFlags(cmd, &o.output)
	cmd.Flags().BoolVar(&o.report, "report", false, "print a summary on stderr at the end; with no endpoint configured, send nothing")
}

// A live is the pipeline of run or attach, and what a watcher for it is made of.
type live struct {
	pipeline *otlp.Pipeline
	config   process.Config
	schedule process.Schedule
}

// newLive builds the pipeline, and completes c for a watcher.
func (a *app) newLive(ctx context.Context, o liveOptions, c process.Config) (*live, error) {
	onlyReports := o.report && o.output.Endpoint == "" && !otlp.EndpointInEnv()
	o.output.Off = o.output.Off || onlyReports
	o.output.DefaultService = cmp.Or(c.SoleName, "otelstats")
	pipeline, err := a.newPipeline(ctx, o.output)
	if err != nil {
		return nil, err
	}
	if !o.output.Off && !pipeline.ExportingMetrics() {
		a.console.printf("no metrics are sent, since OTEL_SDK_DISABLED or OTEL_METRICS_EXPORTER switches them off; " +
			"under run, --endpoint overrules that")
	}
	c.Losses, c.Given = pipeline.Engine.Losses, pipeline.Given()
	return &live{pipeline, c, process.Schedule{Interval: o.output.Interval, Exporting: pipeline.ExportingMetrics()}}, nil
}

// printReport prints what a watcher has seen, followed by more tables. It reports whether there was anything.
func (a *app) printReport(w *process.Watcher, more ...report.Table) bool {
	records, dropped := w.Records()
	tables, notes := report.Processes(records, dropped, defaultTop)
	r := report.Report{Tables: append(tables, more...)}.Top(defaultTop)
	a.console.write(string(r.Text()), false)
	if len(notes) > 0 {
		a.console.write("\n"+strings.Join(notes, " ")+"\n", false)
	}
	return len(r.Tables) > 0
}
