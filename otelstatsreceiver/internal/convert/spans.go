package convert

import (
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/otel/attribute"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
)

// Spans copies spans of one scope, under their resources. Ours are internal ones, with no events and no status.
func Spans(spans []sdktrace.ReadOnlySpan) ptrace.Traces {
	traces := ptrace.NewTraces()
	byResource := make(map[attribute.Distinct]ptrace.SpanSlice)
	for _, span := range spans {
		res := span.Resource()
		if _, found := byResource[res.Equivalent()]; !found {
			toResource := traces.ResourceSpans().AppendEmpty()
			putAttributes(toResource.Resource().Attributes(), res.Attributes())
			toScope := toResource.ScopeSpans().AppendEmpty()
			putScope(toScope.Scope(), span.InstrumentationScope())
			byResource[res.Equivalent()] = toScope.Spans()
		}
		putSpan(byResource[res.Equivalent()].AppendEmpty(), span)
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
