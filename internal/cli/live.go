package cli

import (
	"context"
	"fmt"
	"runtime"
	"time"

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

// A live is a watcher of processes, and its output.
type live struct {
	*output
	watcher *process.Watcher
}

func needLinux(command string) error {
	if runtime.GOOS != "linux" {
		return fmt.Errorf("%s reads /proc, so it works only on Linux, not on %s; export and report work everywhere", command, runtime.GOOS)
	}
	return nil
}

func (a *app) newLive(ctx context.Context, o liveOptions) (*live, error) {
	o.output.Off = o.output.Off || o.report && o.output.Endpoint == "" && !otlp.EndpointInEnv()
	out, err := a.newOutput(ctx, o.output)
	if err != nil {
		return nil, err
	}
	l := &live{out, process.New(out.Losses)}
	out.Sources.Add(l.watcher.Observe)
	out.AddCounted(l.watcher.Counted)
	return l, nil
}

// sampleEarly samples often at first, since a program may end before the first export, and nothing can be read
// of it after that. It slows down as the program ages, and as samples get dearer. It returns when done is closed,
// or when exports have become the more frequent samples.
func (l *live) sampleEarly(done <-chan struct{}, interval time.Duration) {
	const shortest, eager = 20 * time.Millisecond, 3 * time.Second
	for began := time.Now(); ; {
		before := time.Now()
		l.watcher.Sample()
		age, cost := time.Since(began), time.Since(before)
		pause := max(shortest, age/10, 20*cost)
		if age > eager {
			pause = max(pause, 1000*cost)
		}
		if pause >= interval && l.pipeline.ExportingMetrics() {
			return
		}
		select {
		case <-done:
			return
		case <-time.After(min(pause, interval)):
		}
	}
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
