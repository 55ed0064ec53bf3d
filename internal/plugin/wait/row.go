package wait

import (
	"math/bits"
	"slices"
	"time"
	_ "unsafe" // for go:linkname

	"github.com/otelstatsgo/otelstats-go/internal/plugin/callsite"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/wait/goroutine"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/wait/park"
)

// The limits of a row. A row takes at most a few megabytes, and only while the engine is far behind.
const (
	// wakeAtWaits is the number of waits at which a row wakes the engine. Past maxWaits it keeps them in buckets.
	wakeAtWaits, maxWaits = 1 << 12, 1 << 16
	// Past maxGroups or maxBuckets, names and stacks are dropped, but no count or time.
	maxGroups, maxBuckets = 1 << 11, 1 << 14
	// maxSamples bounds the waits that are kept whole, for attribution.
	maxSamples = 1 << 12
	// Past maxHolds, a row drops holds. That can lose a holder, but no wait.
	wakeAtHolds, maxHolds = 3 << 10, 1 << 12
	// maxAdmitted bounds the waits that get a span, whatever the rate limits allow.
	maxAdmitted = 1 << 15
)

// A row buffers the measurements of one processor, until the engine takes them.
// If the processor is unknown, the lock's address selects the row.
type row struct {
	mu    park.Lock
	waits rowWaits
	holds []Hold

	_ [64]byte // keeps the next row off this one's cache lines
}

// rowWaits keeps the waits that get a span apart, so that no other traffic can displace them.
type rowWaits struct {
	admitted []admitted
	groups   []rowGroup
	indexOf  map[groupKey]int
	latest   int // the index of the group that had the last wait

	counted, samples, buckets int
	limited, limitedRoots     int64
}

type admitted struct {
	finished
	outcome Outcome
}

// A groupKey is what the waits of a [Group] share, before the lock has been named.
type groupKey struct {
	stack *callsite.Stack
	Class
	external bool
}

// A rowGroup is one row's part of a [Group].
type rowGroup struct {
	groupKey
	durations []time.Duration
	buckets   map[time.Duration]Sum // by rounded length
	total     time.Duration
	samples   []sample
}

// A sample is a wait that represents a part of its group's time.
type sample struct {
	finished
	weight time.Duration
}

var rows [64]row

func init() {
	for i := range rows {
		rows[i].mu.Init()
	}
}

// The program's goroutines are pinned while they hold a row. An instrumented program stops them at exit, and one that
// stopped there would block the final message to "otelstats run". It is fatal to block or panic while pinned, so no
// other lock does this. The runtime promises to keep both functions for outside callers.

//go:linkname procPin runtime.procPin
func procPin() int

//go:linkname procUnpin runtime.procUnpin
func procUnpin()

// tryLockRow returns the calling goroutine's row or one near it, or nil if those are busy. It never parks.
// The caller must call [row.unlock].
func tryLockRow(key uintptr) *row {
	home := homeRow(key)
	for i := range 4 {
		if r := &rows[(home+i)%len(rows)]; r.mu.TryLock() {
			procPin()
			return r
		}
	}
	return nil
}

// lockRow is like tryLockRow, but parks if the rows are busy.
func lockRow(key uintptr) *row {
	r := tryLockRow(key)
	if r == nil {
		r = &rows[homeRow(key)%len(rows)]
		r.mu.Lock()
		procPin()
	}
	return r
}

func (r *row) unlock() {
	r.mu.Unlock()
	procUnpin()
}

func homeRow(key uintptr) int {
	if processor, isKnown := goroutine.Processor(); isKnown {
		return processor
	}
	return park.Index(key)
}

// enqueue adds a wait to a row. It returns the verdict, which becomes Limited if the row has too many admitted waits.
func (e *Engine) enqueue(key uintptr, w *finished, o *Outcome, verdict Verdict) Verdict {
	r := lockRow(key)
	defer r.unlock()
	waits := &r.waits
	if verdict == Admitted && len(waits.admitted) < maxAdmitted {
		waits.admitted = append(waits.admitted, admitted{*w, *o})
		e.wake()
		return Admitted
	}
	if verdict != TooShort {
		verdict = Limited
		if w.Span.IsSampled() {
			waits.limited++
		} else {
			waits.limitedRoots++
		}
	}
	waits.count(w)
	if waits.counted == wakeAtWaits {
		e.wake()
	}
	e.scheduleScan()
	return verdict
}

