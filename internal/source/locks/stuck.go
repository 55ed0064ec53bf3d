package locks

import (
	"cmp"
	"context"
	"hash/maphash"
	"runtime"
	"slices"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/otelstatsgo/otelstats-go/internal/telemetry/emit"
)

// The bounds of one stuck trace.
const (
	maxStuckLocks    = 64
	maxStuckSpans    = 256
	maxGroupsPerLock = 32
	maxLinksPerGroup = 8
)

// A suspect is a lock with an old wait.
type suspect struct {
	lock   uintptr
	age    time.Duration
	isNews bool
}

// findStuck describes the stuck locks if any is newly so, and returns how many spans did not fit.
//
// A lock is newly stuck when a wait passes the threshold that began after the lock was last reported. Locks that
// are half way there are reported with it, since the two sides of a deadlock do not begin to wait at one instant.
func findStuck(threshold time.Duration) (locks []emit.StuckLock, omitted int) {
	now := emit.Now()
	suspects := findSuspects(now, threshold)
	if !slices.ContainsFunc(suspects, func(s suspect) bool { return s.isNews }) {
		return nil, 0
	}
	slices.SortFunc(suspects, func(a, b suspect) int {
		switch {
		case a.isNews == b.isNews:
			return cmp.Compare(b.age, a.age)
		case a.isNews:
			return -1
		}
		return +1
	})

	var walks []*stuckWalk
	room := maxStuckSpans
	for _, suspect := range suspects {
		markReported(suspect.lock, now)
		if len(walks) == maxStuckLocks || room == 0 {
			omitted++
			continue
		}
		walk := walkWaiters(suspect.lock, min(room, maxGroupsPerLock))
		if len(walk.Groups) > 0 {
			walks = append(walks, walk)
			room -= len(walk.Groups)
			omitted += walk.omitted()
		}
	}
	for _, walk := range walks {
		walk.findWhatBlocksHolder(walks)
		locks = append(locks, walk.StuckLock)
	}
	return locks, omitted
}

func findSuspects(now, threshold time.Duration) (suspects []suspect) {
	eachShard(func(s *shard) {
		for _, c := range s.locks {
			if age := c.oldestWait(now); age >= threshold/2 {
				unreported := c.reported == 0 || c.first.start > c.reported
				suspects = append(suspects, suspect{c.lock, age, age >= threshold && unreported})
			}
		}
	})
	return suspects
}

func markReported(lock uintptr, now time.Duration) {
	s := shardOf(lock)
	s.mu.Lock()
	defer s.mu.Unlock()
	if c := s.locks[lock]; c != nil {
		c.reported = now
	}
}

// A stuckWalk gathers the description of one lock from its waiters.
type stuckWalk struct {
	emit.StuckLock
	maxGroups int
	groupOf   map[groupKey]int // the index in Groups, or -1 for a group that did not fit
	waiting   map[trace.SpanID]struct{}
	holderCtx context.Context
}

type groupKey struct {
	mode  emit.Mode
	stack uint64 // a hash
}

var stackSeed = maphash.MakeSeed()

// walkWaiters describes a lock. It lets go of the shard between batches of waiters, as other locks need that too.
func walkWaiters(lock uintptr, maxGroups int) *stuckWalk {
	const batch = 128
	walk := &stuckWalk{maxGroups: maxGroups, groupOf: make(map[groupKey]int), waiting: make(map[trace.SpanID]struct{})}
	s := shardOf(lock)
	s.mu.Lock()
	c := s.locks[lock]
	if c == nil {
		s.mu.Unlock()
		return walk
	}
	walk.describeLock(c)
	// The cursor moves on if its waiter leaves, and is cleared if they all do. Later arrivals are left out.
	c.cursor = c.first
	for left := c.waiting; left > 0 && s.locks[lock] == c && c.cursor != nil; left-- {
		walk.add(c.cursor)
		c.cursor = c.cursor.next
		if left%batch == 0 {
			s.mu.Unlock()
			runtime.Gosched()
			s.mu.Lock()
		}
	}
	s.mu.Unlock()
	walk.resolveHolderContext()
	return walk
}

