package emit

import (
	"slices"
	"strings"

	"go.opentelemetry.io/otel/attribute"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/callsite"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/metrics"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/schema"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/text"
)

// TopRetained is the number of sites whose retained memory gets its own series at any time.
const TopRetained = 50

// An Amount is some objects and their size.
type Amount struct{ Objects, Bytes int64 }

// AllocTotals holds an amount for each site.
type AllocTotals map[callsite.Site]Amount

// Add adds a to the amount of s.
func (t AllocTotals) Add(s callsite.Site, a Amount) {
	t[s] = Amount{metrics.Sum(t[s].Objects, a.Objects), metrics.Sum(t[s].Bytes, a.Bytes)}
}

// The columns of the tables of allocation sites.
const (
	objectsColumn = iota
	bytesColumn
)

// An AllocSource limits the series of one alloc.source. A provider gets at most 257 series of each counter from the
// heap profile, as many from Vernier, and 1,281 from all tracers.
type AllocSource struct {
	attr                attribute.KeyValue
	allocated, retained *metrics.Table
}

// NewAllocSource returns an AllocSource that is read by one reporter at a time.
func NewAllocSource(name string) *AllocSource {
	return newAllocSource(name, metrics.Limits{Rows: metrics.MaxSeries}, metrics.Limits{Rows: TopRetained})
}

func newAllocSource(name string, allocated, retained metrics.Limits, overflow ...attribute.KeyValue) *AllocSource {
	attr := schema.AllocSource.String(name)
	overflow = append(overflow, attr, otherSites)
	return &AllocSource{
		attr: attr,
		allocated: metrics.NewTable(allocated, []metrics.Column{
			objectsColumn: {Metric: schema.SiteAllocations}, bytesColumn: {Metric: schema.SiteAllocated},
		}, overflow...),
		retained: metrics.NewTable(retained, []metrics.Column{
			objectsColumn: {Metric: schema.SiteObjects}, bytesColumn: {Metric: schema.SiteRetained},
		}, overflow...),
	}
}

// otherSites marks the series that sums the sites past a cardinality limit.
var otherSites = schema.Function.String(schema.Overflow)

// An AllocReporter reports allocation sites.
type AllocReporter struct {
	source              *AllocSource
	allocated, retained siteKeys
}

type siteKeys map[callsite.Site]*metrics.Key

// NewReporter returns an AllocReporter.
func (s *AllocSource) NewReporter() *AllocReporter {
	return &AllocReporter{s, make(siteKeys), make(siteKeys)}
}

// Allocated observes running totals of allocations. Sites with no bytes are taken to be of unknown size.
func (r *AllocReporter) Allocated(ps *metrics.Points, totals AllocTotals) {
	r.addRows(ps, r.source.allocated, r.allocated, totals, fillAllocated)
}

// Retained observes what is alive now: the top sites each in a series, the rest in one.
func (r *AllocReporter) Retained(ps *metrics.Points, totals AllocTotals) {
	r.addRows(ps, r.source.retained, r.retained, totals, fillRetained)
	for site, key := range r.retained {
		if _, retains := totals[site]; !retains {
			ps.Row(key) // An empty row ends its series with zeros.
		}
	}
}

// addRows adds a row of the table for each site, and calls fill with it.
func (r *AllocReporter) addRows(
	ps *metrics.Points, table *metrics.Table, keys siteKeys, totals AllocTotals, fill func(*metrics.Row, Amount),
) {
	var unseen []callsite.Site
	for site, amount := range totals {
		if key := keys[site]; key != nil {
			fill(ps.Row(key), amount)
		} else {
			unseen = append(unseen, site)
		}
	}
	slices.SortFunc(unseen, callsite.Compare) // Of two rows of one size, that of the older key ranks first.
	for _, site := range unseen {
		keys[site] = table.NewKey(nil, append(schema.SiteAttributes(site), r.source.attr)...)
		fill(ps.Row(keys[site]), totals[site])
	}
}

func fillAllocated(row *metrics.Row, a Amount) {
	row.Size = max(a.Bytes, a.Objects)
	row.Int(objectsColumn, a.Objects)
	if a.Bytes > 0 {
		row.Int(bytesColumn, a.Bytes)
	}
}

func fillRetained(row *metrics.Row, a Amount) {
	fillAllocated(row, a)
	row.Int(bytesColumn, a.Bytes)
}

// maxTracerSites is the number of sites, of all tracers together, that get their own series.
const maxTracerSites = 1024

var (
	otherTracers = schema.AllocTracer.String(schema.Overflow)
	tracerSites  = newAllocSource("tracer",
		metrics.Limits{Rows: maxTracerSites, Groups: metrics.MaxSeries, RowsPerGroup: metrics.MaxSeries},
		metrics.Limits{Rows: maxTracerSites, Groups: metrics.MaxSeries, RowsPerGroup: TopRetained},
		otherTracers)

	tracerIsFull = []attribute.KeyValue{schema.Source.String("tracer"), schema.ErrorType.String("overflow")}
	tracerErrors = metrics.NewTable(metrics.Limits{Rows: metrics.MaxSeries},
		[]metrics.Column{{Metric: schema.Errors}}, metrics.With(tracerIsFull, otherTracers)...)
)

// A TracerReporter reports one allocation tracer.
type TracerReporter struct {
	name   attribute.KeyValue
	errors *metrics.Key
	others TracerSite // for the sites that have no series of their own
}

// A TracerSite holds the keys of one site of a tracer. The zero value is ready for its first report.
type TracerSite struct{ allocated, retained *metrics.Key }

// NewTracerReporter returns a TracerReporter for the tracer with the given name.
func NewTracerReporter(name string) *TracerReporter {
	attr := schema.AllocTracer.String(strings.Clone(text.NameOrUnknown(name)))
	return &TracerReporter{name: attr, errors: tracerErrors.NewKey(nil, metrics.With(tracerIsFull, attr)...)}
}

// ObserveSite adds the totals of one site. The caller keeps the site's keys from one collection to the next.
func (r *TracerReporter) ObserveSite(
	ps *metrics.Points, site callsite.Site, keys *TracerSite, allocated, retained Amount,
) {
	if r.others == (TracerSite{}) {
		attrs := []attribute.KeyValue{otherSites, r.name, tracerSites.attr}
		r.others = TracerSite{tracerSites.allocated.NewGroup(attrs...), tracerSites.retained.NewGroup(attrs...)}
	}
	if *keys == (TracerSite{}) {
		attrs := append(schema.SiteAttributes(site), r.name, tracerSites.attr)
		keys.allocated = tracerSites.allocated.NewKey(r.others.allocated, attrs...)
		keys.retained = tracerSites.retained.NewKey(r.others.retained, attrs...)
	}
	fillAllocated(ps.Row(keys.allocated), allocated)
	row := ps.Row(keys.retained) // If it stays empty, it ends its series with zeros.
	if retained.Objects > 0 {
		fillRetained(row, retained)
	}
}

// ObserveOverflow adds the number of objects that the tracer has dropped because it was full.
func (r *TracerReporter) ObserveOverflow(ps *metrics.Points, objects int64) {
	row := ps.Row(r.errors)
	row.Size = objects
	row.Int(0, objects)
}