// count records a wait's duration. A full row keeps it to within 3%, and the count and sum exactly.
func (waits *rowWaits) count(w *finished) {
	g, d := waits.groupFor(w), w.duration()
	if waits.counted++; waits.counted <= maxWaits {
		g.durations = append(g.durations, d)
	} else {
		waits.buckets += g.addToBucket(d)
	}

	// After a group's first waits, a wait is sampled if it covers a point of a grid that is laid over their summed time.
	const always, stepBits = 64, 4
	before, grid := g.total, 0
	if g.total += d; len(g.samples) >= always {
		grid = max(bits.Len64(uint64(before))-stepBits, 0)
	}
	if before>>grid != g.total>>grid && waits.samples < maxSamples {
		g.samples = append(g.samples, sample{*w, max(d, 1<<grid)})
		waits.samples++
	}
}

func (waits *rowWaits) groupFor(w *finished) *rowGroup {
	key := groupKey{w.Stack, Class{w.Subject.Lock, w.Mode, w.gaveUp}, w.external}
	hasRoom := waits.buckets < maxBuckets
	if hasRoom && waits.latest < len(waits.groups) && waits.groups[waits.latest].groupKey == key {
		return &waits.groups[waits.latest]
	}
	i, found := waits.indexOf[key]
	if isTooMany := !found && len(waits.groups) >= maxGroups; isTooMany || !hasRoom {
		key.Lock.Name, key.stack = OtherLocks, nil
		i, found = waits.indexOf[key]
	}
	if !found {
		if waits.indexOf == nil {
			waits.indexOf = make(map[groupKey]int)
		}
		i = len(waits.groups)
		waits.groups = slices.Grow(waits.groups, 1)[:i+1] // An earlier group may have left its memory there.
		waits.groups[i].groupKey, waits.indexOf[key] = key, i
	}
	waits.latest = i
	return &waits.groups[i]
}

// addToBucket returns the number of buckets that it has added.
func (g *rowGroup) addToBucket(d time.Duration) (added int) {
	if g.buckets == nil {
		g.buckets = make(map[time.Duration]Sum)
	}
	before, old := len(g.buckets), g.buckets[Round(d)]
	g.buckets[Round(d)] = Sum{old.Count + 1, old.Time + d}
	return len(g.buckets) - before
}

// Round rounds a duration down by at most 3%, which gives its bucket.
func Round(d time.Duration) time.Duration {
	const significantBits = 6
	dropped := max(bits.Len64(uint64(d))-significantBits, 0)
	return d >> dropped << dropped
}

// takeWaits swaps the row's waits with an empty set, whose memory it reuses. It reports whether there were any.
func (r *row) takeWaits(empty *rowWaits) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.waits.counted+len(r.waits.admitted) == 0 {
		return false
	}
	r.waits, *empty = *empty, r.waits
	return true
}

// reset empties waits, and keeps the memory of its first groups.
func (waits *rowWaits) reset() {
	const kept = 4
	clear(waits.groups[min(kept, len(waits.groups)):])
	for i := range min(kept, len(waits.groups)) {
		g := &waits.groups[i]
		clear(g.samples)
		*g = rowGroup{durations: g.durations[:0], samples: g.samples[:0]}
	}
	clear(waits.indexOf)
	*waits = rowWaits{groups: waits.groups[:0], indexOf: waits.indexOf}
}

// takeHolds swaps the row's holds with an empty slice.
func (r *row) takeHolds(empty []Hold) []Hold {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.holds) == 0 {
		return empty
	}
	taken := r.holds
	r.holds = empty
	return taken
}

// shrinkRows frees the memory of the empty rows or, with discard, of all rows.
func shrinkRows(discard bool) {
	for i := range rows {
		r := &rows[i]
		r.mu.Lock()
		if discard || r.waits.counted+len(r.waits.admitted)+len(r.holds) == 0 {
			r.waits, r.holds = rowWaits{}, nil
		}
		r.mu.Unlock()
	}
}
