package metrics

import (
	"fmt"
	"sync"
	"sync/atomic"

	"go.opentelemetry.io/otel"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/schema"
)

// Losses counts the internal errors and dropped spans of one plugin. The zero value is ready,
// and safe for concurrent use. Sources and causes must be constants: each pair is a series.
type Losses struct {
	// Handle is notified of each error. If nil, [otel.Handle] is.
	Handle func(error)

	counters sync.Map // entry to *atomic.Int64
}

type entry struct {
	metric        *schema.Metric
	source, cause string
}

func (l *Losses) counter(e entry) *atomic.Int64 {
	c, _ := l.counters.LoadOrStore(e, new(atomic.Int64))
	return c.(*atomic.Int64)
}

// Spans returns the counter of spans that source dropped for the given cause.
// The series exists from now on, so that a backend sees its first increase.
func (l *Losses) Spans(source, cause string) *atomic.Int64 {
	return l.counter(entry{schema.SpansDropped, source, cause})
}

// Errors returns the counter of errors, for those that are reported by other means.
func (l *Losses) Errors(source, cause string) *atomic.Int64 {
	return l.counter(entry{schema.Errors, source, cause})
}

// Error counts an error, and reports err unless that is nil.
func (l *Losses) Error(source, cause string, err error) {
	l.Errors(source, cause).Add(1)
	if err != nil {
		l.Warn(err)
	}
}

// Warn reports err without counting it.
func (l *Losses) Warn(err error) {
	if l.Handle != nil {
		l.Handle(err)
	} else {
		otel.Handle(fmt.Errorf("otelstats: %w", err))
	}
}

// Recover turns a panic in the application's span processors into a dropped span. It must be deferred.
func (l *Losses) Recover(source string) {
	if v := recover(); v != nil {
		l.Spans(source, "panic").Add(1)
		l.Error(source, "panic", fmt.Errorf("the tracer provider panicked: %v", v))
	}
}

// Observe is a [Source].
func (l *Losses) Observe(ps *Points) {
	for k, c := range l.counters.Range {
		e := k.(entry)
		ps.Int(e.metric, c.(*atomic.Int64).Load(), schema.Source.String(e.source), schema.ErrorType.String(e.cause))
	}
}
