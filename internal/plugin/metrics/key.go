package metrics

import (
	"slices"
	"strings"
	"sync/atomic"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
)

// A Key identifies a row of one table. It caches the attribute sets of the row's series.
type Key struct {
	table   *Table
	group   *Key // nil if it has none
	isGroup bool
	id      attribute.Distinct
	serial  int64 // orders rows of equal size, so that their ranks are stable between collections
	own     prepared

	counted  atomic.Pointer[Key] // the result of Counted, once it is known
	byColumn []*prepared         // for the columns with an attribute; guarded by table.mu
}

// prepared holds an attribute set, and the same set as options for the API's calls.
type prepared struct {
	attrs   attribute.Set
	observe [1]metric.ObserveOption
	record  [1]metric.RecordOption
}

// prepare may reorder attrs.
func prepare(attrs []attribute.KeyValue) prepared {
	set := attribute.NewSet(attrs...)
	option := metric.WithAttributeSet(set)
	return prepared{set, [1]metric.ObserveOption{option}, [1]metric.RecordOption{option}}
}

// NewKey returns the key with the given attributes. The group is a result of [Table.NewGroup], or nil.
// The key has copies of the strings, since a short name may be a substring of a long text.
func (t *Table) NewKey(group *Key, attrs ...attribute.KeyValue) *Key {
	attrs = slices.Clone(attrs)
	for i, a := range attrs {
		attrs[i].Key = attribute.Key(strings.Clone(string(a.Key)))
		if a.Value.Type() == attribute.STRING {
			attrs[i].Value = attribute.StringValue(strings.Clone(a.Value.AsString()))
		}
	}
	k := &Key{table: t, group: group, serial: t.keys.Add(1), own: prepare(attrs)}
	k.id = k.own.attrs.Equivalent()
	return k
}

// NewGroup returns the key of a series that sums the rows of a group that are past the table's limits.
func (t *Table) NewGroup(attrs ...attribute.KeyValue) *Key {
	k := t.NewKey(nil, attrs...)
	k.isGroup = true
	return k
}

// UnlimitedKey returns a key of no table, for a histogram's series that is outside the cardinality limits.
func UnlimitedKey(attrs ...attribute.KeyValue) *Key {
	k := &Key{own: prepare(slices.Clone(attrs))}
	k.id = k.own.attrs.Equivalent()
	k.counted.Store(k)
	return k
}

// Attrs returns the key's attributes in a new slice.
func (k *Key) Attrs() []attribute.KeyValue { return k.own.attrs.ToSlice() }

// ID returns a value that is equal for keys with equal attributes.
func (k *Key) ID() attribute.Distinct { return k.id }

// RecordOptions returns the key's attributes as options for a histogram. The caller must not change them.
func (k *Key) RecordOptions() []metric.RecordOption { return k.own.record[:] }

// Counted returns the key whose series get k's counters and histogram values: one equal to k, its group,
// or the overflow key. The first call reserves a series permanently, if the limits allow one.
func (k *Key) Counted() *Key {
	if counted := k.counted.Load(); counted != nil {
		return counted
	}
	t := k.table
	t.mu.Lock()
	defer t.mu.Unlock()
	counted := t.counterQuota.assign(k)
	k.counted.Store(counted)
	return counted
}

// seriesOf returns the attributes of one column. The caller holds table.mu.
func (k *Key) seriesOf(column int) *prepared {
	columns := k.table.columns
	if columns[column].Attr.Key == "" {
		return &k.own
	}
	if k.byColumn == nil {
		k.byColumn = make([]*prepared, len(columns))
	}
	if k.byColumn[column] == nil {
		k.byColumn[column] = new(prepare(append(k.Attrs(), columns[column].Attr)))
	}
	return k.byColumn[column]
}
