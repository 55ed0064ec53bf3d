package locks

import (
	"context"
	"fmt"
	"runtime"
	"sync"
	"time"

	"github.com/otelstatsgo/otelstats-go/internal/source/goruntime/goroutine"
	"github.com/otelstatsgo/otelstats-go/internal/telemetry/collect"
	"github.com/otelstatsgo/otelstats-go/internal/telemetry/emit"
)

// A Monitor hands finished waits to a recorder, and looks for stuck locks.
type Monitor struct {
	recorder   *emit.WaitRecorder
	stop, done chan struct{}

	// handing keeps a collection from overtaking waits that are on their way to the recorder.
	handing sync.Mutex
	taken   backlog // guarded by handing; its memory goes back to the shards
}

// StartMonitor returns a running Monitor, which the caller must stop.
// Waits are measured once the recorder has been offered through [emit.Offer].
func StartMonitor(recorder *emit.WaitRecorder, losses *collect.Ledger) *Monitor {
	if err := installHook(); err != nil {
		losses.Warn(fmt.Errorf("locks will be named after their call sites: %w", err))
	}
	parallel.Store(runtime.GOMAXPROCS(0) > 1)
	// What an earlier plugin has left is not this one's, and what it has reported is news to this one.
	eachShard(func(s *shard) {
		s.backlog = backlog{}
		for _, c := range s.locks {
			c.reported = 0
		}
	})
	m := &Monitor{recorder: recorder, stop: make(chan struct{}), done: make(chan struct{})}
	go m.run()
	return m
}

func eachShard(visit func(*shard)) {
	for i := range shards {
		s := &shards[i]
		s.mu.Lock()
		visit(s)
		s.mu.Unlock()
	}
}

func (m *Monitor) run() {
	defer close(m.done)
	scans := time.NewTicker(scanInterval(m.recorder.Policy.StuckThreshold))
	defer scans.Stop()
	for stopped := false; !stopped; {
		select {
		case <-m.recorder.Pending:
			m.handOver()
		case <-scans.C:
			m.scan()
		case <-m.stop:
			m.scan()
			stopped = true
		}
	}
}

// scanInterval makes a stuck lock known within a tenth of the threshold, or a second.
func scanInterval(threshold time.Duration) time.Duration {
	if threshold == 0 {
		return time.Second
	}
	return min(max(threshold/10, 10*time.Millisecond), time.Second)
}

func (m *Monitor) scan() {
	parallel.Store(runtime.GOMAXPROCS(0) > 1)
	m.handOver()
	eachShard((*shard).shrink)
	if threshold := m.recorder.Policy.StuckThreshold; threshold > 0 {
		if locks, omitted := findStuck(threshold); len(locks) > 0 {
			m.recorder.ReportStuck(locks, omitted)
		}
	}
}

// handOver empties the backlog of each shard into the recorder.
func (m *Monitor) handOver() {
	m.handing.Lock()
	defer m.handing.Unlock()
	for i := range shards {
		s := &shards[i]
		s.mu.Lock()
		if !s.backlog.isEmpty() {
			s.backlog, m.taken = m.taken, s.backlog
		}
		s.mu.Unlock()
		m.taken.handOver(m.recorder)
	}
}

// Observe is a [collect.Source]. It brings the recorder up to date, and adds the waits in progress.
func (m *Monitor) Observe(ps *collect.Points) {
	goroutine.AsOwn(func() {
		m.handOver()
		for name, w := range waitsInProgress() {
			series := m.recorder.Series(name)
			series.Watch()
			series.ObserveWaiting(ps, w.count, w.oldest)
		}
		m.recorder.Observe(ps)
	})
}

type inProgress struct {
	count  int
	oldest time.Duration
}

func waitsInProgress() map[string]inProgress {
	now, byName := emit.Now(), make(map[string]inProgress)
	eachShard(func(s *shard) {
		for _, c := range s.locks {
			others := byName[c.name.text]
			byName[c.name.text] = inProgress{others.count + c.waiting, max(others.oldest, c.oldestWait(now))}
		}
	})
	return byName
}

// Stop hands over the last waits, and reports the locks that are stuck by now, unless ctx ends first.
func (m *Monitor) Stop(ctx context.Context) error {
	close(m.stop)
	select {
	case <-m.done:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("the last lock waits were not counted: %w", ctx.Err())
	}
}

// Flush passes on the waits that have ended, and waits until the tracer has had their spans.
func (m *Monitor) Flush(ctx context.Context) error {
	m.handOver()
	return m.recorder.Flush(ctx)
}
