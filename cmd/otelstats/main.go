// Command otelstats exports and reports what CPython, Julia, Ruby and other runtimes
// know about their JITs, locks and profilers. Run "otelstats --help" for its usage.
package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/version"
)

// The exit statuses.
const (
	exitOK     = 0
	exitFailed = 1
	exitUsage  = 2
)

// An app is one run of the command.
type app struct {
	stdin   io.Reader
	stdout  io.Writer
	console *console
	status  int
}

func main() {
	os.Exit(execute(os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}

// execute runs the command, and returns its exit status.
func execute(args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	a := &app{stdin: stdin, stdout: stdout, console: &console{w: stderr}}
	root := &cobra.Command{
		Use:   "otelstats",
		Short: "Send JIT memory, compile stalls, lock waits and profiler health to OpenTelemetry",
		Long: `otelstats sends what language runtimes know about their JITs, locks and profilers
to any OTLP collector, or prints it as a report.

Exit status: 0 if all was read and delivered, 1 if something was not, 2 for wrong
usage. "run" and "go" exit as their programs did.`,
		Example: `  otelstats run --report -- ruby --yjit app.rb
  otelstats attach --all
  otelstats go build ./cmd/server
  otelstats export /tmp/py_stats
  otelstats report --base before.jl after.jl`,
		Version:       version.String(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.AddCommand(a.exportCommand(), a.reportCommand(), a.runCommand(), a.attachCommand(),
		a.goCommand(), a.toolexecCommand())
	root.SetArgs(append([]string{}, args...)) // for nil, cobra would read os.Args
	root.SetOut(stdout)
	root.SetErr(stderr)
	cmd, err := root.ExecuteC()
	if err != nil { // the commands report all but wrong usage themselves
		a.console.print(err)
		a.console.printf("see '%s --help'", cmd.CommandPath())
		return exitUsage
	}
	if cmd == root && len(args) == 0 {
		return exitUsage
	}
	return a.status
}

// fail reports err, if it is not nil, and makes the command exit with 1.
func (a *app) fail(err error) {
	if err != nil {
		a.console.print(err)
		a.status = exitFailed
	}
}

// interruptible returns a context that ends at SIGINT or SIGTERM. A second signal ends the process,
// unless it comes at once: timeout(1) signals the pid and then its group.
func interruptible(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	const sameSignal = 250 * time.Millisecond
	context.AfterFunc(ctx, func() { time.AfterFunc(sameSignal, stop) })
	return ctx, stop
}

// needs checks that there is at least one argument.
func needs(what string) cobra.PositionalArgs {
	return func(cmd *cobra.Command, args []string) error {
		if len(args) == 0 {
			return fmt.Errorf("%s needs %s", cmd.Name(), what)
		}
		return nil
	}
}
