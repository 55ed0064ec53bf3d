package cli

import (
	"context"
	"fmt"
	"runtime"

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

func needLinux(command string) error {
	if runtime.GOOS != "linux" {
		return fmt.Errorf("%s reads /proc, so it works only on Linux, not on %s; export and report work everywhere", command, runtime.GOOS)
	}
	return nil
}

func (a *app) newLive(ctx context.Context, o liveOptions) (*live, error) {
	o.output.Off = o.output.Off || o.report && o.output.Endpoint == "" && !otlp.EndpointInEnv()
	pipeline, err := a.newPipeline(ctx, o.output)
	if err != nil {
		return nil, err
	}
	if !o.output.Off && !pipeline.ExportingMetrics() {
		a.console.printf("no metrics are sent, since OTEL_SDK_DISABLED or OTEL_METRICS_EXPORTER switches them off; under run, --endpoint overrules that")
	}
	schedule := process.Schedule{Interval: o.output.Interval, Exporting: pipeline.ExportingMetrics()}
	return &live{pipeline, process.New(pipeline.Engine), schedule}, nil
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
