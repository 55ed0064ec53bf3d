package cli

import (
	"cmp"
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/otelstatsgo/otelstats-go/internal/report"
	"github.com/otelstatsgo/otelstats-go/internal/source/process"
	"github.com/otelstatsgo/otelstats-go/internal/source/runtimes/catalog"
	julialaunch "github.com/otelstatsgo/otelstats-go/internal/source/runtimes/julia/launch"
	"github.com/otelstatsgo/otelstats-go/internal/telemetry/bridge"
)

// A launch is a program that tells more than can be seen from outside, because run has added to its command line.
type launch interface {
	// Prepared returns the command to start, and what the user should know will be missing.
	Prepared() (command []string, notes []error)
	// Attach starts to read what the program tells, once it runs.
	Attach(e *bridge.Engine, pid int, interval time.Duration)
	// Finish reads the rest once it has ended, and returns tables for the report.
	Finish(ctx context.Context) []report.Table
	// Close removes what was prepared.
	Close() error
}

// launchers holds a function for each runtime that has a launch, by its jit.name.
var launchers = map[string]func(ctx context.Context, command []string, program int, o runOptions) (launch, error){
	"julia": func(ctx context.Context, command []string, program int, o runOptions) (launch, error) {
		return julialaunch.NewRun(ctx, command, program, !o.noProbe)
	},
}

// prepare returns the launch for a command. One that has none, or cannot have it, is started as it is.
func (a *app) prepare(ctx context.Context, command []string, o runOptions, watcher *process.Watcher) launch {
	program := programIn(command)
	rt := catalog.Recognise(cmp.Or(o.runtime, filepath.Base(command[program])), nil)
	runtime := rt.Name
	if _, err := exec.LookPath(command[0]); err != nil || launchers[runtime] == nil {
		return plainLaunch(command)
	}
	watcher.Expect(rt)
	l, err := launchers[runtime](ctx, command, program, o)
	if err != nil {
		a.console.print(fmt.Errorf("running without a compile trace: %w", err))
		return plainLaunch(command)
	}
	return l
}

// programIn returns the index of the program in a command, which may begin with env and some variables.
func programIn(command []string) int {
	if filepath.Base(command[0]) != "env" {
		return 0
	}
	i := slices.IndexFunc(command[1:], func(word string) bool { return !strings.Contains(word, "=") })
	if i < 0 || strings.HasPrefix(command[1+i], "-") {
		return 0
	}
	return 1 + i
}

type plainLaunch []string

func (l plainLaunch) Prepared() ([]string, []error)           { return l, nil }
func (plainLaunch) Attach(*bridge.Engine, int, time.Duration) {}
func (plainLaunch) Finish(context.Context) []report.Table     { return nil }
func (plainLaunch) Close() error                              { return nil }
