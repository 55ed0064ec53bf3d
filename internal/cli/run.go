package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os/exec"
	"path/filepath"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/otelstatsgo/otelstats-go/internal/child"
	"github.com/otelstatsgo/otelstats-go/internal/source/process"
)

// What a shell exits with when a program cannot be started.
const (
	exitCannotRun = 126
	exitNotFound  = 127
)

type runOptions struct {
	liveOptions
	runtime     string
	noProbe     bool
	exitTimeout time.Duration
}

func (a *app) runCommand() *cobra.Command {
	var o runOptions
	cmd := &cobra.Command{
		Use:   "run [flags] -- COMMAND [ARG...]",
		Short: "Start a program, and watch its JIT or its locks, and its children's (Linux)",
		Long: `Run starts a program and exports the JIT memory of it and its descendants, each under its
own process.pid, and follows their perf maps. If the program is julia, it adds a compile
trace for spans, and a small probe for JIT bytes, compile time and the profile buffer.

A Go program that was built with "otelstats go" tells of its lock waits. Run exports their
metrics unless the program does, and --report shows the worst locks and who held them.

Input, output, the terminal and signals pass through, and run exits as the program did.
A collector that is down never slows or fails the program.`,
		Example: `  PYTHON_JIT=1 otelstats run -- python3 server.py
  otelstats run --report -- ./server
  otelstats run --report -- ruby --yjit app.rb
  otelstats run --service-name solver -- julia --project solve.jl`,
		Args: needs("a command"),
		RunE: func(cmd *cobra.Command, command []string) error {
			if o.exitTimeout <= 0 {
				return errors.New("--exit-timeout must be positive")
			}
			if o.runtime != "" && launchers[o.runtime] == nil {
				return fmt.Errorf("--runtime is %q, but only julia needs it; the others are recognised as they run", o.runtime)
			}
			exit, err := a.run(cmd.Context(), o, command)
			a.console.print(err)
			exit.Mirror()
			a.status = exit.Code
			return nil
		},
	}
	o.flags(cmd)
	cmd.Flags().StringVar(&o.runtime, "runtime", "", "julia, if the command is a script that passes its arguments on to it")
	complete(cmd, "runtime", "julia")
	cmd.Flags().BoolVar(&o.noProbe, "no-probe", false, "do not load the probe into Julia")
	cmd.Flags().DurationVar(&o.exitTimeout, "exit-timeout", 2*time.Second, "the longest that the last export may delay the exit")
	cmd.Flags().SetInterspersed(false)
	return cmd
}

func (a *app) run(ctx context.Context, o runOptions, command []string) (child.Exit, error) {
	host, err := process.NewHost("")
	if err != nil {
		return child.Exit{Code: exitFailed}, err
	}
	config := process.Config{Host: host, SoleName: filepath.Base(command[0])}
	o.output.Insist = o.output.Endpoint != ""
	l, err := a.newLive(ctx, o.liveOptions, config)
	if err != nil { // a mistake in the telemetry's settings must not keep the program from running
		a.console.print(fmt.Errorf("running without an export: %w", err))
		o.output.Off = true
		if l, err = a.newLive(ctx, o.liveOptions, config); err != nil {
			return child.Exit{Code: exitFailed}, err
		}
	}
	family := process.NewFamily(l.config)
	locks := a.gatherLocks(command[programIn(command)], l.pipeline.Engine)
	defer func() { a.console.print(locks.finish()) }()
	launch := a.prepare(ctx, command, o, family.Watcher)
	defer func() { a.console.print(launch.Close()) }()
	command, notes := launch.Prepared()
	a.console.print(errors.Join(notes...))

	program, err := child.Start(command)
	if err != nil {
		code := exitCannotRun
		if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
			code = exitNotFound
		}
		return child.Exit{Code: code}, err
	}
	_ = family.Add(program.PID) // fails only if the program has ended already
	family.AddOrphans()
	l.pipeline.Watch(family)
	running, ended := context.WithCancel(ctx)
	var sampling sync.WaitGroup
	sampling.Go(func() { family.SampleEarly(running, l.schedule) })
	launch.Attach(l.pipeline.Engine, program.PID, o.output.Interval)
	exit := program.Wait()

	// The margin is for an export that is being aborted, and for our own exit.
	closing, cancel := context.WithTimeout(ctx, o.exitTimeout-min(o.exitTimeout/4, 250*time.Millisecond))
	defer cancel()
	defer context.AfterFunc(closing, l.pipeline.Abort)()
	ended()
	sampling.Wait()
	tables := launch.Finish(closing)
	a.console.print(locks.finish())
	family.Sample()
	if left := family.Survivors(); len(left) > 0 {
		a.console.printf("the program has ended, but left process %d running with a JIT; 'otelstats attach %[1]d' goes on watching it", left[0])
	}
	family.Finish()
	a.console.print(l.pipeline.Close(closing))
	if !o.report {
		return exit, nil
	}
	isGo, hasJIT := a.printLocks(locks), a.printReport(family.Watcher, tables...)
	if !isGo && !hasJIT {
		a.console.printf("no JIT memory was seen")
	}
	return exit, nil
}
