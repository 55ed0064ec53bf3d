package cli

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/spf13/cobra"

	"github.com/otelstatsgo/otelstats-go/internal/source/files"
	"github.com/otelstatsgo/otelstats-go/internal/source/files/replay"
	"github.com/otelstatsgo/otelstats-go/internal/telemetry/otlp"
)

type exportOptions struct {
	output               otlp.Config
	follow, skipExisting bool
	allocationInterval   int64
}

func (a *app) exportCommand() *cobra.Command {
	var o exportOptions
	cmd := &cobra.Command{
		Use:   "export [flags] PATH...",
		Short: "Send pystats dumps, Julia traces, Vernier profiles and perf maps to a collector",
		Long: `Export reads files, folders, or - for standard input, and sends what they hold over OTLP.
Formats are recognised by content, gzip too. No input is ever changed.

The standard OTEL_* variables configure the export, and the flags override them.`,
		Example: `  otelstats export /tmp/py_stats
  otelstats export --follow --skip-existing /tmp/py_stats
  julia --trace-compile=stderr --trace-compile-timing app.jl 2>&1 | otelstats export -
  otelstats export --endpoint https://otlp.example.com --protocol http/protobuf profile.json.gz`,
		Args: needs("a file, a folder, or - for standard input"),
		RunE: func(cmd *cobra.Command, paths []string) error {
			if o.skipExisting && !o.follow {
				return errors.New("--skip-existing needs --follow")
			}
			if o.allocationInterval < 0 {
				return errors.New("--allocation-interval must not be negative")
			}
			a.fail(a.export(cmd.Context(), o, paths))
			return nil
		},
	}
	outputFlags(cmd, &o.output)
	cmd.Flags().BoolVarP(&o.follow, "follow", "f", false, "go on reading new files and lines until interrupted")
	cmd.Flags().BoolVar(&o.skipExisting, "skip-existing", false, "with --follow, leave out what is already there")
	cmd.Flags().Int64Var(&o.allocationInterval, "allocation-interval", 0, "the allocation_interval that Vernier ran with, which its profiles do not hold")
	return cmd
}

func (a *app) export(ctx context.Context, o exportOptions, paths []string) error {
	o.output.DefaultService, o.output.DefaultInstance = "otelstats", instanceOf(paths)
	o.output.OneShot = !o.follow && !slices.Contains(paths, files.Stdin) // a stream can outlast an outage
	out, err := a.newOutput(ctx, o.output)
	if err != nil {
		return err
	}
	interrupted, stop := interruptible(ctx)
	defer stop()
	// After a signal, all that is left shares one timeout.
	closing, abort := context.WithCancel(ctx)
	defer abort()
	defer context.AfterFunc(interrupted, func() {
		time.AfterFunc(out.pipeline.Timeout(), func() { abort(); out.pipeline.Abort() })
	})()

	sink := replay.NewSink(out.Engine, replay.Config{AllocationInterval: o.allocationInterval, BatchInterval: o.output.Interval, Flush: out.flush})
	out.Sources.Add(sink.Observe)
	reader := files.NewReader(sink, out.Losses, "files")
	reader.Stdin = a.stdin
	stopProgress := a.console.progress(func() string { return reader.Tally().String() + "; " + out.String() })
	if o.follow {
		reader.Follow(closing, interrupted.Done(), nil, paths, o.skipExisting)
	} else {
		reader.Read(interrupted, paths)
	}
	if closing.Err() != nil || !o.follow && interrupted.Err() != nil {
		err = errInterrupted
	}
	err = errors.Join(err, out.close(closing))
	stopProgress()

	tally := reader.Tally()
	a.fail(err)
	a.judge(tally, o.follow)
	a.console.printf("%v; %v", tally, out)
	return nil
}

// judge fails the command if something could not be read, or if there was nothing to read.
func (a *app) judge(t files.Tally, mayBeEmpty bool) {
	if t.Problems > 0 {
		a.status = exitFailed
	} else if t.Files == 0 && !mayBeEmpty {
		a.fail(errors.New("found no pystats dump, Julia compile trace, Vernier profile or perf map"))
	}
}

// instanceOf derives a service.instance.id, so that exporting the same paths again continues their series.
// Standard input is new each time, and gets none.
func instanceOf(paths []string) string {
	if slices.Contains(paths, files.Stdin) {
		return ""
	}
	host, _ := os.Hostname() // the paths alone will do
	var absolute []string
	for _, path := range paths {
		if abs, err := filepath.Abs(path); err == nil {
			path = abs
		}
		absolute = append(absolute, path)
	}
	slices.Sort(absolute)
	return uuid.NewSHA1(uuid.NameSpaceURL, []byte("file://"+host+strings.Join(slices.Compact(absolute), "\x00"))).String()
}
