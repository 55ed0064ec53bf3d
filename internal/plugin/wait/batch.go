package wait

import (
	"cmp"
	"iter"
	"maps"
	"math/rand/v2"
	"slices"
	"time"
)

// A batcher turns the contents of the rows into a [Batch]. It is guarded by engineMu.
type batcher struct {
	engine *Engine
	// histories has those of the recently contended locks, by key.
	histories map[uintptr]*history
	// attributedUntil is when the last batch was taken.
	attributedUntil time.Duration
	// thorough limits how often many of a group's samples are attributed, and not only a few.
	thorough *Budget

	scratch
}

// scratch is the state of one batch. The first three fields keep their memory for the next.
type scratch struct {
	taken       [len(rows)]rowWaits
	holds       []Hold
	attribution attribution
	batch       Batch
	snapshots   map[uintptr]Snapshot // of pools
}

// next drains the rows. It returns nil if no wait has ended. The batch is valid until reset is called.
func (b *batcher) next() *Batch {
	now := b.engine.Now()
	var taken []*rowWaits
	for i := range rows {
		if rows[i].takeWaits(&b.taken[i]) {
			taken = append(taken, &b.taken[i])
		}
	}
	b.takeHolds() // A hold is queued before the waits that it ends, so the holds must be taken after the waits.
	b.snapshots = make(map[uintptr]Snapshot)
	for _, waits := range taken {
		for i := range waits.admitted {
			b.addWait(&waits.admitted[i])
		}
		for i := range waits.groups {
			b.addGroup(&waits.groups[i])
		}
		b.batch.Limited += waits.limited
		b.batch.LimitedRoots += waits.limitedRoots
	}
	b.attributedUntil = now
	if len(taken) == 0 {
		return nil
	}
	return &b.batch
}

// reset drops all references of the batch.
func (b *batcher) reset() {
	for i := range b.taken {
		b.taken[i].reset()
	}
	b.attribution.reset(nil)
	b.batch, b.snapshots = Batch{}, nil
}

// takeHolds moves the rows' holds into the histories.
func (b *batcher) takeHolds() {
	inBubble := IsFake(b.engine.Now())
	for i := range rows {
		b.holds = rows[i].takeHolds(b.holds)
		for j := range b.holds {
			h := &b.holds[j]
			if IsFake(h.End) != inBubble {
				continue // A synctest bubble has its own clock.
			}
			if b.histories[h.key] == nil {
				b.histories[h.key] = new(history)
			}
			b.histories[h.key].add(h, b.attributedUntil)
		}
		clear(b.holds)
		b.holds = b.holds[:0]
	}
}

// trimHistories thins all histories, and drops the holds that ended before the oldest wait in progress began.
func (b *batcher) trimHistories(now, oldest time.Duration) {
	for key, hs := range b.histories {
		if hs.thin(now, oldest); len(hs.holds) == 0 {
			delete(b.histories, key)
		}
	}
}

// attribute divides a wait among the holds that overlap it. The result is valid until the next call.
func (b *batcher) attribute(w *finished) *attribution {
	a := &b.attribution
	a.reset(w)
	if w.external || w.Key == 0 {
		return a
	}
	isPool := w.Subject.Lock.Kind != Mutex
	snapshot, found := b.snapshots[w.Key]
	if isPool && !found {
		snapshot = w.Subject.Holders.Snapshot(w.Key, b.engine)
		b.snapshots[w.Key] = snapshot
		b.takeHolds() // Each hold is now either in the snapshot or in the history.
	}
	holds := b.histories[w.Key].after(w.Start)
	for i := range holds {
		if isPool && holds[i].End > snapshot.At {
			break // The rest are in the snapshot.
		}
		if !isPool && holds[i].Start > w.end {
			break
		}
		a.add(&holds[i])
	}
	for i := range snapshot.Holds {
		a.add(&snapshot.Holds[i])
	}
	return a
}

// addWait adds a wait that gets a span.
func (b *batcher) addWait(w *admitted) {
	const maxChain = 8
	lock, _ := w.Subject.Lock.namedBy(w.Stack, w.Mode)
	a := b.attribute(&w.finished)
	b.batch.HolderTimes = a.appendHolderTimes(b.batch.HolderTimes, lock, w.duration())
	described := Wait{
		Class: Class{lock, w.Mode, w.gaveUp}, Start: cmp.Or(w.outcome.began, b.engine.wallTime(w.Start)),
		Duration: w.duration(), Stack: w.Stack, Span: w.Span, External: w.external,
		Free: a.freeShare(), Starved: a.starvedShare(), Readers: w.outcome.Readers, Capacity: w.outcome.Capacity,
	}
	described.Holder = b.holderOf(a, maxChain) // which overwrites a
	b.batch.Waits = append(b.batch.Waits, described)
}

// holderOf follows the chain of holders that were waiting themselves, for at most the given number of steps.
func (b *batcher) holderOf(a *attribution, steps int) *Holder {
	holder, h := a.majority()
	if holder == nil || !h.Waited.Fills(max(h.Start, a.wait.Start), min(h.End, a.wait.end)) {
		return holder
	}
	inner := &h.Waited.Details.(*slowWait).finished
	lock, _ := inner.Subject.Lock.namedBy(inner.Stack, inner.Mode)
	holder.BlockedOn = lock.Name
	if !holder.Span.IsSampled() && steps > 0 {
		holder.Cause = b.holderOf(b.attribute(inner), steps-1).Link()
	}
	return holder
}

// addGroup adds waits that get no span, and attributes their time from a sample.
func (b *batcher) addGroup(g *rowGroup) {
	lock, _ := g.Lock.namedBy(g.stack, g.Mode)
	b.batch.Groups = append(b.batch.Groups, Group{
		Class: Class{lock, g.Mode, g.GaveUp}, External: g.external,
		Durations: g.durations, Buckets: slices.Collect(maps.Values(g.buckets)),
	})
	const few, many = 4, 64
	limit := few
	if len(g.samples) > few && b.thorough.Take(b.engine.Now()) {
		limit = many
	}
	for s, waited := range choose(g.samples, limit, g.total) {
		b.batch.HolderTimes = b.attribute(&s.finished).appendHolderTimes(b.batch.HolderTimes, lock, waited)
	}
}

// choose yields at most limit samples, each with its part of total. If there are more, it uses systematic
// sampling on their cumulative weights: each is chosen in proportion to its weight, and the parts add up to total.
func choose(samples []sample, limit int, total time.Duration) iter.Seq2[*sample, time.Duration] {
	return func(yield func(*sample, time.Duration) bool) {
		var all float64
		for i := range samples {
			all += float64(samples[i].weight)
		}
		step := all / float64(limit)
		next, passed := step*rand.Float64(), 0.0
		for i := range samples {
			weight := float64(samples[i].weight)
			if passed += weight; len(samples) > limit {
				for weight = 0; next < passed; next += step {
					weight += step
				}
			}
			if weight > 0 && !yield(&samples[i], time.Duration(float64(total)*weight/all)) {
				return
			}
		}
	}
}
