package otelstats

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync"
	"time"

	"github.com/otelstatsgo/otelstats-go/internal/source/files"
	"github.com/otelstatsgo/otelstats-go/internal/source/files/replay"
	"github.com/otelstatsgo/otelstats-go/internal/source/goruntime"
	"github.com/otelstatsgo/otelstats-go/internal/source/locks"
	"github.com/otelstatsgo/otelstats-go/internal/telemetry/bridge"
	"github.com/otelstatsgo/otelstats-go/internal/telemetry/collect"
	"github.com/otelstatsgo/otelstats-go/internal/telemetry/emit"
	"github.com/otelstatsgo/otelstats-go/internal/telemetry/schema"
	"github.com/otelstatsgo/otelstats-go/jitmetrics/procmaps"
)

// addSources gives e the process's own sources, and those that the options ask for.
func (p *Plugin) addSources(e *bridge.Engine) {
	c := p.config
	e.Sources.Add(func(ps *collect.Points) {
		if err := emit.Sources.Collect(ps); err != nil {
			e.Losses.Error("callback", "panic", err)
		}
	})
	monitor := locks.StartMonitor(e.Waits, e.Losses)
	e.Sources.Add(monitor.Observe)
	p.stops = append(p.stops, monitor.Stop)
	e.Sources.Add(goruntime.ProcessWaitTime)
	e.Sources.Add(goruntime.MutexSites())
	if c.mutexFraction > 0 {
		before := runtime.SetMutexProfileFraction(c.mutexFraction)
		p.stops = append(p.stops, func(context.Context) error {
			if runtime.SetMutexProfileFraction(-1) == c.mutexFraction { // or else someone has changed it since
				runtime.SetMutexProfileFraction(before)
			}
			return nil
		})
	}
	if c.heapSites {
		e.Sources.Add(goruntime.HeapSites())
	}
	if c.processJIT != nil {
		e.Sources.Add(processJIT(e, *c.processJIT))
	}
	if len(c.paths) > 0 {
		p.followFiles(e)
	}
}

func processJIT(e *bridge.Engine, name string) collect.Source {
	origin := emit.NewOrigin(name, "procmaps")
	var told sync.Once
	return func(ps *collect.Points) {
		usage, err := procmaps.Process(os.Getpid())
		if err != nil {
			e.Losses.Errors("procmaps", "unreadable").Add(1)
			told.Do(func() { e.Losses.Warn(err) })
			return
		}
		ps.Int(schema.JITUsage, usage.Total(), origin.Attrs...)
	}
}

// followFiles reads the files in a goroutine of its own, so that a large one never holds up a collection for long.
func (p *Plugin) followFiles(e *bridge.Engine) {
	const patience = time.Second
	ctx, abandon := context.WithCancel(context.Background())
	sink := replay.NewSink(e, replay.Config{
		AllocationInterval: p.config.allocationInterval,
		Flush: func() {
			if err := forceFlush(p.TracerProvider())(ctx); err != nil && ctx.Err() == nil {
				e.Losses.Error("files", "export_failed", err)
			}
		},
	})
	reader := files.NewReader(sink, e.Losses, "files")
	stop, done, wake := make(chan struct{}), make(chan struct{}), make(chan chan struct{})
	go func() {
		defer close(done)
		reader.Follow(ctx, stop, wake, p.config.paths, p.config.skipExisting)
	}()

	var told sync.Once
	e.Sources.Add(func(ps *collect.Points) {
		polled, timeout := make(chan struct{}), time.After(patience)
		select {
		case wake <- polled:
			select {
			case <-polled:
			case <-timeout:
			}
		case <-done:
		case <-timeout:
		}
		sink.Observe(ps)
		if p.pipeline == nil && !hasProducer.Load() && reader.Tally().Dumps > 0 {
			told.Do(func() {
				e.Losses.Warn(errors.New("the trace sizes in pystats dumps are not exported: give the metric reader otelstats.NewProducer()"))
			})
		}
	})
	p.stops = append(p.stops, func(shutdown context.Context) error {
		defer abandon()
		close(stop)
		select {
		case <-done:
			return nil
		case <-shutdown.Done():
			return fmt.Errorf("the files were not read to their ends: %w", shutdown.Err())
		}
	})
}
