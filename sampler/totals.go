package sampler

import (
	"cmp"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/callsite"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/emit"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/metrics"
)

type tracerState int

const (
	collecting tracerState = iota
	draining
	stopped
)

// tracerTotals holds a Tracer's state, and its sums by stack and by site. None of that depends on the objects' type.
// It is safe for concurrent use.
type tracerTotals struct {
	maxObjects int

	mu        sync.Mutex
	state     tracerState
	stoppedAt int64             // Unix nanoseconds
	stacks    map[string]*stack // those that have live objects
	peak      int               // the most that this map has held
	sites     map[callsite.Site]*siteTotals

	tracked, freed, overflowed, untracked int64
}

type siteTotals struct {
	keys      emit.TracerSite
	allocated tally
	retained  tally // the live objects that have survived a garbage collection
}

// A stack is stored once for all its objects.
type stack struct {
	pcs    []uintptr
	frames func() []Frame // resolves them at its first call
	site   *siteTotals
	live   tally
}

func (t *tracerTotals) enter(state tracerState) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if state == stopped && t.state != stopped {
		t.stoppedAt = time.Now().UnixNano()
	}
	t.state = max(t.state, state)
}

// wants reports whether new objects are being tracked, and whether one would fit.
func (t *tracerTotals) wants() (wanted, hasSpace bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.state == collecting, t.hasSpace()
}

func (t *tracerTotals) hasSpace() bool { return t.tracked-t.freed < int64(t.maxObjects) }

func (t *tracerTotals) countOverflow()  { t.count(&t.overflowed) }
func (t *tracerTotals) countUntracked() { t.count(&t.untracked) }

func (t *tracerTotals) count(n *int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.state == collecting {
		*n++
	}
}

// allocate counts a new object and returns its stack. It returns nil if the object is not to be tracked after all.
func (t *tracerTotals) allocate(pcs []uintptr, size int64) *stack {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.state != collecting {
		return nil
	}
	if !t.hasSpace() {
		t.overflowed++
		return nil
	}
	s := t.stackOf(pcs)
	t.tracked++
	s.live.add(1, size)
	s.site.allocated.add(1, size)
	return s
}

// retain counts an object as having survived a garbage collection, unless the result is frozen.
func (t *tracerTotals) retain(s *stack, size int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.state != stopped {
		s.site.retained.add(1, size)
	}
}

// A tally counts objects as they come and go. Its bytes saturate, and are exact again once the excess has gone.
type tally struct {
	objects int64
	bytes   metrics.Balance
}

func (t *tally) add(objects, bytes int64) {
	t.objects += objects
	t.bytes.Add(bytes)
}

func (t *tally) amount() emit.Amount { return emit.Amount{Objects: t.objects, Bytes: t.bytes.Value()} }

func (t *tracerTotals) stackOf(pcs []uintptr) *stack {
	if s := t.stacks[keyOf(pcs)]; s != nil {
		return s
	}
	if t.stacks == nil {
		t.stacks, t.sites = make(map[string]*stack), make(map[callsite.Site]*siteTotals)
	}
	s := &stack{pcs: slices.Clone(pcs)}
	s.frames = sync.OnceValue(func() []Frame { return goFrames(s.pcs) })
	site := callsite.Allocator(s.pcs)
	if t.sites[site] == nil {
		t.sites[site] = new(siteTotals)
	}
	s.site = t.sites[site]
	t.stacks[keyOf(s.pcs)] = s
	t.peak = max(t.peak, len(t.stacks))
	return s
}

// free counts an object as gone and returns true, unless the result is frozen.
// A stack goes with its last object, since recursion can make new ones without end.
func (t *tracerTotals) free(s *stack, size int64, wasRetained bool) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.state == stopped {
		return false
	}
	t.freed++
	s.live.add(-1, -size)
	if wasRetained {
		s.site.retained.add(-1, -size)
	}
	if s.live.objects > 0 {
		return true
	}
	delete(t.stacks, keyOf(s.pcs))
	// A map keeps the memory of its largest size. It is copied only once that is quick.
	if n := len(t.stacks); n < shardSize && n < t.peak/4 {
		t.stacks, t.peak = maps.Collect(maps.All(t.stacks)), n
	}
	return true
}

// snapshot returns the sums, the stack of each group, and the time of the sums in Unix nanoseconds.
func (t *tracerTotals) snapshot() (out Snapshot, stacks []*stack, at int64) {
	type sum struct {
		stack *stack
		emit.Amount
	}
	t.mu.Lock()
	out = Snapshot{Tracked: t.tracked, Freed: t.freed, Overflowed: t.overflowed, Untracked: t.untracked}
	at = cmp.Or(t.stoppedAt, time.Now().UnixNano())
	sums := make([]sum, 0, len(t.stacks))
	for _, s := range t.stacks {
		sums = append(sums, sum{s, s.live.amount()})
	}
	t.mu.Unlock()

	slices.SortFunc(sums, func(a, b sum) int {
		return cmp.Or(cmp.Compare(b.Bytes, a.Bytes), slices.Compare(a.stack.pcs, b.stack.pcs))
	})
	for _, s := range sums {
		out.Live = append(out.Live, Group{Stack: slices.Clone(s.stack.frames()), Objects: s.Objects, Bytes: s.Bytes})
		stacks = append(stacks, s.stack)
	}
	return out, stacks, at
}

// observe adds the tracer's metrics. Its time grows with the sites, not with the stacks or the objects.
func (t *tracerTotals) observe(ps *metrics.Points, reporter *emit.TracerReporter) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for site, sums := range t.sites {
		reporter.ObserveSite(ps, site, &sums.keys, sums.allocated.amount(), sums.retained.amount())
	}
	reporter.ObserveOverflow(ps, t.overflowed)
}
