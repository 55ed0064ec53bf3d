package cli

import (
	"cmp"
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/otelstatsgo/otelstats-go/internal/report"
	"github.com/otelstatsgo/otelstats-go/internal/source/process"
	"github.com/otelstatsgo/otelstats-go/internal/telemetry/collect"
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

// A live is a watcher of processes, and its pipeline.
type live struct {
	pipeline *otlp.Pipeline
	watcher  *process.Watcher
	schedule process.Schedule
}

// newLive builds the pipeline, and then the watcher. It completes c for newWatcher.
func (a *app) newLive(ctx context.Context, o liveOptions, c process.Config, newWatcher func(process.Config) *process.Watcher) (*live, error) {
	o.output.Off = o.output.Off || o.report && o.output.Endpoint == "" && !otlp.EndpointInEnv()
	o.output.DefaultService = cmp.Or(c.SoleName, "otelstats")
	pipeline, err := a.newPipeline(ctx, o.output)
	if err != nil {
		return nil, err
	}
	if !o.output.Off && !pipeline.ExportingMetrics() {
		a.console.printf("no metrics are sent, since OTEL_SDK_DISABLED or OTEL_METRICS_EXPORTER switches them off; under run, --endpoint overrules that")
	}
	c.Losses, c.Given = pipeline.Engine.Losses, pipeline.Given()
	schedule := process.Schedule{Interval: o.output.Interval, Exporting: pipeline.ExportingMetrics()}
	return &live{pipeline, newWatcher(c), schedule}, nil
}

// printReport prints the peaks, followed by more tables.
func (a *app) printReport(peaks map[string]int64, more ...report.Table) {
	r := report.Report{Tables: append([]report.Table{report.Peaks(peaks)}, more...)}.Top(defaultTop)
	if len(r.Tables) == 0 {
		a.console.printf("no JIT memory was seen")
		return
	}
	a.console.write(string(r.Text()), false)
	if len(peaks) > 1 {
		a.console.write("\n"+describePeaks(peaks)+"\n", false)
	}
}

// describePeaks sums the peaks, which need not have been at one time.
func describePeaks(peaks map[string]int64) string {
	var total int64
	for _, peak := range peaks {
		total = collect.Sum(total, peak)
	}
	line := fmt.Sprintf("The peaks of %d processes add up to %d bytes.", len(peaks), total)
	if left := len(peaks) - defaultTop; left > 0 {
		line += fmt.Sprintf(" The table leaves out the smallest %d.", left)
	}
	return line
}
