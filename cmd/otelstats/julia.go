package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/propagation"

	"github.com/otelstatsgo/otelstats-go/internal/agent"
	"github.com/otelstatsgo/otelstats-go/internal/agent/process"
	"github.com/otelstatsgo/otelstats-go/internal/agent/report"
	"github.com/otelstatsgo/otelstats-go/internal/agent/runtimes/catalog"
	"github.com/otelstatsgo/otelstats-go/internal/agent/runtimes/julia"
	"github.com/otelstatsgo/otelstats-go/internal/agent/runtimes/julia/launch"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/schema"
)

// juliaRun is the part of run that is about Julia, the one runtime whose command line it adds to.
type juliaRun struct {
	*launch.Launch
	// report is set as the agent closes.
	report report.Report
}

// prepareJulia returns nil for a command that is to be started as it is. Otherwise, the caller must close the result.
func (a *app) prepareJulia(ctx context.Context, command []string, o *runOptions) *juliaRun {
	program := programIn(command)
	isJulia := catalog.Recognize(cmp.Or(o.runtime, filepath.Base(command[program])), nil) == julia.Runtime
	if _, err := exec.LookPath(command[0]); err != nil || !isJulia {
		return nil
	}
	o.processes.Probed = julia.Runtime
	l, err := launch.Prepare(ctx, command, program, !o.noProbe)
	if err != nil {
		a.console.print(fmt.Errorf("running without a compile trace: %w", err))
		return nil
	}
	a.console.print(errors.Join(l.Notes...))
	return &juliaRun{Launch: l}
}

// follow reads the trace, the probe and the jitdump of the process, until the agent closes.
func (j *juliaRun) follow(to *agent.Agent, m *process.Monitor, pid int) {
	attrs := []attribute.KeyValue{schema.PID.Int(pid)}
	parent := propagation.TraceContext{}.Extract(context.Background(), propagation.MapCarrier{
		"traceparent": os.Getenv("TRACEPARENT"),
		"tracestate":  os.Getenv("TRACESTATE"),
	})
	var summary report.Summary
	sinks := launch.Sinks{to.Julia(parent, j.TraceFile, attrs), &summary}
	to.Engine.Sources.Add(j.Source(attrs...))
	// Most compiling is over before the first interval is. A backend sees that rise only if it has a point before it.
	exportNow := func() {
		go func() { _ = to.Output.Meters.ForceFlush(context.Background()) }() // The pipeline counts any failure.
	}
	run := j.Follow(launch.Config{PID: pid, Sink: sinks, Losses: to.Engine.Losses, Claim: m.Claim, Started: exportNow})
	to.AtClose(func(ctx context.Context) error {
		result := run.Finish(ctx)
		j.report = report.Join(report.JuliaProbe(result.Probe), summary.Report(result.Torn))
		return nil
	})
}

// programIn returns the index of the program in a command, which may begin with env and environment variables.
func programIn(command []string) int {
	if filepath.Base(command[0]) != "env" {
		return 0
	}
	i := slices.IndexFunc(command[1:], func(word string) bool { return !strings.Contains(word, "=") })
	if i < 0 || strings.HasPrefix(command[1+i], "-") {
		return 0
	}
	return 1 + i
}
