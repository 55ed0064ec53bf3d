package cli

import (
	"context"
	"fmt"
	"runtime"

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
}
