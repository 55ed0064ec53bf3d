package locks

import (
	"slices"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/otelstatsgo/otelstats-go/internal/source/goruntime/goroutine"
	"github.com/otelstatsgo/otelstats-go/internal/telemetry/emit"
)

// These bound a history at about 180 kB. Most have one or two holds.
const (
	maxAccounts = 32
	maxLongest  = 12
)

// A hold is a time for which one holder had the lock while someone waited.
type hold struct {
	start, end time.Duration
	count      int // of back-to-back holds that were joined into this one
	mode       emit.Mode
	span       trace.SpanContext
	blocked    *goroutine.SlowWait // the holder's own wait, if that took most of the hold
	stack      goroutine.Stack     // where it unlocked
}

// capture describes a hold that the calling goroutine is ending.
func (h *hold) capture(mode emit.Mode, start, end time.Duration, r request) {
	h.start, h.end, h.count = start, end, 1
	h.mode, h.span = mode, r.spanContext()
	h.blocked = nil
	if w := r.tracked.SlowWait(); w != nil && 2*(min(w.End, end)-max(w.Start, start)) > h.length() {
		h.blocked = w
	}
	h.stack.Capture()
}

func (h *hold) length() time.Duration { return h.end - h.start }

// overlap returns how much of h lies within a wait that began at the given time and has not ended before it.
func (h *hold) overlap(waitStart time.Duration) time.Duration {
	return max(h.end-max(h.start, waitStart), 0)
}

// A history holds what is needed to blame any wait that is still in progress.
//
// It does not keep each hold. Each caller has a running total, and each waiter knows where the totals stood
// when it arrived, so the differences are exactly the callers' parts in its wait.
type history struct {
	accounts []account
	serial   int // of the newest account

	// The latest hold, for joining it with the next.
	latest struct {
		start, end time.Duration
		count      int
		span       trace.SpanID
	}
}

// An account sums the holds of one caller in one mode.
type account struct {
	total
	caller caller
	mode   emit.Mode
	// longest has each hold that no later one has outlasted, so their lengths fall.
	// Every wait ends after all of them, and so the longest hold within any wait is among them.
	longest []hold
}

type total struct {
	serial int // tells an account from the one whose place it took
	time   time.Duration
	count  int
}

// A baseline is where a history stood when a waiter arrived.
type baseline struct {
	taken        bool          // false until a hold is recorded during the wait
	totals       []total       // before that first hold; shared among waiters
	firstAccount int           // the serial number of that hold's account
	missed       time.Duration // the part of that hold that came before the wait
}

// emptied returns an empty history that uses the memory of h again.
func (h *history) emptied() history {
	for i := range h.accounts {
		h.accounts[i].reset()
	}
	return history{accounts: h.accounts[:0]}
}

func (a *account) reset() {
	clear(a.longest)
	*a = account{longest: a.longest[:0]}
}

// accountOf returns a caller's account. If there are too many, a new one replaces the one that has been idle longest.
func (h *history) accountOf(c caller, mode emit.Mode) *account {
	var idlest *account
	for i := range h.accounts {
		a := &h.accounts[i]
		if a.caller == c && a.mode == mode {
			return a
		}
		if idlest == nil || a.lastActive() < idlest.lastActive() {
			idlest = a
		}
	}
	a := idlest
	if n := len(h.accounts); n < maxAccounts {
		h.accounts = slices.Grow(h.accounts, 1)[:n+1]
		a = &h.accounts[n]
	}
	a.reset()
	h.serial++
	a.serial, a.caller, a.mode = h.serial, c, mode
	return a
}

// lastActive counts a long hold as recent for as long again as it took, since until then it can be most of a wait.
func (a *account) lastActive() (t time.Duration) {
	for i := range a.longest {
		t = max(t, a.longest[i].end+a.longest[i].length())
	}
	return t
}

// totals returns a copy of the accounts' totals.
func (h *history) totals() []total {
	if len(h.accounts) == 1 && h.accounts[0].count == 0 {
		return nil // saves the allocation for a lock that is held up only once
	}
	totals := make([]total, len(h.accounts))
	for i := range h.accounts {
		totals[i] = h.accounts[i].total
	}
	return totals
}

// add enters a hold in its account. No wait in progress began before oldestWait.
func (h *history) add(a *account, next *hold, oldestWait time.Duration) {
	a.time += next.length()
	a.count++

	// A request that takes the lock again at once, as in a loop, has as good as kept it.
	gap := next.start - h.latest.end
	if next.span.IsValid() && next.span.SpanID() == h.latest.span && 8*gap < next.length() {
		next.start = h.latest.start
		next.count += h.latest.count
	}
	h.latest.start, h.latest.end = next.start, next.end
	h.latest.count, h.latest.span = next.count, next.span.SpanID()

	a.longest = slices.DeleteFunc(a.longest, func(old hold) bool {
		return old.length() <= next.length() || old.end <= oldestWait
	})
	a.longest = append(a.longest, *next)
	if len(a.longest) > maxLongest {
		a.thin()
	}
}

// thin drops the hold that the next one comes closest to in length, and so can best stand in for.
func (a *account) thin() {
	closeness := func(i int) float64 { return float64(a.longest[i+1].length()) / float64(a.longest[i].length()) }
	closest := 0
	for i := range len(a.longest) - 1 {
		if closeness(i) > closeness(closest) {
			closest = i
		}
	}
	a.longest = slices.Delete(a.longest, closest, closest+1)
}
