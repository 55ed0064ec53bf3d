//go:build ignore

// This file is added to package runtime with clock.go. A request that calls an HTTP or gRPC server waits for the
// connection's reader and writer, which have no clock. Their time in a run queue is the request's, and is not I/O.

package runtime

import "internal/runtime/atomic"

// An otelstatsQueueTime is a goroutine's latest known stay in a run queue.
type otelstatsQueueTime struct{ from, to int64 }

// isOpen reports whether the goroutine has not run since it was queued.
func (q *otelstatsQueueTime) isOpen() bool { return q.to < q.from }

// since returns the part of the stay after start. It is negative if there is none.
func (q *otelstatsQueueTime) since(start int64) int64 { return q.to - max(q.from, start) }

// otelstatsHasTimed is set with the first clock. Until then, these hooks read no time.
var otelstatsHasTimed atomic.Bool

func otelstatsEnqueued(gp *g) {
	if otelstatsHasTimed.Load() {
		gp.otelstats.queued.from = nanotime()
	}
}

// otelstatsPolled is called when the network poller has found a reader ready.
// Only the reader will wake the request, so it takes over the delay of the connection's last write.
func otelstatsPolled(gp *g, pd *pollDesc) {
	otelstatsEnqueued(gp)
	if delay := pd.otelstatsWriteDelay; delay != 0 {
		gp.otelstats.queued.from -= delay
		gp.otelstats.queued.to, pd.otelstatsWriteDelay = 0, 0
	}
}

// otelstatsDelaysRequest reports whether gp may be a connection's reader or writer that a request waits for.
// It is called when a goroutine, or nil, wakes gp. A goroutine with a clock is already timed.
func otelstatsDelaysRequest(gp, waker *g) bool {
	return gp.otelstatsClock == nil && (gp.otelstats.batchesWrites || waker != nil && waker.otelstatsClock != nil)
}

// otelstatsYield is called by Gosched.
func otelstatsYield(gp *g) {
	gp.otelstats.hasYielded = true
	if gp.otelstats.batchesWrites && gp.otelstats.queued.from == 0 {
		otelstatsEnqueued(gp)
	}
}

// otelstatsWrite is called on the stack of a goroutine that has yielded, when it next writes to a connection.
// gRPC's writer does that to batch its writes, and unlike net/http's, it does not wake the request afterwards.
func otelstatsWrite(pd *pollDesc) {
	writer := &getg().otelstats
	if writer.batchesWrites && writer.queued.from != 0 {
		pd.otelstatsWriteDelay = nanotime() - writer.queued.from
	}
	writer.queued, writer.hasYielded, writer.batchesWrites = otelstatsQueueTime{}, false, true
}
