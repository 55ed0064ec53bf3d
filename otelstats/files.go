package otelstats

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/emit"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/files"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/files/replay"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/metrics"
)

// filesOptions holds the settings of [WithFiles].
type filesOptions struct {
	paths              []string
	skipExisting       bool
	allocationInterval int64
}

// WithFiles follows the pystats dumps, Julia compile traces, Vernier
// profiles and perf maps in the given files and directories until Shutdown.
//
// The paths need not exist yet. A later plugin in the same process resumes where this one stopped, also in a
// file that was renamed in between. A file that was copied, gzipped or rewritten in between counts as new.
// With [Register], the trace sizes in pystats dumps need [NewProducer].
func WithFiles(paths ...string) Option {
	return func(c *config) {
		c.files.paths = append(c.files.paths, paths...)
		c.followFiles = followFiles
	}
}

// WithSkipExisting makes [WithFiles] skip what the files already contain, for a program that restarts.
func WithSkipExisting() Option { return func(c *config) { c.files.skipExisting = true } }

// WithAllocationInterval sets the allocation_interval of Vernier profiles, which the files do not record.
//
// Without it, their allocation samples are counted, but not converted to objects.
func WithAllocationInterval(objects int) Option {
	return func(c *config) { c.files.allocationInterval = int64(objects) }
}

// filesProgress belongs to the process, as the counts do, so that no plugin counts an item that an earlier one has.
var filesProgress files.Progress

// followFiles reads the files in the background, so that a large one never holds up a collection for long.
func followFiles(p *Plugin, jit *emit.JITRecorder) {
	o := p.config.files
	sink := replay.New(replay.Config{
		Tracer: p.session.Tracer(), JIT: jit, Waits: p.session.Waits, Losses: &p.losses,
		HasProducer:        p.pipeline != nil,
		AllocationInterval: o.allocationInterval,
		Pacing: replay.Pacing{
			Live:          true,
			DropsSilently: p.pipeline == nil || p.config.tracers != nil,
			Flush: func(ctx context.Context) {
				if err := forceFlush(p.TracerProvider())(ctx); err != nil && ctx.Err() == nil {
					p.losses.Error("files", "export_failed", err)
				}
			},
		},
	})
	from := files.FollowOptions{SkipExisting: o.skipExisting, Progress: &filesProgress}
	following := sink.Reader.Follow(o.paths, from)
	p.stops = append(p.stops, func(ctx context.Context) error {
		defer sink.StopPacing()
		return following.Stop(ctx)
	})

	if p.pipeline != nil {
		p.pipeline.Counted.Add(sink.Histograms)
	} else {
		p.stops = append(p.stops, produceHistograms(sink.Histograms))
	}

	askForProducer := sync.OnceFunc(func() {
		p.losses.Warn(errors.New("the trace sizes in pystats dumps are not exported: " +
			"give the metric reader otelstats.NewProducer()"))
	})
	p.session.Sources.Add(func(ps *metrics.Points) {
		ctx, cancel := context.WithTimeout(context.Background(), 500*time.Millisecond)
		defer cancel()
		following.CatchUp(ctx)
		sink.Observe(ps)
		if p.pipeline == nil && !hasProducer.Load() && sink.Reader.Tally().Items["pystats"] > 0 {
			askForProducer()
		}
	})
}
