package cli

import (
	"context"
	"errors"
	"fmt"
	"strconv"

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
		readable = append(readable, pid)
		if len(readable) == 1 {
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
	l.watcher.AwaitEnd(interrupted, l.schedule)

	peaks := l.watcher.Finish()
	a.fail(errors.Join(err, l.pipeline.Close(ctx)))
	if o.report {
		a.printReport(peaks, l.watcher.Tables()...)
	}
	if l.pipeline.Exporting() {
		a.console.printf("%s", delivered(l.pipeline))
	}
	return nil
}
