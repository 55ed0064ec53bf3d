package convert

import (
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
)

// Spans copies one or more spans of one scope, under the given resource.
// The spans that are made from files are internal ones, with no events and no status.
func Spans(res *resource.Resource, spans []sdktrace.ReadOnlySpan) ptrace.Traces {
	traces := ptrace.NewTraces()
	toResource := traces.ResourceSpans().AppendEmpty()
	putAttributes(toResource.Resource().Attributes(), res.Attributes())
	toScope := toResource.ScopeSpans().AppendEmpty()
	putScope(toScope.Scope(), spans[0].InstrumentationScope())
	for _, span := range spans {
		putSpan(toScope.Spans().AppendEmpty(), span)
	}
	return traces
}

func putSpan(to ptrace.Span, from sdktrace.ReadOnlySpan) {
	to.SetName(from.Name())
	to.SetKind(ptrace.SpanKindInternal)
	to.SetTraceID(pcommon.TraceID(from.SpanContext().TraceID()))
	to.SetSpanID(pcommon.SpanID(from.SpanContext().SpanID()))
	to.SetParentSpanID(pcommon.SpanID(from.Parent().SpanID()))
	to.SetFlags(uint32(from.SpanContext().TraceFlags()))
	to.SetStartTimestamp(pcommon.NewTimestampFromTime(from.StartTime()))
	to.SetEndTimestamp(pcommon.NewTimestampFromTime(from.EndTime()))
	putAttributes(to.Attributes(), from.Attributes())
	for _, link := range from.Links() {
		toLink := to.Links().AppendEmpty()
		toLink.SetTraceID(pcommon.TraceID(link.SpanContext.TraceID()))
		toLink.SetSpanID(pcommon.SpanID(link.SpanContext.SpanID()))
		putAttributes(toLink.Attributes(), link.Attributes)
	}
}
