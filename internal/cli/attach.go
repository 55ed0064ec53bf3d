package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/otelstatsgo/otelstats-go/internal/source/process"
	"github.com/otelstatsgo/otelstats-go/internal/text"
)

type attachOptions struct {
	liveOptions
	rootPath string
	// The processes are those in pids. If there are none, they are discovered, with match unless that is nil.
	pids  []int
	match *regexp.Regexp
}

func (a *app) attachCommand() *cobra.Command {
	var o attachOptions
	var all bool
	var pattern string
	cmd := &cobra.Command{
		Use:   "attach [flags] PID... | --all | --match PATTERN",
		Short: "Watch the JITs of running processes, or find them all (Linux)",
		Long: `Attach exports the JIT figures of running processes and their descendants. Each service
is a resource of its own, and each process has its process.pid. It only reads /proc:
nothing is injected.

With pids, it ends when those processes all have. With --all or --match, it goes on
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
				o.pids, err = parsePIDs(args)
			case len(args) > 0 || all && hasMatch:
				err = errors.New("give process ids, --all or --match, but only one of the three")
			case hasMatch:
				if o.match, err = process.ParseMatch(pattern); err != nil {
					err = fmt.Errorf("--match: %w", err)
				}
			}
			if err == nil {
				a.fail(a.attach(cmd.Context(), o))
			}
			return err
		},
	}
	o.flags(cmd)
	cmd.Flags().BoolVar(&all, "all", false, "watch every process with a JIT, now and later")
	cmd.Flags().StringVar(&pattern, "match", "", "watch the processes whose command line matches this regular `expression`, now and later")
	cmd.Flags().StringVar(&o.rootPath, "root-path", "", "the `folder` where the host is mounted, if otelstats runs in a container")
	return cmd
}

func parsePIDs(args []string) (pids []int, err error) {
	if len(args) == 0 {
		return nil, errors.New("attach needs a process id, --all or --match")
	}
	for _, arg := range args {
		pid, err := strconv.ParseInt(arg, 10, 32)
		if err != nil || pid <= 0 {
			return nil, fmt.Errorf("%q is no process id", arg)
		}
		pids = append(pids, int(pid))
	}
	slices.Sort(pids)
	return slices.Compact(pids), nil
}

func (a *app) attach(ctx context.Context, o attachOptions) error {
	host, err := process.NewHost(o.rootPath)
	if err != nil {
		return err
	}
	// The work is one step after another. A second thread would only be woken for each, which costs more than the step.
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	interrupted, stop := interruptible(ctx)
	defer stop()
	var l *live
	if len(o.pids) > 0 {
		l, err = a.watchPIDs(ctx, o, host)
	} else {
		l, err = a.discover(ctx, o, host)
	}
	if l == nil {
		return err
	}
	l.pipeline.Watch(l.watcher)
	l.watcher.Await(interrupted, l.schedule)

	peaks := l.watcher.Finish()
	a.fail(l.pipeline.Close(ctx))
	if o.report {
		a.printReport(peaks, l.watcher.Tables()...)
	}
	if l.pipeline.Exporting() {
		a.console.printf("%s", delivered(l.pipeline))
	}
	return nil
}

// watchPIDs tells of the processes that cannot be read. It returns nil if that is all of them.
func (a *app) watchPIDs(ctx context.Context, o attachOptions, host *process.Host) (*live, error) {
	readable := slices.DeleteFunc(slices.Clone(o.pids), func(pid int) bool {
		err := host.Check(pid)
		a.fail(err)
		return err != nil
	})
	if len(readable) == 0 {
		return nil, nil
	}
	config := process.Config{Host: host}
	if len(readable) == 1 {
		executable, _ := host.Executable(readable[0]) // a kernel thread has none
		config.SoleName = cmp.Or(executable, "unknown")
	}
	l, err := a.newLive(ctx, o.liveOptions, config, process.New)
	if err != nil {
		return nil, err
	}
	for _, pid := range readable {
		a.fail(l.watcher.Add(pid))
	}
	l.watcher.Sample()
	return l, nil
}

// discover says what the first sample has found.
func (a *app) discover(ctx context.Context, o attachOptions, host *process.Host) (*live, error) {
	l, err := a.newLive(ctx, o.liveOptions, process.Config{Host: host}, func(c process.Config) *process.Watcher {
		return process.Discover(c, o.match)
	})
	if err != nil {
		return nil, err
	}
	l.watcher.Sample()
	names := l.watcher.Services()
	if len(names) == 0 {
		a.console.printf("found no process with a JIT yet; waiting for one")
		return l, nil
	}
	count := text.Count(len(names), "service")
	if names = slices.Compact(names); len(names) > defaultTop {
		names = append(names[:defaultTop], "...")
	}
	a.console.printf("found %s (%s); watching for more", count, strings.Join(names, ", "))
	return l, nil
}
