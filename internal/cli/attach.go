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
	if len(o.pids) > 0 {
		return a.watchPIDs(ctx, interrupted, o, host)
	}
	return a.discover(ctx, interrupted, o, host)
}

// finishAttach delivers the last figures, and says what has been sent.
func (a *app) finishAttach(ctx context.Context, o attachOptions, l *live, w *process.Watcher) {
	w.Finish()
	a.fail(l.pipeline.Close(ctx))
	if o.report && !a.printReport(w) {
		a.console.printf("no JIT memory was seen")
	}
	if l.pipeline.Exporting() {
		a.console.printf("%s", delivered(l.pipeline))
	}
}

// watchPIDs tells of the processes that cannot be read.
func (a *app) watchPIDs(ctx, interrupted context.Context, o attachOptions, host *process.Host) error {
	readable := slices.DeleteFunc(slices.Clone(o.pids), func(pid int) bool {
		err := host.Check(pid)
		a.fail(err)
		return err != nil
	})
	if len(readable) == 0 {
		return nil
	}
	config := process.Config{Host: host}
	if len(readable) == 1 {
		executable, _ := host.Executable(readable[0]) // a kernel thread has none
		config.SoleName = cmp.Or(executable, "unknown")
	}
	l, err := a.newLive(ctx, o.liveOptions, config)
	if err != nil {
		return err
	}
	family := process.NewFamily(l.config)
	for _, pid := range readable {
		a.fail(family.Add(pid))
	}
	family.Sample()
	l.pipeline.Watch(family)
	family.Await(interrupted, l.schedule)
	a.finishAttach(ctx, o, l, family.Watcher)
	return nil
}

func (a *app) discover(ctx, interrupted context.Context, o attachOptions, host *process.Host) error {
	l, err := a.newLive(ctx, o.liveOptions, process.Config{Host: host})
	if err != nil {
		return err
	}
	discovery := process.Discover(l.config, o.match)
	discovery.Sample()
	a.tellServices(discovery.Services())
	l.pipeline.Watch(discovery)
	discovery.Await(interrupted, l.schedule)
	a.finishAttach(ctx, o, l, discovery.Watcher)
	return nil
}

func (a *app) tellServices(names []string) {
	if len(names) == 0 {
		a.console.printf("found no process with a JIT yet; waiting for one")
		return
	}
	count := text.Count(len(names), "service")
	if names = slices.Compact(names); len(names) > defaultTop {
		names = append(names[:defaultTop], "...")
	}
	a.console.printf("found %s (%s); watching for more", count, strings.Join(names, ", "))
}
