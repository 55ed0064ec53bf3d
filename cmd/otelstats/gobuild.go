package main

import (
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/otelstatsgo/otelstats-go/internal/gobuild"
)

func (a *app) goCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "go build|install|run|test [ARG...]",
		Short: "Build a Go program whose sync locks report their waits",
		Long: `Go runs the go command, with all of its flags, and instruments the slow paths of sync.Mutex
and sync.RWMutex in every package of the program. No source file is changed, go.mod stays as
it is, and nothing is downloaded.

The program sends its waits through its own OpenTelemetry SDK. If it has none, see them with
"otelstats run --report". If it calls otelstats.Register or Start, that plugin takes over the
measurement. Under -race, instrumentation is off.`,
		Example: `  otelstats go build ./cmd/server
  otelstats go test -run Checkout ./...`,
		DisableFlagParsing:    true,
		DisableFlagsInUseLine: true,
		ValidArgs:             gobuild.Subcommands,
		RunE: func(cmd *cobra.Command, args []string) error {
			if asksForHelp(args) {
				return cmd.Help()
			}
			self, err := os.Executable()
			if err != nil {
				a.fail(err)
				return nil
			}
			if args, err = gobuild.GoArgs(args, self); err != nil {
				return err
			}
			a.exitAs(gobuild.Go(args))
			return nil
		},
	}
}

func (a *app) toolexecCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "toolexec TOOL [ARG...]",
		Short: `Do what "otelstats go" does, as the value of go's -toolexec flag`,
		Long: `Toolexec is for builds that call the go command themselves, such as those of a Makefile,
ko or GoReleaser. The go command runs it in place of each of its tools.`,
		Example: `  go build -toolexec='otelstats toolexec' ./cmd/server
  GOFLAGS="'-toolexec=otelstats toolexec'" make`,
		DisableFlagParsing:    true,
		DisableFlagsInUseLine: true,
		Args:                  needs("a tool to run, which the go command gives it"),
		RunE: func(cmd *cobra.Command, command []string) error {
			if asksForHelp(command) {
				return cmd.Help()
			}
			a.exitAs(gobuild.Toolexec(command, func(message string) { a.console.printf("%s", message) }))
			return nil
		},
	}
}

// asksForHelp is for the commands whose other flags belong to the program that they run.
func asksForHelp(args []string) bool {
	return len(args) == 1 && slices.Contains([]string{"-h", "--help"}, args[0])
}

// exitAs takes the status of a program that has failed and printed the reason. It reports any other error.
func (a *app) exitAs(err error) {
	if status, ran := gobuild.ExitStatus(err); ran {
		a.status = status
		return
	}
	a.fail(err)
}
