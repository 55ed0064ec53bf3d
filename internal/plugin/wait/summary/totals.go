package summary

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/callsite"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/wait"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/wait/goroutine"
)

// Past these cardinality limits, names and places are dropped, but no count or time.
const maxLocks, maxPlaces = 256, 64

// Totals sums finished waits by lock. The zero value is empty.
type Totals struct {
	locks map[wait.Lock]*Lock
}

// A Lock sums the finished waits for the locks of one name.
type Lock struct {
	wait.Lock
	Longest time.Duration
	// Acquired has a histogram for each mode. Only a pool's waiters can give up, and they are all exclusive.
	Acquired [2]Histogram
	GaveUp   Histogram
	// Waiters and Holders each divide the wait time by place.
	Waiters, Holders []Share
}

// A Histogram sums waits by their duration, as rounded by [wait.Round].
type Histogram map[time.Duration]wait.Sum

// A Place is a source line, and the request that it ran for. Either may be unknown.
type Place struct {
	callsite.Site
	Request string
	// InProgram is true if the site is in the main module.
	InProgram bool
}

// A Share is the part of a lock's wait time that belongs to one place.
type Share struct {
	Place
	Time time.Duration
}

// Locks returns the locks in no particular order.
func (t *Totals) Locks() []*Lock { return slices.Collect(maps.Values(t.locks)) }

func (t *Totals) lock(key wait.Lock) *Lock {
	if t.locks[key] == nil && len(t.locks) >= maxLocks {
		key.Name = wait.OtherLocks
	}
	if t.locks == nil {
		t.locks = make(map[wait.Lock]*Lock)
	}
	if t.locks[key] == nil {
		t.locks[key] = &Lock{Lock: key}
	}
	return t.locks[key]
}

// AddBatch adds an engine's measurements.
func (t *Totals) AddBatch(b *wait.Batch) {
	for i := range b.Waits {
		w := &b.Waits[i]
		t.lock(w.Lock).addWaits(w.Class, wait.Sum{Count: 1, Time: w.Duration})
	}
	for _, g := range b.Groups {
		l := t.lock(g.Lock)
		for _, d := range g.Durations {
			l.addWaits(g.Class, wait.Sum{Count: 1, Time: d})
		}
		for _, bucket := range g.Buckets {
			l.addWaits(g.Class, bucket)
		}
	}
	for _, part := range b.HolderTimes {
		l := t.lock(part.Lock)
		l.Waiters = addShare(l.Waiters, Share{placeOf(part.Waiter), part.Waited})
		if part.Holder.Stack != nil {
			l.Holders = addShare(l.Holders, Share{placeOf(part.Holder), part.Waited})
		}
	}
}

func placeOf(p wait.Party) Place {
	caller := p.Stack.Caller()
	return Place{caller, requestOf(p.Span), caller.InProgram()}
}

// requestOf returns the name of the outermost span around one, which may be nil.
func requestOf(span *goroutine.Span) string {
	for span != nil && span.Parent() != nil {
		span = span.Parent()
	}
	const maxName = 128
	name := span.Name()
	return strings.ToValidUTF8(name[:min(len(name), maxName)], "")
}

// Add adds a lock from a message.
func (t *Totals) Add(other *Lock) {
	l := t.lock(other.Lock)
	l.Longest = max(l.Longest, other.Longest)
	for class, sum := range other.Buckets() {
		l.addWaits(class, sum)
	}
	for _, s := range other.Waiters {
		l.Waiters = addShare(l.Waiters, s)
	}
	for _, s := range other.Holders {
		l.Holders = addShare(l.Holders, s)
	}
}

// addWaits adds waits of nearly equal durations.
func (l *Lock) addWaits(class wait.Class, sum wait.Sum) {
	h := &l.Acquired[class.Mode]
	if class.GaveUp {
		h = &l.GaveUp
	}
	if *h == nil {
		*h = make(Histogram)
	}
	length := mean(sum)
	l.Longest = max(l.Longest, length)
	(*h)[wait.Round(length)] = plus((*h)[wait.Round(length)], sum)
}

// addShare adds to a list that holds up to maxPlaces shares with a request, and as many without.
// If the list is full, the smallest share loses its request, or else its site.
func addShare(shares []Share, s Share) []Share {
	peers, smallest := 0, &s
	for i := range shares {
		known := &shares[i]
		if known.Place == s.Place {
			known.Time += s.Time
			return shares
		}
		if (known.Request == "") == (s.Request == "") && known.Place != (Place{}) {
			if peers++; known.Time < smallest.Time {
				smallest = known
			}
		}
	}
	if peers < maxPlaces || s.Place == (Place{}) {
		return append(shares, s)
	}
	*smallest, s = s, *smallest
	if s.Request == "" {
		s.Place = Place{}
	}
	s.Request = ""
	return addShare(shares, s)
}

// Buckets yields all the lock's waits, as sums of those with nearly equal durations.
func (l *Lock) Buckets() iter.Seq2[wait.Class, wait.Sum] {
	return func(yield func(wait.Class, wait.Sum) bool) {
		for class, h := range map[wait.Class]Histogram{
			{Mode: wait.Exclusive}: l.Acquired[wait.Exclusive],
			{Mode: wait.Shared}:    l.Acquired[wait.Shared],
			{GaveUp: true}:         l.GaveUp,
		} {
			for _, sum := range h {
				if !yield(class, sum) {
					return
				}
			}
		}
	}
}

// Total returns the sum of all the lock's waits, and the number of those that gave up.
func (l *Lock) Total() (total wait.Sum, gaveUp int64) {
	for class, sum := range l.Buckets() {
		if total = plus(total, sum); class.GaveUp {
			gaveUp += sum.Count
		}
	}
	return total, gaveUp
}

// Median returns the median duration, to within 3%.
func (l *Lock) Median() time.Duration {
	var buckets []wait.Sum
	for _, sum := range l.Buckets() {
		buckets = append(buckets, sum)
	}
	slices.SortFunc(buckets, func(a, b wait.Sum) int { return cmp.Compare(mean(a), mean(b)) })
	total, _ := l.Total()
	left := (total.Count + 1) / 2
	for _, sum := range buckets {
		if left -= sum.Count; left <= 0 {
			return mean(sum)
		}
	}
	return 0
}

func plus(a, b wait.Sum) wait.Sum   { return wait.Sum{Count: a.Count + b.Count, Time: a.Time + b.Time} }
func mean(s wait.Sum) time.Duration { return s.Time / time.Duration(max(s.Count, 1)) }
