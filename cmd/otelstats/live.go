package main

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"

	"github.com/otelstatsgo/otelstats-go/internal/agent"
	"github.com/otelstatsgo/otelstats-go/internal/agent/process"
	"github.com/otelstatsgo/otelstats-go/internal/agent/report"
	"github.com/otelstatsgo/otelstats-go/internal/agent/waitsampler"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/export/otlp"
)

// liveOptions are those that run and attach share.
type liveOptions struct {
	output       otlp.Config
	processes    process.Config
	report       bool
	reportFormat string
}

func (o *liveOptions) flags(cmd *cobra.Command) {
	outputFlags(cmd, &o.output)
	flags := cmd.Flags()
	flags.BoolVar(&o.report, "report", false,
		"print a summary on stderr at the end; with no endpoint configured, send nothing")
	reportFormatFlag(cmd, &o.reportFormat, "report-format")
	flags.BoolVar(&o.processes.Waits, "waits", false,
		"estimate the waits for Python's GIL, Ruby's GVL and Julia's compiler, by sampling")
	o.processes.Budget = waitsampler.DefaultBudget
	flags.Var((*budget)(&o.processes.Budget), "waits-cpu", "CPU limit for sampling waits, as a `percent` of one core")
}

// newLiveAgent builds the agent of run or attach.
func (a *app) newLiveAgent(ctx context.Context, o liveOptions) (*agent.Agent, error) {
	onlyReports := o.report && o.output.Endpoint == "" && !otlp.EndpointInEnv()
	o.output.Off = o.output.Off || onlyReports
	o.output.DefaultService = cmp.Or(o.processes.SoleName, "otelstats")
	e, err := a.newAgent(ctx, o.output)
	if err == nil && !o.output.Off && !e.Output.ExportingMetrics() {
		a.console.printf("no metrics are sent, since OTEL_SDK_DISABLED or OTEL_METRICS_EXPORTER switches them off; " +
			"under run, --endpoint overrules that")
	}
	return e, err
}

// processReport describes what a monitor has seen.
func processReport(m *process.Monitor) report.Report {
	records, dropped := m.Records()
	return report.Processes(records, dropped, defaultTop)
}

// printReport reports whether there was anything to print.
func (a *app) printReport(format string, r report.Report) bool {
	r = r.Top(defaultTop)
	a.console.write(string(report.Formats[format](r)), false)
	return len(r.Tables)+len(r.Notes) > 0
}
