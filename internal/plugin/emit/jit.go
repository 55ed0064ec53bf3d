package emit

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/metrics"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/schema"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/text"
)

const (
	// MaxSignature is the length in bytes at which signatures are truncated.
	MaxSignature = 1 << 10
	maxNesting   = 4 // in metrics
)

// An Origin identifies a JIT, and how it was measured.
type Origin struct {
	// Attrs is set only by [NewOrigin].
	Attrs []attribute.KeyValue
	key   *metrics.Key
}

// NewOrigin returns the origin with the given jit.name, jit.source and further attributes.
func NewOrigin(name, source string, extra ...attribute.KeyValue) Origin {
	name = strings.Clone(text.NameOrUnknown(name))
	attrs := metrics.With(extra, schema.JITName.String(name), schema.JITSource.String(source))
	return Origin{attrs, metrics.UnlimitedKey(attrs...)}
}

// OriginOf returns the origin for a [JITRecorder] whose spans have the attributes of key,
// and whose histograms are within the limits of key's table.
func OriginOf(key *metrics.Key) Origin { return Origin{key: key} }

// histogramOptions returns the origin's attributes and more, for a histogram.
func (o Origin) histogramOptions(more ...attribute.KeyValue) []metric.RecordOption {
	key := o.key.Counted()
	if len(more) == 0 {
		return key.RecordOptions()
	}
	return []metric.RecordOption{metric.WithAttributeSet(attribute.NewSet(append(key.Attrs(), more...)...))}
}

// failures limits the series of jit.compile.duration that have an error type. It belongs to the process,
// as a provider may outlive a plugin.
var failures = metrics.Cap[failure]{Limit: 1000}

type failure struct {
	series    attribute.Distinct
	errorType string
}

// limitErrorType returns errorType if it has its own series for this origin, and [schema.Overflow] otherwise.
func (o Origin) limitErrorType(errorType string) string {
	if !failures.Admit(failure{o.key.Counted().ID(), errorType}) {
		return schema.Overflow
	}
	return errorType
}

// Allocated observes the bytes allocated for one type of memory.
func (o Origin) Allocated(ps *metrics.Points, memoryType string, bytes int64) {
	ps.Int(schema.JITAllocated, bytes, metrics.With(o.Attrs, schema.MemoryType.String(memoryType))...)
}

// A JITRecorder turns compilations into histogram values and spans. It is safe for concurrent use.
type JITRecorder struct {
	histograms *metrics.Publisher
	tracer     trace.Tracer
	losses     *metrics.Losses
}

// NewJITRecorder returns a JITRecorder.
func NewJITRecorder(histograms *metrics.Publisher, tracer trace.Tracer, losses *metrics.Losses) *JITRecorder {
	return &JITRecorder{histograms: histograms, tracer: tracer, losses: losses}
}

// Size records the size of one compiled unit.
func (r *JITRecorder) Size(o Origin, bytes int64) {
	r.histograms.Record(context.Background(), schema.TraceSize, float64(bytes), o.histogramOptions()...)
}

// SizeOf records the size of c, if that is known, with its span as the exemplar. Call it before End.
func (r *JITRecorder) SizeOf(c *Compilation) {
	defer r.losses.Recover("jit")
	if c.Size > 0 {
		r.histograms.Record(c.exemplar(), schema.TraceSize, float64(c.Size), c.Origin.histogramOptions()...)
	}
}

// A Compilation describes one compilation. Only Origin and Start are required.
type Compilation struct {
	Origin              Origin
	Start               time.Time
	Function, Signature string
	Recompile           *bool
	Nesting             *int
	Size                int64 // in bytes, or 0 if that is not known; it may be set until End
	Inferred            bool  // Start is a guess

	span trace.Span
}

// StartSpan gives c a span under ctx, and returns the context for its children.
func (r *JITRecorder) StartSpan(ctx context.Context, c *Compilation) (inner context.Context) {
	inner = ctx
	defer r.losses.Recover("jit")
	attrs := append(c.Origin.key.Attrs(), c.details(math.MaxInt)...)
	if c.Function != "" {
		attrs = append(attrs, schema.Function.String(text.Name(c.Function)))
	}
	if c.Signature != "" {
		attrs = append(attrs, schema.Signature.String(text.Cut(c.Signature, MaxSignature)))
	}
	if c.Inferred {
		attrs = append(attrs, schema.Inferred.Bool(true))
	}
	inner, c.span = r.tracer.Start(ctx, schema.CompileSpan.Name,
		trace.WithTimestamp(c.Start), trace.WithAttributes(attrs...))
	return inner
}

// End records that c took d and failed with err, if that is not nil. It ends c's span, if it has one.
func (r *JITRecorder) End(c *Compilation, d time.Duration, err error) {
	defer r.losses.Recover("jit")
	details, cause := c.details(maxNesting), ""
	if err != nil {
		cause = errorType(err)
		details = append(details, schema.ErrorType.String(c.Origin.limitErrorType(cause)))
	}
	r.histograms.Record(c.exemplar(), schema.CompileDuration, d.Seconds(), c.Origin.histogramOptions(details...)...)
	if c.span == nil {
		return
	}
	if c.Size > 0 {
		c.span.SetAttributes(schema.CompileSize.Int64(c.Size))
	}
	if err != nil {
		c.span.SetAttributes(schema.ErrorType.String(cause))
		c.span.SetStatus(codes.Error, text.Cut(fmt.Sprint(err), MaxSignature))
	}
	c.span.End(trace.WithTimestamp(c.Start.Add(d)))
}

// Cancel ends c's span, if it has one, under a name that is not a compilation's.
// A span that never ended would leave its children, such as a lock wait, without a parent.
func (r *JITRecorder) Cancel(c *Compilation) {
	defer r.losses.Recover("jit")
	if c.span != nil {
		c.span.SetName(schema.SkippedSpan.Name)
		c.span.End()
	}
}

// ErrAbandoned is the error of a compilation that has failed with none of its own.
var ErrAbandoned = errors.New("compilation abandoned")

// errorType returns the type of an error, or of its first cause if fmt.Errorf or errors.Join has only wrapped that.
func errorType(err error) string {
	if err == ErrAbandoned { //nolint:errorlint // It is never wrapped, and the Is method of a nil pointer may panic.
		return "abandoned"
	}
	name := fmt.Sprintf("%T", err)
	switch name {
	case "*fmt.wrapError":
		if cause := errors.Unwrap(err); cause != nil {
			return errorType(cause)
		}
	case "*fmt.wrapErrors", "*errors.joinError":
		if causes := err.(interface{ Unwrap() []error }).Unwrap(); len(causes) > 0 {
			return errorType(causes[0])
		}
	}
	return text.Name(name)
}

// exemplar returns the context that makes c's span the exemplar of a histogram value.
func (c *Compilation) exemplar() context.Context {
	if c.span != nil && c.span.IsRecording() {
		return trace.ContextWithSpan(context.Background(), c.span)
	}
	return context.Background()
}

// details returns the optional attributes of c, with its nesting limited to the given depth.
func (c *Compilation) details(deepest int) (attrs []attribute.KeyValue) {
	if c.Recompile != nil {
		attrs = append(attrs, schema.Recompile.Bool(*c.Recompile))
	}
	if c.Nesting != nil {
		attrs = append(attrs, schema.Nesting.Int(min(*c.Nesting, deepest)))
	}
	return attrs
}
