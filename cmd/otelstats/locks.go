package main

import (
	"context"
	"fmt"

	"github.com/otelstatsgo/otelstats-go/internal/agent/gowaits"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/export"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/metrics"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/waitotel"
)

// goLocks is the part of run that is about the locks of Go programs.
type goLocks struct {
	program  string
	build    gowaits.Build
	gatherer *gowaits.Gatherer // nil if it could not start
	env      []string          // what to add to the program's environment
	result   *gowaits.Result
}

// gatherLocks starts to gather the lock waits of Go programs. The caller must call finish.
func (a *app) gatherLocks(program string, e *export.Engine) *goLocks {
	g := &goLocks{program: program, build: gowaits.BuildOf(program), result: new(gowaits.Result)}
	var err error
	if g.gatherer, err = gowaits.Start(e.Waits, e.Losses); err != nil {
		if g.build != gowaits.NotGo {
			a.console.print(err)
		}
		return g
	}
	g.env = []string{g.gatherer.Variable()}
	e.Sources.Add(g.gatherer.Observe)
	if g.build == gowaits.Uninstrumented {
		e.Sources.Add(func(ps *metrics.Points) { waitotel.ObserveInstrumented(ps, false) })
	}
	return g
}

// finish sets the result.
func (g *goLocks) finish(context.Context) (err error) {
	if g.gatherer != nil {
		g.result, err = g.gatherer.Finish()
	}
	return err
}

// explainSilence returns why a Go program has reported no waits. It returns "" if one has, or there was none.
func (g *goLocks) explainSilence() string {
	const howToBuild = "build it with 'otelstats go' in place of 'go', and without -race"
	switch {
	case g.result.Connected:
	case g.build == gowaits.Tool:
		return "no instrumented Go program has reported; to see a program's or a test's lock waits, " + howToBuild
	case g.build == gowaits.Uninstrumented:
		return g.program + " is an uninstrumented Go program; to see its lock waits, " + howToBuild
	case g.build == gowaits.Instrumented:
		return g.program + " is instrumented, but reported nothing: it has no lock, or has OTELSTATS_ENABLED=false"
	}
	return ""
}

// explainInstrumented reports which of the processes are instrumented Go programs, and whether all are.
func (a *app) explainInstrumented(rootPath string, pids []int) (areAll bool) {
	areAll = len(pids) > 0
	for _, pid := range pids {
		if gowaits.BuildOf(fmt.Sprintf("%s/proc/%d/exe", rootPath, pid)) != gowaits.Instrumented {
			areAll = false
			continue
		}
		a.console.printf("process %d is an instrumented Go program, whose lock waits attach cannot read; "+
			"its own exporters report them, or start it with 'otelstats run'", pid)
	}
	return areAll
}
