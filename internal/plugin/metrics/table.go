package metrics

import (
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/schema"
)

// A Table applies a cardinality limit to one kind of source. A source reports a [Row] of values under a [Key], and
// rows with equal keys are summed. A row past the limits is added to its key's group, or else to the overflow series.
//
// Current values get their series anew in each collection, the largest rows first.
// Counters keep the series that they got first, so that none ever falls. It is safe for concurrent use.
type Table struct {
	columns           []Column
	counters, current columnSet
	gauges, floats    columnSet
	overflow          *Key
	keys              atomic.Int64 // how many have been made

	mu           sync.Mutex
	counterQuota quota

	// limiting guards the remaining fields, and is locked before mu.
	limiting        sync.Mutex
	recent, earlier []recentSeries // of the latest collection and of the one before, each the newest first
	// These are empty between collections, and keep only their memory.
	currentQuota    quota
	sources, groups ranking
	limited         rowSums
}

// A Column is one of the values of a row: a metric, and an attribute if the metric has several columns.
type Column struct {
	Metric *schema.Metric
	Attr   attribute.KeyValue
}

// Limits bounds the series of a [Table]. Each column has at most Rows + Groups + 1,
// apart from the zeros of series that have ended.
type Limits struct {
	Rows, Groups int
	// RowsPerGroup, if not zero, makes rows the parts of their groups. A row then has its own series only
	// if its group has one too, so that the series of a group always sum to its true total.
	RowsPerGroup int
}

// NewTable returns a Table whose overflow series has the given attributes.
func NewTable(limits Limits, columns []Column, overflow ...attribute.KeyValue) *Table {
	if len(columns) > maxColumns {
		panic("metrics: too many columns")
	}
	t := &Table{columns: columns, counterQuota: newQuota(limits), currentQuota: newQuota(limits)}
	for i, c := range columns {
		if c.Metric.Kind == schema.Counter {
			t.counters |= 1 << i
		} else {
			t.current |= 1 << i
		}
		if c.Metric.Kind == schema.Gauge {
			t.gauges |= 1 << i
		}
		if c.Metric.Number == schema.Float {
			t.floats |= 1 << i
		}
	}
	t.overflow = t.NewGroup(overflow...)
	return t
}

// A quota gives series to the keys that ask first.
type quota struct {
	Limits
	rows   map[attribute.Distinct]*Key
	groups map[attribute.Distinct]int // the number of each group's rows that have a series
}

func newQuota(limits Limits) quota {
	return quota{limits, make(map[attribute.Distinct]*Key), make(map[attribute.Distinct]int)}
}

// assign returns the key whose series get the values of k.
func (q *quota) assign(k *Key) *Key {
	if first := q.rows[k.id]; first != nil {
		return first
	}
	fits := len(q.rows) < q.Rows
	if fits && q.RowsPerGroup > 0 {
		if fits = q.admitGroup(k.group) && q.groups[k.group.id] < q.RowsPerGroup; fits {
			q.groups[k.group.id]++
		}
	}
	switch {
	case fits:
		q.rows[k.id] = k
		return k
	case q.admitGroup(k.group):
		return k.group
	default:
		return k.table.overflow
	}
}

// admitGroup reports whether a group, which may be nil, has a series.
func (q *quota) admitGroup(group *Key) bool {
	if group == nil {
		return false
	}
	_, isAdmitted := q.groups[group.id]
	if !isAdmitted && len(q.groups) < q.Groups {
		q.groups[group.id], isAdmitted = 0, true
	}
	return isAdmitted
}

