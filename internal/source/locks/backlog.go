package locks

import (
	"time"

	"github.com/otelstatsgo/otelstats-go/internal/telemetry/emit"
)

const (
	// backlogBatch is the number of waits at which a shard wakes the monitor.
	backlogBatch = 1 << 10
	// maxBacklog is the number past which it keeps only their count and sum.
	maxBacklog = 1 << 16
)

// A backlog holds what a shard has measured, until the monitor takes it. The zero value is empty.
type backlog struct {
	waits    []finishedWait
	overflow map[seriesKey]overflowedWaits
	charges  map[chargeKey]time.Duration
}

type seriesKey struct {
	lock string
	mode emit.Mode
}

type chargeKey struct{ lock, caller string }

type finishedWait struct {
	seriesKey
	duration time.Duration
	span     *emit.Wait // nil unless it was admitted
}

type overflowedWaits struct {
	count int64
	sum   time.Duration
}

func (b *backlog) addWait(w finishedWait, recorder *emit.WaitRecorder) {
	if len(b.waits) >= maxBacklog && w.span == nil {
		if b.overflow == nil {
			b.overflow = make(map[seriesKey]overflowedWaits)
		}
		o := b.overflow[w.seriesKey]
		b.overflow[w.seriesKey] = overflowedWaits{o.count + 1, o.sum + w.duration}
		return
	}
	b.waits = append(b.waits, w)
	if w.span != nil || len(b.waits)%backlogBatch == 0 {
		select {
		case recorder.Pending <- struct{}{}:
		default:
		}
	}
}

// charge notes time that others waited while a caller held a lock.
func (b *backlog) charge(lock, caller string, waited time.Duration) {
	if emit.Running().Waits == nil {
		return
	}
	if b.charges == nil {
		b.charges = make(map[chargeKey]time.Duration)
	}
	b.charges[chargeKey{lock, caller}] += waited
}

func (b *backlog) isEmpty() bool {
	return len(b.waits) == 0 && len(b.charges) == 0
}

// handOver gives everything to the recorder, and empties b.
func (b *backlog) handOver(recorder *emit.WaitRecorder) {
	var name string
	var series *emit.Series
	for _, w := range b.waits {
		if series == nil || w.lock != name {
			name, series = w.lock, recorder.Series(w.lock)
			series.Watch()
		}
		if w.span != nil {
			series.Enqueue(w.span)
		} else {
			series.Count(w.mode, w.duration)
		}
	}
	for key, o := range b.overflow {
		series := recorder.Series(key.lock)
		for range o.count {
			series.Count(key.mode, o.sum/time.Duration(o.count))
		}
	}
	for key, waited := range b.charges {
		recorder.Series(key.lock).Charge(key.caller, waited)
	}
	clear(b.waits)
	*b = backlog{waits: b.waits[:0]}
}
