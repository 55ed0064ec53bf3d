package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/otelstatsgo/otelstats-go/internal/agent/process"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/text"
)

func (a *app) attachCommand() *cobra.Command {
	var o liveOptions
	var all bool
	var pattern, rootPath string
	cmd := &cobra.Command{
		Use:   "attach [flags] PID... | --all | --match PATTERN",
		Short: "Monitor the JITs of running processes, or find them all (Linux)",
		Long: `Attach exports the JIT metrics of running processes and their descendants. Each service
is a resource of its own, and each process has its process.pid. It only reads /proc:
nothing is injected.

With PIDs, it ends when those processes all have. With --all or --match, it keeps
finding processes as they start. SIGINT or SIGTERM ends it.`,
		Example: `  otelstats attach --all
  otelstats attach --match 'gunicorn|puma'
  otelstats attach --all --root-path /hostfs
  otelstats attach --service-name shop --interval 5s 4242`,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			hasMatch := cmd.Flags().Changed("match")
			switch {
			case !all && !hasMatch:
				o.processes.PIDs, err = parsePIDs(args)
			case len(args) > 0, all && hasMatch:
				err = errors.New("give process IDs, --all or --match, but only one of the three")
			case hasMatch:
				if o.processes.Match, err = process.ParseMatch(pattern); err != nil {
					err = fmt.Errorf("--match: %w", err)
				}
			}
			if err == nil {
				a.fail(a.attach(cmd.Context(), o, rootPath))
			}
			return err
		},
	}
	o.flags(cmd)
	cmd.Flags().BoolVar(&all, "all", false, "monitor every process with a JIT, now and later")
	cmd.Flags().StringVar(&pattern, "match", "",
		"monitor the processes whose command line matches this regular `expression`")
	cmd.Flags().StringVar(&rootPath, "root-path", "",
		"the `directory` where the host is mounted, if otelstats runs in a container")
	return cmd
}

func parsePIDs(args []string) (pids []int, err error) {
	if len(args) == 0 {
		return nil, errors.New("attach needs a process ID, --all or --match")
	}
	for _, arg := range args {
		pid, err := strconv.ParseInt(arg, 10, 32)
		if err != nil || pid <= 0 {
			return nil, fmt.Errorf("invalid process ID %q", arg)
		}
		pids = append(pids, int(pid))
	}
	slices.Sort(pids)
	return slices.Compact(pids), nil
}

func (a *app) attach(ctx context.Context, o liveOptions, rootPath string) (err error) {
	if o.processes.Host, err = process.NewHost(rootPath); err != nil {
		return err
	}
	if !o.processes.Waits {
		// The work is sequential. A second thread would be woken for each step, which takes longer than the step.
		defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	}
	discovers := len(o.processes.PIDs) == 0
	if !discovers && !a.keepReadable(&o.processes) {
		return nil
	}
	areGo := a.explainInstrumented(rootPath, o.processes.PIDs)
	interrupted, stop := interruptible(ctx)
	defer stop()
	e, err := a.newLiveAgent(ctx, o)
	if err != nil {
		return err
	}
	monitor := e.Monitor(o.processes)
	if discovers {
		a.printServices(monitor.Services())
	}
	monitor.Await(interrupted)
	a.fail(e.Close(ctx, e.Output.Timeout()))
	if o.report && !a.printReport(o.reportFormat, processReport(monitor)) && !areGo {
		a.console.printf("no JIT memory was seen")
	}
	if e.Output.Exporting() {
		a.console.printf("%s", delivered(e))
	}
	return nil
}

// keepReadable reports the processes that cannot be read, and removes them. It reports whether any is left.
func (a *app) keepReadable(c *process.Config) bool {
	c.PIDs = slices.DeleteFunc(c.PIDs, func(pid int) bool {
		err := c.Host.Check(pid)
		a.fail(err)
		return err != nil
	})
	if len(c.PIDs) == 1 {
		executable, _ := c.Host.Executable(c.PIDs[0]) // A kernel thread has none.
		c.SoleName = cmp.Or(executable, "unknown")
	}
	return len(c.PIDs) > 0
}

func (a *app) printServices(names []string) {
	if len(names) == 0 {
		a.console.printf("found no process with a JIT yet; waiting for one")
		return
	}
	count := text.Count(len(names), "service")
	if names = slices.Compact(names); len(names) > defaultTop {
		names = append(names[:defaultTop], "...")
	}
	a.console.printf("found %s (%s); polling for more", count, strings.Join(names, ", "))
}