// limit adds the points of the table's rows to ps, within the limits. It changes those rows, and skips all others.
func (t *Table) limit(ps *Points, rows []Row) {
	t.limiting.Lock()
	defer t.limiting.Unlock()
	hasNew := false // whether a row may yet get a series for its counters
	for i := range rows {
		r := &rows[i]
		if r.table != t {
			continue
		}
		if e := t.sources.add(r.key, r.Size); e.row == nil {
			e.row = r
		} else {
			e.row.add(r, r.known)
		}
		hasNew = hasNew || r.known&t.counters != 0 && r.key.counted.Load() == nil
		if t.current != 0 && r.key.group != nil {
			t.groups.add(r.key.group, r.Size)
		}
	}

	limits := t.currentQuota.Limits
	for _, g := range t.groups.largestFirst(limits.Groups) {
		t.currentQuota.admitGroup(g.key)
	}
	// Only the largest rows need an order, unless any row can get a series: a new one, or one after a full group.
	inOrder := limits.Rows
	if limits.RowsPerGroup > 0 && t.current != 0 || hasNew {
		inOrder = len(t.sources.entries)
	}
	for _, e := range t.sources.largestFirst(inOrder) {
		if e.row.known&t.counters != 0 {
			t.limited.of(e.key.Counted()).add(e.row, t.counters)
		}
		if e.row.known&t.current != 0 {
			t.limited.of(t.currentQuota.assign(e.key)).add(e.row, t.current)
		}
	}
	t.addZeros()
	for i := range t.limited.rows {
		r := &t.limited.rows[i]
		t.addPoints(ps, r.key, r, r.known)
	}

	t.sources.reset()
	t.groups.reset()
	t.limited.reset()
	clear(t.currentQuota.rows)
	clear(t.currentQuota.groups)
}

const (
	// StaleAfter is how long Prometheus keeps returning the last value of a series that is no longer pushed.
	StaleAfter = 5 * time.Minute
	// maxZeros keeps alloc.site.retained, which has the largest tables, below the SDK's limit of 2,000 series.
	maxZeros = 512
)

// A recentSeries is a key whose up-down counters had values in a recent collection.
type recentSeries struct {
	key     *Key
	columns columnSet
	last    time.Time
}

// addZeros adds zeros to t.limited for the up-down counters that have lost their series while their source is open:
// the row was displaced, or is now empty. A backend would otherwise keep adding their last values to the total.
// A zero is repeated, so that every reader collects it.
func (t *Table) addZeros() {
	now, sums := time.Now(), t.current&^t.gauges
	t.recent, t.earlier = emptied(t.earlier), t.recent
	for i := range t.limited.rows {
		if r := &t.limited.rows[i]; r.known&sums != 0 {
			t.recent = append(t.recent, recentSeries{r.key, r.known & sums, now})
		}
	}
	limit := len(t.recent) + min(t.currentQuota.Rows+t.currentQuota.Groups+1, maxZeros)
	for _, s := range t.earlier {
		if i, ok := t.limited.index[s.key.id]; ok && t.limited.rows[i].known&sums != 0 {
			continue
		}
		_, isOpen := t.sources.index[s.key.id]
		if (isOpen || s.key.isGroup) && now.Sub(s.last) < StaleAfter && len(t.recent) < limit {
			t.limited.of(s.key).known |= s.columns
			t.recent = append(t.recent, s)
		}
	}
}

// addFinal adds the counters of a source's last row to ps. A source that has counted nothing gets no series.
func (t *Table) addFinal(ps *Points, r *Row) {
	hasCounted := r.key.counted.Load() != nil
	for column := range (r.known & t.counters).all {
		hasCounted = hasCounted || r.values[column] != 0
	}
	if hasCounted {
		t.addPoints(ps, r.key.Counted(), r, r.known&t.counters)
	}
}

// addPoints adds some columns of r to ps, in the series of k.
func (t *Table) addPoints(ps *Points, k *Key, r *Row, columns columnSet) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for column := range columns.all {
		series := k.seriesOf(column)
		p := Point{Metric: t.columns[column].Metric, Attrs: series.attrs, prepared: series}
		if t.floats&(1<<column) != 0 {
			p.Float = r.float(column)
		} else {
			p.Int, p.Float = r.values[column], float64(r.values[column])
		}
		ps.add(p)
	}
}
