package wait

import (
	"cmp"
	"slices"
	"time"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/callsite"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/wait/goroutine"
)

// The limits of one stuck trace.
const (
	maxStuckLocks    = 64
	maxStuckGroups   = 256
	maxGroupsPerLock = 32
	maxSpansPerGroup = 8
	maxHolderGroups  = 8
)

// A StuckLock is a lock with long waits in progress.
type StuckLock struct {
	Lock     Lock
	Capacity int64 // the number of slots, or 0 for a mutex
	Groups   []StuckGroup
	// Holders has the known holders, the likeliest cause first. Each represents Count holders with one stack.
	Holders []Holder
}

// A StuckGroup is the waiters that share a lock, a mode and a stack.
type StuckGroup struct {
	Mode  Mode
	Stack *callsite.Stack
	Since time.Time // when the first waiter arrived
	Count int
	Spans []*goroutine.Span // of some of the waiters
}

// A suspect is a lock that may be stuck.
type suspect struct {
	waiters  []waiter
	oldest   waiter
	snapshot Snapshot
	// age is the age of the oldest wait. For a pool, it counts only from the last release.
	age time.Duration
}

// A waiter is a copy of a Record's wait in progress.
type waiter struct {
	Arrival
	record    *Record
	goroutine uint64
}

func byStart(a, b waiter) int { return cmp.Compare(a.Start, b.Start) }

// findSuspects returns the locks that have a wait of at least minAge, oldest first.
func (e *Engine) findSuspects(now, minAge time.Duration) (suspects []*suspect) {
	byKey := make(map[uintptr][]waiter)
	for _, w := range inProgress {
		if age(w.Start, now) >= minAge {
			byKey[w.Key] = nil
		}
	}
	for r, w := range inProgress {
		if waiters, isOld := byKey[w.Key]; isOld && IsFake(w.Start) == IsFake(now) {
			byKey[w.Key] = append(waiters, waiter{*w, r, r.goroutine.Load()})
		}
	}
	for key, waiters := range byKey {
		if len(waiters) == 0 {
			continue // The wait ended between the two passes.
		}
		s := &suspect{waiters: waiters, oldest: slices.MinFunc(waiters, byStart)}
		if s.oldest.Subject.Lock.Kind != Mutex {
			s.snapshot = s.oldest.Subject.Holders.Snapshot(key, e)
		}
		s.age = age(s.oldest.Start, now)
		if s.snapshot.LastRelease > s.oldest.Start {
			s.age = min(s.age, age(s.snapshot.LastRelease, now))
		}
		suspects = append(suspects, s)
	}
	slices.SortFunc(suspects, func(a, b *suspect) int { return cmp.Compare(b.age, a.age) })
	return suspects
}

// reportStuck passes the stuck locks to the sinks if any is newly stuck, and returns the time until the next may be.
//
// A lock is newly stuck when a wait that began after the lock was last reported passes the threshold. Locks that have
// reached half the threshold are reported too, since the two sides of a deadlock do not begin to wait at one instant.
func (e *Engine) reportStuck(now, threshold time.Duration) (next time.Duration) {
	var newlyStuck, halfway, known []*suspect
	next = threshold / 2
	for _, s := range e.findSuspects(now, threshold/2) {
		switch {
		case s.age < threshold/2:
		case s.oldest.record.reportedStuck == s.oldest.Start:
			s.markReported()
			known = append(known, s)
		case s.age >= threshold:
			s.markReported()
			newlyStuck = append(newlyStuck, s)
		default:
			next = min(next, threshold-s.age)
			halfway = append(halfway, s)
		}
	}
	if len(newlyStuck) == 0 {
		return next
	}
	locks, omitted := e.describeSuspects(slices.Concat(newlyStuck, halfway, known))
	for i, s := range halfway {
		if len(newlyStuck)+i < len(locks) { // A lock that did not fit is reported when it passes the threshold.
			s.markReported()
		}
	}
	for _, sink := range e.sinks {
		sink.Stuck(locks, omitted)
	}
	return next
}

// markReported keeps the current waits from causing another stuck trace.
func (s *suspect) markReported() {
	for _, w := range s.waiters {
		w.record.reportedStuck = w.Start
	}
}

// LongWaits describes the locks that have a wait of at least minAge, and returns how many groups did not fit.
func (e *Engine) LongWaits(minAge time.Duration) (locks []StuckLock, omitted int) {
	engineMu.Lock()
	defer engineMu.Unlock()
	return e.describeSuspects(e.findSuspects(e.Now(), minAge))
}

func (e *Engine) describeSuspects(suspects []*suspect) (locks []StuckLock, omitted int) {
	groupsLeft := maxStuckGroups
	for i, s := range suspects {
		if i == maxStuckLocks || groupsLeft == 0 {
			omitted += len(suspects) - i
			break
		}
		if holders := s.oldest.Subject.Holders; s.oldest.Subject.Lock.Kind == Mutex && holders != nil {
			s.snapshot = holders.Snapshot(s.oldest.Key, e)
		}
		groups := e.groupWaiters(s.waiters)
		kept := min(len(groups), groupsLeft, maxGroupsPerLock)
		groupsLeft, omitted = groupsLeft-kept, omitted+len(groups)-kept
		locks = append(locks, StuckLock{s.lock(), s.snapshot.Capacity, groups[:kept], groupHolders(s.snapshot.Holds)})
	}
	setBlockedOn(locks, suspects)
	return locks, omitted
}

