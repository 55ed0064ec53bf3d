package cli

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/otelstatsgo/otelstats-go/internal/source/process"
)

func (a *app) attachCommand() *cobra.Command {
	var o liveOptions
	cmd := &cobra.Command{
		Use:   "attach [flags] PID...",
		Short: "Watch the JIT memory of running processes and their children (Linux)",
		Long: `Attach exports the JIT memory of running processes and their descendants, each under its
own process.pid, and follows their perf maps. It only reads /proc: nothing is injected.
It ends when they all have, or at SIGINT or SIGTERM.`,
		Example: `  otelstats attach 4242
  otelstats attach --service-name shop --interval 5s $(pgrep -o puma)`,
		Args:              needs("a process id"),
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) error {
			var pids []int
			for _, arg := range args {
				pid, err := strconv.ParseInt(arg, 10, 32)
				if err != nil || pid <= 0 {
					return fmt.Errorf("%q is no process id", arg)
				}
				pids = append(pids, int(pid))
			}
			a.fail(a.attach(cmd.Context(), o, pids))
			return nil
		},
	}
	o.flags(cmd)
	return cmd
}

func (a *app) attach(ctx context.Context, o liveOptions, pids []int) error {
	if err := needLinux("attach"); err != nil {
		return err
	}
	var readable []int
	for _, pid := range pids {
		if err := process.Check(pid); err != nil {
			a.fail(err)
			continue
		}
		if readable = append(readable, pid); len(readable) == 1 {
			o.output.DefaultService, _ = process.Executable(pid) // a kernel thread has none
		}
	}
	if len(readable) == 0 {
		return nil
	}
	l, err := a.newLive(ctx, o)
	if err != nil {
		return err
	}
	for _, pid := range readable {
		err = errors.Join(err, l.watcher.Add(pid))
	}
	interrupted, stop := interruptible(ctx)
	defer stop()
	l.awaitEnd(interrupted, o.output.Interval)

	peaks := l.watcher.Finish()
	a.fail(errors.Join(err, l.close(ctx)))
	if o.report {
		a.printReport(peaks)
	}
	if l.pipeline.Exporting() {
		a.console.printf("%v", l.output)
	}
	return nil
}

// awaitEnd returns when no process is left, or ctx ends. Between samples it checks only that one is alive.
func (l *live) awaitEnd(ctx context.Context, interval time.Duration) {
	l.watcher.Sample()
	for sampled := time.Now(); ; {
		witness, n := l.watcher.Alive()
		if n == 0 {
			return
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(min(interval, time.Second)):
		}
		p, err := process.Stat(witness.PID)
		if due := !l.pipeline.ExportingMetrics() && time.Since(sampled) >= interval; due || err != nil || p.Zombie || p.ID != witness {
			l.watcher.Sample()
			sampled = time.Now()
		}
	}
}
