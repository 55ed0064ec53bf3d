package report

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/otelstatsgo/otelstats-go/internal/agent/gowaits"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/callsite"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/text"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/wait"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/wait/summary"
)

// These keep the report on locks to about one screen.
const explainedLocks, placesPerLock, groupsPerLock = 3, 3, 3

// ordinals name the explained locks in notes, which cannot hold their names.
var ordinals = [explainedLocks]string{"first", "second", "third"}

// minUnheld is the least wait time without a holder that is worth a note. Brief waits seldom have one.
const minUnheld = 100 * time.Millisecond

// Locks describes the lock waits of Go programs. Its notes assume that the rankings are cut to top rows.
func Locks(r *gowaits.Result, top int) Report {
	if !r.Connected {
		return Report{}
	}
	locks := r.Totals.Locks()
	slices.SortFunc(locks, func(a, b *summary.Lock) int {
		return cmp.Or(cmp.Compare(waited(b), waited(a)), cmp.Compare(a.Name, b.Name))
	})
	var out Report
	var holders, waiters []Row
	var unexplained []string
	for i, l := range locks[:min(len(locks), explainedLocks)] {
		holders, waiters = append(holders, shareRows(l, l.Holders)...), append(waiters, shareRows(l, l.Waiters)...)
		total, unheld := waited(l), withoutHolder(l)
		if l.Kind == wait.Mutex && unheld > total/2 && unheld >= minUnheld {
			percent := 100 * unheld.Seconds() / total.Seconds()
			unexplained = append(unexplained, fmt.Sprintf("%.0f%% of the wait time of the %s lock", percent, ordinals[i]))
		}
	}
	out.note(len(unexplained) > 0, "No holder is known for %s. The likely cause is a lack of CPU, which leaves a lock "+
		"free while its waiters wait to run: check the CPU limit and GOMAXPROCS. "+
		"A wait from lockwait.Record never has a holder.", strings.Join(unexplained, ", and "))
	lasting, omitted := lastingTable(r.Lasting)
	out.Tables = []Table{
		lockTable(locks),
		ranking("go.holders", "Holders of the worst locks", "Holder", "Wait", holders),
		ranking("go.waiters", "Waiters for the worst locks", "Waiter", "Wait", waiters),
		lasting,
	}

	omitted += r.Omitted + max(len(lasting.Rows)-top, 0)
	out.note(len(locks)+len(r.Lasting) == 0, "No wait for a lock was seen.")
	out.note(len(locks) > top, "Not listed: %s with less wait time.", text.Count(len(locks)-top, "lock"))
	out.note(omitted > 0, "Not listed: %s of the waits that never ended.", text.Count(omitted, "more row"))
	out.note(r.Unfinished > 0, "The last waits of %s may be missing, as after a signal, a fatal error or exec.",
		text.Count(r.Unfinished, "program"))
	out.note(r.Instrumented,
		"The lock report covers mutexes and known pools, and not channels, WaitGroup, Cond or I/O.")
	out.note(!r.Instrumented, "The lock report covers only lockwait's locks. For all, build with 'otelstats go build'.")
	return out
}

// withoutHolder returns the part of a lock's wait time that is not attributed to a holder.
func withoutHolder(l *summary.Lock) time.Duration {
	rest := waited(l)
	for _, s := range l.Holders {
		rest -= s.Time
	}
	return rest
}

func waited(l *summary.Lock) time.Duration {
	total, _ := l.Total()
	return total.Time
}

func lockTable(locks []*summary.Lock) Table {
	t := ranking("go.locks", "Locks, by the time that goroutines waited for them", "Lock", "Total", nil)
	for _, l := range locks {
		total, gaveUp := l.Total()
		r := row(lockName(l.Lock), Nanoseconds, int64(total.Time))
		r.Count = &total.Count
		r.Cells = []Cell{number("Median", Nanoseconds, l.Median()), number("Longest", Nanoseconds, l.Longest)}
		if gaveUp > 0 {
			r.Cells = append(r.Cells, number("Gave up", Count, gaveUp))
		}
		t.Rows = append(t.Rows, r)
	}
	return t.withCounts("Waits")
}

// shareRows returns the places with the largest shares of a lock's wait time. What none explains counts as one.
func shareRows(l *summary.Lock, shares []summary.Share) (rows []Row) {
	total := waited(l)
	byPlace, unexplained := make(map[summary.Place]time.Duration), total
	for _, s := range shares {
		if s.Request != "" && !s.InProgram { // All requests pass through that line, so it explains nothing.
			s.Site = callsite.Site{}
		}
		if s.Place != (summary.Place{}) {
			byPlace[s.Place] += s.Time
			unexplained -= s.Time
		}
	}
	byPlace[summary.Place{}] = unexplained
	for place, d := range byPlace {
		if d <= total/100 {
			continue
		}
		name := siteName(place.Site)
		if place.Request != "" && place.Site == (callsite.Site{}) {
			name = "(library code)"
		}
		r := row(name, Nanoseconds, int64(d)).of(int64(total))
		r.Cells = []Cell{label("Lock", lockName(l.Lock)), label("Request", place.Request)}
		rows = append(rows, r)
	}
	return rank(rows)[:min(len(rows), placesPerLock)]
}

// lastingTable also returns the number of groups that it omits.
func lastingTable(lasting []summary.Lasting) (t Table, omitted int) {
	t = ranking("go.unended", "Waits that never ended", "Stack", "Wait", nil).withCounts("Count")
	add := func(lock wait.Lock, role string, groups []summary.Group) {
		omitted += max(len(groups)-groupsPerLock, 0)
		for _, g := range groups[:min(len(groups), groupsPerLock)] {
			r, role := Row{Name: stackName(g.Stack), Unit: Nanoseconds, Count: new(int64(g.Count))}, role
			if g.Waited > 0 {
				r.Value = new(int64(g.Waited))
			}
			switch {
			case g.IsLeaked:
				role += " (leaked)"
			case g.Mode == wait.Shared:
				role += " (read)"
			}
			r.Cells = []Cell{label("Lock", lockName(lock)), label("Role", role), label("Request", g.Request)}
			t.Rows = append(t.Rows, r)
		}
	}
	for _, l := range lasting {
		add(l.Lock, "waiter", l.Waiters)
		add(l.Lock, "holder", l.Holders)
	}
	return t, omitted
}

func lockName(l wait.Lock) string {
	if l.Kind == wait.Mutex {
		return l.Name
	}
	return fmt.Sprintf("%s (%v)", l.Name, l.Kind)
}

func stackName(stack []callsite.Site) string {
	var names []string
	for _, s := range stack {
		names = append(names, siteName(s))
	}
	return cmp.Or(strings.Join(names, " < "), siteName(callsite.Site{}))
}

func siteName(s callsite.Site) string {
	if s.Function == "" {
		return "(unknown)"
	}
	return s.Short() + " " + path.Join(path.Base(path.Dir(s.File)), s.FileAndLine())
}
