package wait

import (
	"time"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/callsite"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/wait/goroutine"
)

// A Mode is the kind of access in which a lock is requested or held.
type Mode uint8

// The modes.
const (
	Exclusive Mode = iota
	Shared
)

func (m Mode) String() string {
	if m == Shared {
		return "shared"
	}
	return "exclusive"
}

// A Kind is the type of resource that a lock guards.
type Kind uint8

// The kinds.
const (
	Mutex Kind = iota
	Pool
	Semaphore
	Singleflight
)

var kindNames = map[Kind]string{Mutex: "mutex", Pool: "pool", Semaphore: "semaphore", Singleflight: "singleflight"}

func (k Kind) String() string { return kindNames[k] }

// A Lock is the identity under which waits are reported. Many locks can share one, such as those in one struct field.
type Lock struct {
	Name string
	Kind Kind
}

// namedBy returns l, named after a waiter's stack if it has no name, and whether no other stack has a better name.
func (l Lock) namedBy(stack *callsite.Stack, mode Mode) (named Lock, isFinal bool) {
	if l.Name != "" {
		return l, true
	}
	name := stack.LockName(mode == Shared)
	return Lock{name.Text, l.Kind}, name.Final
}

// OtherLocks is the name under which the locks past a cardinality limit are summed.
const OtherLocks = "_OTHER"

// A Class is what the waits of one histogram series have in common.
type Class struct {
	Lock   Lock
	Mode   Mode
	GaveUp bool
}

// A Wait is a finished wait that the policy has admitted to be a span.
type Wait struct {
	Class
	Start    time.Time
	Duration time.Duration
	Stack    *callsite.Stack
	Span     *goroutine.Span // under which the goroutine waited, or nil
	// External is true if the program measured the wait itself. The lock's waits in progress are then unknown.
	External bool

	Holder   *Holder // nil if nobody had a majority
	Free     float64 // the share of the wait in which a mutex is known to have had no holder
	Starved  float64 // the share in which the waiter or the holders are known to have had no CPU
	Readers  int64   // read locks that were released meanwhile
	Capacity int64   // the number of slots, or 0 for a mutex
}

// A Holder describes the goroutines that hold, or held, a contended resource. Any field may be unknown.
type Holder struct {
	Mode  Mode
	Span  *goroutine.Span
	Stack *callsite.Stack // where it unlocked a mutex, or where it acquired any other resource
	// Request is the local root of a pool holder's span.
	Request *goroutine.Span
	// IsWaiter is true if Span is the waiter's own, so that a link to it would be useless.
	IsWaiter bool
	// IsLeaked is true if the holder's request has ended, and nothing is going to release the resource.
	IsLeaked bool

	Share float64 // of the wait
	Count int     // of the holds that make up the share

	BlockedOn string          // the lock that the holder itself waited for
	Cause     *goroutine.Span // the nearest sampled span among that lock's holders

	goroutine uint64 // as in [Hold]
}

// Link returns the nearest sampled span along the chain of holders, or nil. The Holder may be nil.
func (h *Holder) Link() *goroutine.Span {
	switch {
	case h == nil:
		return nil
	case h.Span.IsSampled() && !h.IsWaiter:
		return h.Span
	}
	return h.Cause
}

// A Group is finished waits of one class that get no span. A batch may have several groups of one class.
type Group struct {
	Class
	External  bool
	Durations []time.Duration
	// Buckets has the waits that overflowed their row. The durations in one bucket differ by at most 3%.
	Buckets []Sum
}

// A Sum is a number of waits, and their total duration.
type Sum struct {
	Count int64
	Time  time.Duration
}

// A Party is a waiter or a holder. Either field may be nil.
type Party struct {
	Stack *callsite.Stack
	Span  *goroutine.Span
}

// A HolderTime is wait time that is attributed to one holder. Under heavy contention it is estimated from a sample.
// The part of a wait that no known hold explains has a holder without a stack.
type HolderTime struct {
	Lock           Lock
	Waiter, Holder Party
	Waited         time.Duration
}

// A Batch is the measurements since the previous batch. Each wait is either in Waits or in Groups.
type Batch struct {
	Waits       []Wait
	Groups      []Group
	HolderTimes []HolderTime
	// Limited counts the waits under sampled spans whose span was dropped by the rate limit.
	// LimitedRoots counts the other rate-limited waits, of which the sampler might have kept only some.
	Limited, LimitedRoots int64
}

// A Sink receives the measurements of an [Engine]. Its methods must not block for long.
type Sink interface {
	// Take receives a batch, whose slices it must not retain. Calls do not overlap.
	Take(*Batch)
	// Stuck receives the locks with long waits in progress whenever one newly passes
	// the stuck threshold, and the number of groups of waiters that did not fit.
	Stuck(locks []StuckLock, omitted int)
}