// lock returns the best name that any waiter's stack gives the lock.
func (s *suspect) lock() Lock {
	for _, w := range s.waiters {
		if lock, isFinal := w.Subject.Lock.namedBy(w.Stack, w.Mode); isFinal {
			return lock
		}
	}
	lock, _ := s.oldest.Subject.Lock.namedBy(s.oldest.Stack, s.oldest.Mode)
	return lock
}

// groupWaiters sorts waiters, and returns their groups in the order in which those began to wait.
func (e *Engine) groupWaiters(waiters []waiter) (groups []StuckGroup) {
	type key struct {
		mode  Mode
		stack uint64
	}
	slices.SortFunc(waiters, byStart)
	indexOf := make(map[key]int)
	for _, w := range waiters {
		i, found := indexOf[key{w.Mode, w.Stack.Hash()}]
		if !found {
			i, groups = len(groups), append(groups, StuckGroup{Mode: w.Mode, Stack: w.Stack, Since: e.wallTime(w.Start)})
			indexOf[key{w.Mode, w.Stack.Hash()}] = i
		}
		groups[i].Count++
		groups[i].Spans = keepSpan(groups[i].Spans, w.Span)
	}
	return groups
}

// keepSpan adds a span to a bounded list. If the list is full, a sampled span replaces an unsampled one.
func keepSpan(kept []*goroutine.Span, span *goroutine.Span) []*goroutine.Span {
	switch {
	case span == nil:
	case len(kept) < maxSpansPerGroup:
		kept = append(kept, span)
	case span.Sampled:
		// The first span is never replaced: it is the oldest, and so the likeliest to be part of the cause.
		if i := slices.IndexFunc(kept[1:], func(s *goroutine.Span) bool { return !s.Sampled }); i >= 0 {
			kept[1+i] = span
		}
	}
	return kept
}

// groupHolders groups open holds by stack: leaks first, and then the larger groups.
func groupHolders(holds []Hold) (groups []Holder) {
	for _, h := range holds {
		i := slices.IndexFunc(groups, func(g Holder) bool {
			return g.IsLeaked == h.IsLeaked && g.Stack.Hash() == h.Stack.Hash()
		})
		if i < 0 {
			i, groups = len(groups), append(groups, Holder{Mode: h.Mode, Stack: h.Stack, IsLeaked: h.IsLeaked})
		}
		g := &groups[i]
		if isBetter := h.Span.IsSampled() && !g.Span.IsSampled(); isBetter || g.Count == 0 {
			g.Span, g.Request, g.goroutine = h.Span, h.Request, h.Goroutine
		}
		g.Count += int(max(h.Merged, 1))
	}
	leaksFirst := map[bool]int{true: -1}
	slices.SortStableFunc(groups, func(x, y Holder) int {
		return cmp.Or(leaksFirst[x.IsLeaked]-leaksFirst[y.IsLeaked], y.Count-x.Count)
	})
	return groups[:min(len(groups), maxHolderGroups)]
}

// setBlockedOn finds the holders that are themselves waiting for one of the locks, their own included.
//
// One span can have many goroutines, so a waiter under the holder's span is the holder only if the goroutine matches.
// If the holder's goroutine is unknown, a cycle through other locks is taken as evidence instead.
func setBlockedOn(locks []StuckLock, suspects []*suspect) {
	type lockHolder struct {
		*Holder
		lock int
	}
	bySpan := make(map[[8]byte][]lockHolder)
	for i := range locks {
		for j := range locks[i].Holders {
			if h := &locks[i].Holders[j]; h.Span != nil {
				bySpan[h.Span.Span] = append(bySpan[h.Span.Span], lockHolder{h, i})
			}
		}
	}
	awaits := make(map[int]int) // from a lock to the one that its holder waits for, or may
	unconfirmed := make(map[int]*Holder)
	for awaited := range locks {
		for _, w := range suspects[awaited].waiters {
			// A holder may wait under a child of the span in which it locked.
			for span := w.Span; span != nil; span = span.Parent() {
				for _, h := range bySpan[span.Span] {
					if h.goroutine != 0 && h.goroutine == w.goroutine {
						awaits[h.lock], h.BlockedOn = awaited, locks[awaited].Lock.Name
					} else if h.goroutine == 0 && h.lock != awaited {
						awaits[h.lock], unconfirmed[h.lock] = awaited, h.Holder
					}
				}
			}
		}
	}
	for lock, h := range unconfirmed {
		if isInCycle(awaits, lock) {
			h.BlockedOn = locks[awaits[lock]].Lock.Name
		}
	}
}

// isInCycle reports whether following next from start leads back to start.
func isInCycle(next map[int]int, start int) bool {
	at, found := start, false
	for range next {
		if at, found = next[at]; !found || at == start {
			return found
		}
	}
	return false
}
