package otelstatsreceiver

import (
	"context"
	"sync"
	"time"

	"github.com/otelstatsgo/otelstats-go/internal/source/files"
	"github.com/otelstatsgo/otelstats-go/internal/source/files/replay"
	"github.com/otelstatsgo/otelstats-go/internal/telemetry/bridge"
	"github.com/otelstatsgo/otelstats-go/internal/telemetry/collect"
)

// collectorStart is the start time of the totals of files that are read from their beginnings.
//
// A reload builds a new receiver, which reads them again and arrives at the same totals. With the same start time,
// those continue the old series. With a new one, a backend would take them for new counts.
var collectorStart = time.Now()

// patience is how long reading waits for the consumer to take a batch of spans. A healthy one only puts that into a queue.
// A slower one loses spans, so that the totals do not fall behind.
const patience = 100 * time.Millisecond

// A fileSource follows files into an engine. A nil one has no files.
type fileSource struct {
	following   *files.Following
	losses      *collect.Ledger
	stopWaiting context.CancelFunc // for the backlog, and for spans

	backlogRead chan struct{} // closed once all that was there at the start has been read
	markRead    func()
}

// followFiles starts to read. It calls flush to wait for the spans that it has made.
func followFiles(e *bridge.Engine, c *Config, flush func(context.Context) error) *fileSource {
	waiting, stopWaiting := context.WithCancel(context.Background())
	sink := replay.NewSink(e, replay.Config{
		AllocationInterval: c.Files.AllocationInterval,
		BatchInterval:      c.CollectionInterval,
		Pacing: replay.Pacing{
			Flush:    func() { _ = flush(waiting) }, // its losses are counted
			Live:     true,
			Patience: patience,
		},
	})
	e.Sources.Add(sink.Observe)
	reader := files.NewReader(sink, e.Losses, "files")
	reader.Format = c.Files.InputFormat

	f := &fileSource{
		following:   reader.Follow(c.Files.Paths, files.FollowOptions{SkipExisting: c.Files.SkipExisting}),
		losses:      e.Losses,
		stopWaiting: stopWaiting,
		backlogRead: make(chan struct{}),
	}
	f.markRead = sync.OnceFunc(func() { close(f.backlogRead) })
	if c.Files.SkipExisting {
		f.markRead()
		return f
	}
	go func() {
		if f.following.CatchUp(waiting); waiting.Err() == nil {
			sink.EndBatches()
			f.markRead()
		}
	}()
	return f
}

// awaitBacklog reports whether the totals hold all that was there at the start. It waits a moment for that.
// After a reload, a part of them would look like a counter that has restarted, and then be counted again.
func (f *fileSource) awaitBacklog() bool {
	if f == nil {
		return true
	}
	select {
	case <-f.backlogRead:
		return true
	case <-time.After(100 * time.Millisecond):
		return false
	}
}

// stop reads what is left, unless ctx ends first.
func (f *fileSource) stop(ctx context.Context) error {
	if f == nil {
		return nil
	}
	f.stopWaiting()
	if err := f.following.Stop(ctx); err != nil {
		f.losses.Errors("files", "interrupted").Add(1)
		return err
	}
	f.markRead()
	return nil
}
