// Package allocsite maps allocations by site onto OpenTelemetry, wherever they were measured.
package allocsite

import (
	"go.opentelemetry.io/otel/attribute"

	"github.com/otelstatsgo/otelstats-go/internal/observe"
	"github.com/otelstatsgo/otelstats-go/internal/signal"
	"github.com/otelstatsgo/otelstats-go/internal/site"
)

// TopRetained is the number of sites whose retained memory gets its own series at any time.
const TopRetained = 50

// An Amount is some objects and their size.
type Amount struct{ Objects, Bytes int64 }

// Totals holds an amount for each site.
type Totals map[site.Site]Amount

// Add adds a to the amount of s.
func (t Totals) Add(s site.Site, a Amount) {
	t[s] = Amount{observe.Sum(t[s].Objects, a.Objects), observe.Sum(t[s].Bytes, a.Bytes)}
}

// Ranked returns the sites by size or, where that is unknown, by number of objects.
func (t Totals) Ranked() []site.Site {
	return site.Ranked(t, func(a Amount) int64 { return max(a.Bytes, a.Objects) })
}

// A Reporter reports the sites of one source.
type Reporter struct {
	attrs   []attribute.KeyValue
	sites   site.Cap
	highest Totals // estimates can fall, and counters must not
}

// NewReporter returns a Reporter with the given alloc.source and further attributes.
func NewReporter(source string, extra ...attribute.KeyValue) *Reporter {
	return &Reporter{attrs: observe.With(extra, signal.AllocSource.String(source)), highest: make(Totals)}
}

// Allocated observes running totals of allocations. Sites with no bytes are taken to be of unknown size.
func (r *Reporter) Allocated(ps *observe.Points, totals Totals) {
	folded := make(Totals)
	for _, s := range totals.Ranked() {
		folded.Add(r.sites.Fold(s), totals[s])
	}
	for s, a := range folded {
		a = Amount{max(a.Objects, r.highest[s].Objects), max(a.Bytes, r.highest[s].Bytes)}
		r.highest[s] = a
		attrs := append(s.Attributes(), r.attrs...)
		ps.Int(signal.SiteAllocations, a.Objects, attrs...)
		if a.Bytes > 0 {
			ps.Int(signal.SiteAllocated, a.Bytes, attrs...)
		}
	}
}

// Retained observes what is alive now: the top sites each in a series, the rest in one.
func (r *Reporter) Retained(ps *observe.Points, totals Totals) {
	for rank, s := range totals.Ranked() {
		a := totals[s]
		if rank >= TopRetained {
			s = site.Overflow
		}
		attrs := append(s.Attributes(), r.attrs...)
		ps.Int(signal.SiteRetained, a.Bytes, attrs...)
		ps.Int(signal.SiteObjects, a.Objects, attrs...)
	}
}
