package main

import (
	"context"
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"github.com/otelstatsgo/otelstats-go/internal/agent"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/export/otlp"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/files"
)

type exportOptions struct {
	output otlp.Config
	inputs agent.Files
	follow bool
}

func (a *app) exportCommand() *cobra.Command {
	var o exportOptions
	cmd := &cobra.Command{
		Use:   "export [flags] PATH...",
		Short: "Send pystats dumps, Julia traces, Vernier profiles and perf maps to a collector",
		Long: `Export reads files, directories, or - for standard input, and sends what they hold over OTLP.
Formats are recognized by content, gzip too. No input is ever changed.

The standard OTEL_* variables configure the export, and the flags override them.`,
		Example: `  otelstats export /tmp/py_stats
  otelstats export --follow --skip-existing /tmp/py_stats
  julia --trace-compile=stderr --trace-compile-timing app.jl 2>&1 | otelstats export -
  otelstats export --endpoint https://otlp.example.com --protocol http/protobuf profile.json.gz`,
		Args: needs("a file, a directory, or - for standard input"),
		RunE: func(cmd *cobra.Command, paths []string) error {
			if o.inputs.SkipExisting && !o.follow {
				return errors.New("--skip-existing needs --follow")
			}
			if o.inputs.AllocationInterval < 0 {
				return errors.New("--allocation-interval must not be negative")
			}
			o.inputs.Paths = paths
			a.fail(a.export(cmd.Context(), o))
			return nil
		},
	}
	outputFlags(cmd, &o.output)
	inputFormatFlag(cmd, &o.inputs.Format)
	cmd.Flags().BoolVarP(&o.follow, "follow", "f", false, "keep reading new files and lines until interrupted")
	cmd.Flags().BoolVar(&o.inputs.SkipExisting, "skip-existing", false, "with --follow, skip what is already there")
	cmd.Flags().Int64Var(&o.inputs.AllocationInterval, "allocation-interval", 0,
		"the allocation_interval that Vernier ran with, which its profiles do not record")
	return cmd
}

func (a *app) export(ctx context.Context, o exportOptions) error {
	o.output.DefaultService, o.output.DefaultInstance = "otelstats", files.InstanceOf(o.inputs.Paths)
	o.output.OneShot = !o.follow && !slices.Contains(o.inputs.Paths, files.Stdin) // a stream can outlast an outage
	e, err := a.newAgent(ctx, o.output)
	if err != nil {
		return err
	}
	interrupted, stop := interruptible(ctx)
	defer stop()
	var reading *agent.Reading
	if o.follow {
		reading = e.Follow(o.inputs, a.stdin)
	} else {
		reading = e.Read(o.inputs, a.stdin, !o.output.OneShot)
	}
	summary := func() string { return reading.Tally().String() + "; " + delivered(e) }
	stopProgress := a.console.progress(summary)
	select {
	case <-interrupted.Done():
	case <-reading.Done:
	}
	err = e.Close(ctx, e.Output.Timeout())
	stopProgress()

	a.fail(err)
	a.checkTally(reading.Tally(), o.follow)
	a.console.printf("%s", summary())
	return nil
}

// checkTally fails the command if something could not be read, or if there was nothing to read.
func (a *app) checkTally(t files.Tally, mayBeEmpty bool) {
	if t.Problems > 0 {
		a.status = exitFailed
	} else if t.Files == 0 && !mayBeEmpty {
		a.fail(errors.New("found no " + files.SupportedFormats()))
	}
}
