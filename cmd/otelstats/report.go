package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/otelstatsgo/otelstats-go/internal/agent/report"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/files"
)

const defaultTop = 10

func (a *app) reportCommand() *cobra.Command {
	var (
		format, inputFormat string
		base                []string
		top                 int
	)
	cmd := &cobra.Command{
		Use:   "report [flags] PATH...",
		Short: "Print a summary of JIT dumps, traces and profiles, or compare two runs",
		Long: `Report reads files, directories, or - for standard input, as export does, and prints
their totals, histograms and rankings. It needs no collector.`,
		Example: `  otelstats report /tmp/py_stats
  otelstats report --base main/py_stats --format markdown branch/py_stats
  otelstats report --format json --top 50 trace.jl`,
		Args: needs("a file, a directory, or - for standard input"),
		RunE: func(cmd *cobra.Command, paths []string) error {
			switch {
			case top < 1 || top > report.MaxRanked:
				return fmt.Errorf("--top is %d, but must be from 1 to %d", top, report.MaxRanked)
			case slices.Contains(base, files.Stdin) && slices.Contains(paths, files.Stdin):
				return errors.New("standard input cannot be both sides of a comparison")
			}
			r := a.summarize(cmd.Context(), paths, inputFormat)
			if len(base) > 0 {
				before := a.summarize(cmd.Context(), base, inputFormat)
				if len(before.Tables) == 0 || len(r.Tables) == 0 {
					return nil // That has been reported, and half a comparison would mislead.
				}
				r = report.Compare(before, r)
			}
			if _, err := a.stdout.Write(report.Formats[format](r.Top(top))); err != nil {
				a.fail(fmt.Errorf("writing the report: %w", err))
			}
			return nil
		},
	}
	reportFormatFlag(cmd, &format, "format")
	cmd.Flags().StringArrayVar(&base, "base", nil, "compare with the run at this `PATH`; can be repeated")
	cmd.Flags().IntVar(&top, "top", defaultTop, "rows in each ranking")
	inputFormatFlag(cmd, &inputFormat)
	return cmd
}

func (a *app) summarize(ctx context.Context, paths []string, format string) report.Report {
	var summary report.Summary
	reader := &files.Reader{
		Sink:    &summary,
		Format:  format,
		Stdin:   a.stdin,
		Note:    a.console.print,
		Problem: func(_ string, err error) { a.console.print(err) },
	}
	stop := a.console.progress(func() string { return reader.Tally().String() })
	reader.Read(ctx, paths)
	stop()
	tally := reader.Tally()
	a.checkTally(tally, false)
	if tally.Problems > 0 {
		a.console.printf("%v", tally)
	}
	r := summary.Report(tally.Torn)
	if len(r.Tables) == 0 && tally.Files > 0 {
		a.fail(fmt.Errorf("nothing to report in %s: it has no compilation, JIT code, dump or profile",
			strings.Join(paths, ", ")))
	}
	return r
}