func (walk *stuckWalk) describeLock(c *contention) {
	walk.Name = c.name.text
	if c.watch != nil {
		walk.holderCtx = c.watch.peekHolder()
	}
	switch {
	case c.writer != nil:
		walk.Holder = &emit.Holder{Mode: emit.Shared}
	case c.holder != nil && c.holder.end > time.Duration(c.shard.missedUnlock.Load()):
		stack := slices.Clone(c.holder.stack.PCs())
		walk.Holder = &emit.Holder{Span: c.holder.request.spanContext(), Stack: stack, Caller: callerOf(stack).inProgram()}
		walk.HeldUnder = c.holder.request.span
	}
}

// resolveHolderContext finds the span of a holder that used LockTraced. That runs the program's code, on
// a context whose request may have ended long ago, so a panic is taken to mean that the span is unknown.
func (walk *stuckWalk) resolveHolderContext() {
	defer func() { _ = recover() }()
	if walk.holderCtx == nil {
		return
	}
	r := requestIn(walk.holderCtx)
	if walk.Holder == nil {
		walk.Holder = new(emit.Holder)
	}
	walk.Holder.Span, walk.HeldUnder = r.spanContext(), r.span
}

func (walk *stuckWalk) add(w *waiter) {
	key := groupKey{mode: w.mode}
	for _, pc := range w.stack.PCs() {
		key.stack = maphash.Comparable(stackSeed, [2]uint64{key.stack, uint64(pc)})
	}
	index, known := walk.groupOf[key]
	if !known {
		index = -1
		if len(walk.Groups) < walk.maxGroups {
			index = len(walk.Groups)
			group := emit.StuckGroup{Mode: w.mode, Stack: slices.Clone(w.stack.PCs()), Since: emit.WallTime(w.start)}
			walk.Groups = append(walk.Groups, group)
		}
		walk.groupOf[key] = index
	}
	if index < 0 {
		return
	}
	group := &walk.Groups[index]
	group.Count++
	group.Requests = keepRequest(group.Requests, w.request.span)
	if w.request.span != nil {
		walk.waiting[w.request.spanContext().SpanID()] = struct{}{}
	}
	// A holder may wait under a child of the span that it locked in.
	for span := w.request.tracked; span != nil; span = span.Parent() {
		walk.waiting[span.SpanContext().SpanID()] = struct{}{}
	}
}

// keepRequest adds r to a short list, in which a sampled request takes the place of one that is not.
func keepRequest(kept []emit.Request, r emit.Request) []emit.Request {
	switch {
	case r == nil:
	case len(kept) < maxLinksPerGroup:
		kept = append(kept, r)
	case emit.Sampled(r.SpanContext()):
		// The first is the oldest, and so the likeliest to have a part in the cause. It stays.
		if i := slices.IndexFunc(kept[1:], func(r emit.Request) bool { return !emit.Sampled(r.SpanContext()) }); i >= 0 {
			kept[1+i] = r
		}
	}
	return kept
}

func (walk *stuckWalk) omitted() int {
	return len(walk.groupOf) - len(walk.Groups)
}

// findWhatBlocksHolder looks for the holder's span among the waiters of all the stuck locks, its own included.
func (walk *stuckWalk) findWhatBlocksHolder(all []*stuckWalk) {
	if walk.Holder == nil || !walk.Holder.Span.IsValid() {
		return
	}
	for _, other := range all {
		if _, found := other.waiting[walk.Holder.Span.SpanID()]; found {
			walk.Holder.BlockedOn = other.Name
			if other != walk {
				return // another lock is the likelier answer, since one span can have many goroutines
			}
		}
	}
}
