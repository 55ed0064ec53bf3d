package report

import (
	"fmt"
	"slices"
	"strconv"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/files"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/metrics"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/text"
	"github.com/otelstatsgo/otelstats-go/sampler/vernier"
)

// profiles is the sum of Vernier profiles.
type profiles struct {
	wall, retaining              int64
	ticks, gcRuns, longestStall  int64
	gcPauses                     amount
	stalls, running, allocations amounts
	snapshots                    files.Snapshots
}

// An amount is a number of things and their total.
type amount struct{ count, total int64 }

func (a *amount) add(count, total int64) {
	a.count, a.total = metrics.Sum(a.count, count), metrics.Sum(a.total, total)
}

// amounts holds an amount for each name, and their sum. The zero value is empty.
type amounts struct {
	amount
	byName map[string]amount
}

func (a *amounts) add(name string, count, total int64) {
	if a.byName == nil {
		a.byName = make(map[string]amount)
	}
	named := a.byName[name]
	named.add(count, total)
	a.amount.add(count, total)
	a.byName[name] = named
}

func (a *amounts) addSites(sites []vernier.Site) {
	const maxPart = 256 // Many sites can share one long string, and each name has a copy.
	for _, s := range sites {
		name := fmt.Sprintf("%s %s:%d", text.Cut(s.Function, maxPart), text.Cut(s.File, maxPart), s.Line)
		if s.Function == "" && s.File == "" {
			name = "(no stack)"
		}
		a.add(name, s.Rows, s.Weight)
	}
}

// rows returns a ranking of the names, with their counts if those are wanted.
func (a *amounts) rows(unit Unit, hasCounts bool) (rows []Row) {
	for name, named := range a.byName {
		r := row(name, unit, named.total).of(a.total)
		if hasCounts {
			r.Count = &named.count
		}
		rows = append(rows, r)
	}
	return rank(rows)
}

func (p *profiles) add(profile *vernier.Profile) {
	if profile.Retained {
		p.retaining++
		p.snapshots.Add(profile)
		return
	}
	p.wall, p.gcRuns = p.wall+1, p.gcRuns+int64(profile.GCRuns)
	for _, pause := range profile.GCPauses {
		p.gcPauses.add(1, int64(pause.Duration))
	}
	namesakes := make(map[string]int)
	for _, t := range profile.Threads {
		name := t.Name
		namesakes[t.Name]++
		if namesakes[t.Name] > 1 {
			name += " #" + strconv.Itoa(namesakes[t.Name])
		}
		for _, stall := range t.Stalls {
			p.stalls.add(name, 1, int64(stall.Duration))
			p.longestStall = max(p.longestStall, int64(stall.Duration))
		}
		p.ticks = metrics.Sum(p.ticks, t.Running+t.Idle+t.Stalled)
		p.running.addSites(t.Samples)
		p.allocations.addSites(t.Allocations)
	}
}

func (p *profiles) tables() []Table {
	if p.wall+p.retaining == 0 {
		return nil
	}
	var retained amounts
	retained.addSites(slices.Collect(p.snapshots.Sites()))
	totals := fixed("vernier.totals", "Vernier", "Total", row("profiles", Count, p.wall+p.retaining))
	if p.wall > 0 {
		totals.Rows = append(totals.Rows,
			row("samples", Count, p.ticks), row("allocation samples", Count, p.allocations.total),
			row("GVL stalls", Count, p.stalls.count), row("time stalled", Nanoseconds, p.stalls.total),
			row("longest stall", Nanoseconds, p.longestStall),
			row("GC runs", Count, p.gcRuns), row("GC pauses", Count, p.gcPauses.count),
			row("time in GC pauses", Nanoseconds, p.gcPauses.total))
	}
	if p.retaining > 0 {
		totals.Rows = append(totals.Rows,
			row("retained objects", Count, retained.count), row("retained bytes", Bytes, retained.total))
	}
	return []Table{
		totals,
		ranking("vernier.stalls", "GVL stalls by thread", "Thread", "Time",
			p.stalls.rows(Nanoseconds, true)).withCounts("Stalls"),
		ranking("vernier.sample_sites", "Top sites by wall-time samples", "Site", "Samples",
			p.running.rows(Count, false)),
		ranking("vernier.allocation_sites", "Top allocation sites", "Site", "Samples",
			p.allocations.rows(Count, false)),
		ranking("vernier.retained_sites", "Top retained sites", "Site", "Bytes",
			retained.rows(Bytes, true)).withCounts("Objects"),
	}
}
