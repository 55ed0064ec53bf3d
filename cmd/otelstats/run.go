package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/otelstatsgo/otelstats-go/internal/agent"
	"github.com/otelstatsgo/otelstats-go/internal/agent/child"
	"github.com/otelstatsgo/otelstats-go/internal/agent/process"
	"github.com/otelstatsgo/otelstats-go/internal/agent/report"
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
		Short: "Start a program, and monitor its JIT or its locks, and its children's (Linux)",
		Long: `Run starts a program and exports the JIT memory of it and its descendants, each under its
own process.pid, and follows their perf maps. If the program is julia, it adds a compile
trace for spans, and a small probe for JIT bytes, compile time and the profile buffer.
With --waits, it estimates how long threads wait for Python's GIL and Ruby's GVL. The waits
for Julia's compiler are estimated without that.

A Go program that was built with "otelstats go" reports its lock waits. Run exports their
metrics unless the program does, and --report shows the worst locks and who held them.

Input, output, the terminal and signals pass through, and run exits as the program did.
A collector that is down never fails the program, and delays its exit by at most
--exit-timeout.`,
		Example: `  PYTHON_JIT=1 otelstats run -- python3 server.py
  otelstats run --report -- ./server
  otelstats run --report -- ruby --yjit app.rb
  otelstats run --service-name solver -- julia --project solve.jl`,
		Args: needs("a command"),
		RunE: func(cmd *cobra.Command, command []string) error {
			if o.exitTimeout <= 0 {
				return errors.New("--exit-timeout must be positive")
			}
			if o.runtime != "" && o.runtime != "julia" {
				return fmt.Errorf("--runtime is %q, but only julia needs it; the others are recognized as they run",
					o.runtime)
			}
			exit, err := a.run(cmd.Context(), o, command)
			a.console.print(err)
			exit.Mirror()
			a.status = exit.Code
			return nil
		},
	}
	o.flags(cmd)
	cmd.Flags().StringVar(&o.runtime, "runtime", "",
		"julia, if the command is a script that passes its arguments on to it")
	complete(cmd, "runtime", "julia")
	cmd.Flags().BoolVar(&o.noProbe, "no-probe", false, "do not load the probe into Julia")
	cmd.Flags().DurationVar(&o.exitTimeout, "exit-timeout", 2*time.Second,
		"the longest that the last export may delay the exit")
	cmd.Flags().SetInterspersed(false)
	return cmd
}

func (a *app) run(ctx context.Context, o runOptions, command []string) (child.Exit, error) {
	if err := child.CheckLimits(); err != nil {
		a.console.print(fmt.Errorf("running without monitoring: %w", err))
		return failedStart(child.Exec(command))
	}
	e, err := a.newRunAgent(ctx, &o, command)
	if err != nil {
		return child.Exit{Code: exitFailed}, err
	}
	if e.Output.ExportingMetrics() {
		if err := process.MarkExporting(); err != nil {
			a.console.print(fmt.Errorf("an agent on this host would export the program a second time: %w", err))
		}
	}
	locks := a.gatherLocks(command[programIn(command)], e.Engine)
	e.AtClose(locks.finish)
	env := append(os.Environ(), locks.env...)
	julia := a.prepareJulia(ctx, command, &o)
	if julia != nil {
		defer func() { a.console.print(julia.Close()) }()
		command, env = julia.Command, append(env, julia.Variables...)
	}

	program, err := child.Start(command, env)
	if err != nil {
		a.console.print(locks.finish(ctx))
		return failedStart(err)
	}
	o.processes.PIDs = []int{program.PID}
	monitor := e.Monitor(o.processes)
	if julia != nil {
		julia.follow(e, monitor, program.PID)
	}
	exit := program.Wait()
	a.console.print(e.Close(ctx, o.exitTimeout))

	if pid := monitor.Survivor(); pid != 0 {
		a.console.printf("the program has ended, but left process %d running with a JIT; "+
			"'otelstats attach %[1]d' continues to monitor it", pid)
	}
	if o.report {
		a.printRunReport(o.reportFormat, locks, monitor, julia)
	}
	return exit, nil
}

// failedStart adds the exit status for a program that could not be started.
func failedStart(err error) (child.Exit, error) {
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		return child.Exit{Code: exitNotFound}, err
	}
	return child.Exit{Code: exitCannotRun}, err
}

// newRunAgent completes the options. A mistake in the telemetry's settings does not keep the program from running.
func (a *app) newRunAgent(ctx context.Context, o *runOptions, command []string) (e *agent.Agent, err error) {
	if o.processes.Host, err = process.NewHost(""); err != nil {
		return nil, err
	}
	o.processes.SoleName, o.processes.IsParent = filepath.Base(command[0]), true
	o.output.IgnoreDisableEnv = o.output.Endpoint != ""
	if e, err = a.newLiveAgent(ctx, o.liveOptions); err == nil {
		return e, nil
	}
	a.console.print(fmt.Errorf("running without an export: %w", err))
	o.output.Off = true
	return a.newLiveAgent(ctx, o.liveOptions)
}

// printRunReport is given nil for a program that is not Julia.
func (a *app) printRunReport(format string, locks *goLocks, m *process.Monitor, julia *juliaRun) {
	r := report.Join(report.Endpoints(locks.result.Endpoints), report.Locks(locks.result, defaultTop), processReport(m))
	if julia != nil {
		r = report.Join(r, julia.report)
	}
	hasAny := a.printReport(format, r)
	if reason := locks.explainSilence(); reason != "" {
		a.console.printf("%s", reason)
	} else if !hasAny {
		a.console.printf("no JIT memory was seen")
	}
}
