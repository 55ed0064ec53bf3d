//go:build ignore

// This file is added to package runtime with clock.go. It detects work that passes between goroutines.
//
// A worker inherits the span of the request that happens to start it. Once it takes another request's job, it is lent,
// and has no span until its own request wakes it again. The lowest bit of the goroutine's span pointer marks that.
//
// These hooks run on the goroutine's own stack, and only if the goroutine that they change has a span.

package runtime

import (
	"internal/runtime/atomic"
	"unsafe"
)

// An otelstatsSpanHeader is the start of what a goroutine's span points to. It mirrors hook.SpanHeader.
type otelstatsSpanHeader = struct {
	Owner   uint64
	Request uint32
	Ended   uint32 // atomic
}

// otelstatsSenders is part of each channel, where it takes the place of padding. It summarizes who has sent on the
// channel, since the sender of a buffered value is otherwise unknown. No lock guards it: a lost update is made again
// by a later send. The top three bits are the channel's kind, and the rest are from the latest sender's request.
type otelstatsSenders uint16

const otelstatsRequestMask = 1<<13 - 1

func (s otelstatsSenders) kind() otelstatsSenders { return s &^ otelstatsRequestMask }

func (s otelstatsSenders) isLatest(span *otelstatsSpanHeader) bool {
	return uint32(s&otelstatsRequestMask) == span.Request&otelstatsRequestMask
}

// The kinds of channels. A channel's kind only moves down this list.
const (
	otelstatsUnused otelstatsSenders = iota * (otelstatsRequestMask + 1)
	// One request has sent, from goroutines that inherited its span. They may be a connection's reader with responses.
	otelstatsReplies
	// One request has sent, from a goroutine that started its span.
	otelstatsJobs
	// Several requests have sent.
	otelstatsSharedJobs
	// A receiver has also sent, so the values are resources that are taken and returned.
	otelstatsFreeList
)

func otelstatsHeaderOf(gp *g) *otelstatsSpanHeader {
	return (*otelstatsSpanHeader)(unsafe.Pointer(uintptr(gp.otelstatsSpan) &^ 1))
}

// otelstatsActiveSpan returns the span that gp works for, or nil.
func otelstatsActiveSpan(gp *g) *otelstatsSpanHeader {
	span := otelstatsHeaderOf(gp)
	if span == nil || unsafe.Pointer(span) != gp.otelstatsSpan {
		return nil
	}
	if span.Owner == gp.goid || span.Owner != 0 && atomic.Load(&span.Ended) == 0 {
		return span
	}
	return nil
}

// otelstatsSetLent has no effect on a goroutine that has started its span itself.
func otelstatsSetLent(gp *g, isLent bool) {
	span := otelstatsHeaderOf(gp)
	if span.Owner == 0 || span.Owner == gp.goid {
		return
	}
	gp.otelstatsSpan = unsafe.Pointer(span)
	if isLent {
		gp.otelstatsSpan = add(gp.otelstatsSpan, 1)
	}
	if c := gp.otelstatsClock; c != nil && c.state != otelstatsLock && !c.awaitsPool {
		c.isLent = isLent
	}
}

// otelstatsWake is called by a goroutine that is about to wake gp with what may be a job.
// isJob is true if that is certain.
func otelstatsWake(gp *g, isJob bool) {
	switch sender := otelstatsActiveSpan(getg()); {
	case sender == nil:
	case sender.Request == otelstatsHeaderOf(gp).Request:
		otelstatsSetLent(gp, false)
	case isJob || sender.Owner == getg().goid:
		otelstatsSetLent(gp, true)
	}
}

// otelstatsSend is called before a send. A channel of empty values carries tokens or signals, and no jobs.
func otelstatsSend(c *hchan) {
	if c == nil || c.elemsize == 0 {
		return
	}
	gp := getg()
	gp.otelstats.handoffs++
	span := otelstatsActiveSpan(gp)
	kind := c.otelstats.kind()
	switch {
	case gp.otelstats.jobs == uintptr(unsafe.Pointer(c)):
		c.otelstats = otelstatsFreeList
		return
	case span == nil:
		return
	case kind != otelstatsUnused && !c.otelstats.isLatest(span):
		kind = max(kind, otelstatsSharedJobs)
	case span.Owner == gp.goid:
		kind = max(kind, otelstatsJobs)
	default:
		kind = max(kind, otelstatsReplies)
	}
	c.otelstats = kind | otelstatsSenders(span.Request&otelstatsRequestMask)
}

// otelstatsReceive is called before a receive. A busy worker finds its next job without parking, so nobody wakes it.
func otelstatsReceive(c *hchan) {
	if c != nil && c.otelstats >= otelstatsJobs {
		otelstatsTakeJob(c)
	}
}

// otelstatsTakeJob is the slow path of otelstatsReceive, which is inlined.
func otelstatsTakeJob(c *hchan) {
	if c.otelstats.kind() == otelstatsFreeList {
		return
	}
	gp := getg()
	isFromLatestSender := c.otelstats.kind() == otelstatsJobs || c.qcount == 1
	if isFromLatestSender && c.otelstats.isLatest(otelstatsHeaderOf(gp)) {
		return
	}
	// Values without pointers may be a semaphore's tokens, unless the goroutine comes back for more.
	isJob := c.elemtype.Pointers() || gp.otelstats.jobs == uintptr(unsafe.Pointer(c))
	// An empty channel gives it nothing now. If it parks, the sender calls otelstatsWake.
	if hasValue := c.qcount > 0 || c.sendq.first != nil; hasValue && isJob {
		otelstatsSetLent(gp, true)
	}
	gp.otelstats.jobs = uintptr(unsafe.Pointer(c))
}

// otelstatsSelect is called before a select, whose sends come first.
func otelstatsSelect(cases []scase, sends int) {
	for i := range cases {
		if i < sends {
			otelstatsSend(cases[i].c)
		} else {
			otelstatsReceive(cases[i].c)
		}
	}
}

func (otelstatsScheduler) Handoffs() uint16 { return getg().otelstats.handoffs }
