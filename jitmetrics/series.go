package jitmetrics

import (
	"slices"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/metrics"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/schema"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/text"
)

// memoryTypes is the number of parts of a Size.
const memoryTypes = 5

// The columns of the table of recorders. Before them come the parts of a Size, in the order of its fields.
const (
	freedColumn = memoryTypes + iota
	usageColumn
	unitsColumn
	compilationsColumn
	timeColumn
	activeColumn
)

var source = schema.JITSource.String("recorder")

// recorders limits the series of all recorders. A group is one JIT with one list of attribute keys.
// The widest metric is jit.memory.allocated, with up to 5 × (256 + 64 + 1) series.
var recorders = metrics.NewTable(metrics.Limits{Rows: metrics.MaxSeries, Groups: 64}, []metrics.Column{
	{Metric: schema.JITAllocated, Attr: schema.MemoryType.String("code")},
	{Metric: schema.JITAllocated, Attr: schema.MemoryType.String("trampoline")},
	{Metric: schema.JITAllocated, Attr: schema.MemoryType.String("data")},
	{Metric: schema.JITAllocated, Attr: schema.MemoryType.String("padding")},
	{Metric: schema.JITAllocated, Attr: schema.MemoryType.String("other")},
	freedColumn:        {Metric: schema.JITFreed},
	usageColumn:        {Metric: schema.JITUsage},
	unitsColumn:        {Metric: schema.TraceCount},
	compilationsColumn: {Metric: schema.Compilations},
	timeColumn:         {Metric: schema.CompileTime},
	activeColumn:       {Metric: schema.CompileActive},
}, schema.JITName.String(schema.Overflow), source)

// reservedKeys are the attributes that a recorder's metrics and spans have of their own.
var reservedKeys = []attribute.Key{
	schema.JITName, schema.JITSource, schema.MemoryType, schema.ErrorType, schema.CompileSize,
}

func keyOfName(name string) *metrics.Key {
	return recorders.NewKey(nil, schema.JITName.String(text.NameOrUnknown(name)), source)
}

// keyWith returns the key that has the attributes of parent, and the usable ones of more.
func keyWith(parent *metrics.Key, more []attribute.KeyValue) *metrics.Key {
	attrs := parent.Attrs()
	for _, a := range more {
		if !a.Valid() || slices.Contains(reservedKeys, a.Key) {
			continue
		}
		a.Key = attribute.Key(text.Name(string(a.Key)))
		if t := a.Value.Type(); t != attribute.BOOL && t != attribute.INT64 && t != attribute.FLOAT64 {
			a = a.Key.String(text.Name(a.Value.String()))
		}
		attrs = append(attrs, a)
	}
	group := slices.Clone(attrs)
	for i, a := range group {
		if !slices.Contains(reservedKeys, a.Key) {
			group[i] = a.Key.String(schema.Overflow)
		}
	}
	if slices.Equal(group, attrs) {
		return recorders.NewKey(nil, attrs...)
	}
	return recorders.NewKey(recorders.NewGroup(group...), attrs...)
}

// totals holds what one recorder has counted.
type totals struct {
	closed bool
	// isNew is set from NewRecorder until the first unit or call of With: the JIT is known to hold no memory.
	isNew bool

	allocated           [memoryTypes]int64
	freed, compilations int64
	seconds             float64

	usage         metrics.Balance
	units, active int64
}

// addUnit counts a unit, and returns its bytes.
func (t *totals) addUnit(size Size, compiled bool) (bytes int64) {
	for i, n := range [memoryTypes]int64{size.Code, size.Trampoline, size.Data, size.Padding, size.Other} {
		if n > 0 {
			t.allocated[i], bytes = metrics.Sum(t.allocated[i], n), metrics.Sum(bytes, n)
		}
	}
	t.usage.Add(bytes)
	t.units++
	t.isNew = false
	if compiled {
		t.compilations++
	}
	return bytes
}

// endCompilation counts a compilation's time and, unless that is nil, its unit. It returns the unit's bytes.
func (t *totals) endCompilation(elapsed time.Duration, unit *Size) (bytes int64) {
	t.active--
	t.seconds += elapsed.Seconds()
	if unit == nil {
		return 0
	}
	return t.addUnit(*unit, true)
}

func (t *totals) freeUnit(bytes int64) {
	t.freed = metrics.Sum(t.freed, bytes)
	t.usage.Add(-bytes)
	t.units--
}

// fill sets the columns of a row. Memory is left out if no unit has had a size, since zero would be wrong for it.
func (t *totals) fill(row *metrics.Row) {
	hasSizes, usage := false, t.usage.Value()
	for column, n := range t.allocated {
		if n > 0 {
			row.Int(column, n)
			hasSizes = true
		}
	}
	row.Int(compilationsColumn, t.compilations)
	if t.seconds > 0 {
		row.Float(timeColumn, t.seconds)
	}
	if t.closed {
		if hasSizes {
			row.Int(freedColumn, metrics.Sum(t.freed, usage))
		}
		return
	}
	if hasSizes {
		row.Int(freedColumn, t.freed)
	}
	if hasSizes || t.isNew {
		row.Int(usageColumn, usage)
	}
	row.Int(unitsColumn, t.units)
	row.Int(activeColumn, t.active)
	row.Size = max(usage, t.units+t.active)
}
