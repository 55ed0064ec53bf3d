package stack

import (
	"encoding/json"
	"maps"
	"net/url"
	"slices"
	"testing"
	"time"

	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
)

type jaegerSpan struct{ ptrace.Span }

func (s jaegerSpan) tag(key string) string {
	if value, found := s.Attributes().Get(key); found {
		return value.AsString()
	}
	return ""
}

// spansAt returns the spans at a path of Jaeger's v3 API, which answers in OTLP.
func (s *stack) spansAt(t *testing.T, path string) (spans []jaegerSpan) {
	var response struct{ Result json.RawMessage }
	getJSON(t, s.jaeger+"/api/v3/"+path, &response)
	if response.Result == nil {
		return nil
	}
	traces, err := new(ptrace.JSONUnmarshaler).UnmarshalTraces(response.Result)
	fixture.Check(t, err)
	for _, resource := range traces.ResourceSpans().All() {
		for _, scope := range resource.ScopeSpans().All() {
			for _, span := range scope.Spans().All() {
				spans = append(spans, jaegerSpan{span})
			}
		}
	}
	return spans
}

// span waits until Jaeger has the named span in a trace.
func (s *stack) span(t *testing.T, trace, name string) jaegerSpan {
	return s.spanWhere(t, trace, name, func(span jaegerSpan) bool { return span.Name() == name })
}

// spanWhere waits until Jaeger has a span in a trace that matches.
func (s *stack) spanWhere(t *testing.T, trace, what string, matches func(jaegerSpan) bool) (found jaegerSpan) {
	fixture.Eventually(t, what+" in Jaeger", func() bool {
		spans := s.spansAt(t, "traces/"+trace)
		i := slices.IndexFunc(spans, matches)
		if i >= 0 {
			found = spans[i]
		}
		return i >= 0
	})
	return found
}

// checkLinks checks that a wait is a child of its request, and that its one link leads to the holder.
func checkLinks(t *testing.T, wait, request, holder jaegerSpan) {
	t.Helper()
	fixture.Equal(t, "the parent", wait.ParentSpanID(), request.SpanID())
	var links []string
	for _, link := range wait.Links().All() {
		links = append(links, link.TraceID().String()+"/"+link.SpanID().String())
	}
	fixture.Equal(t, "links", links, []string{holder.TraceID().String() + "/" + holder.SpanID().String()})
}

func (s *stack) testExemplarToHolder(t *testing.T) {
	trace := s.exemplarTrace(t)
	request, wait := s.span(t, trace, "POST /checkout"), s.span(t, trace, "lock.wait inventory")
	holder := s.span(t, wait.tag("lock.holder.trace_id"), "POST /restock")
	checkLinks(t, wait, request, holder)
	fixture.Equal(t, "the holder's function", wait.tag("lock.holder.function"), "main.(*inventory).restock")
}

// search waits until Jaeger finds a trace with a span of at least the given length, and returns its ID.
func (s *stack) search(t *testing.T, service, operation string, atLeast time.Duration) string {
	query := url.Values{
		"query.service_name":   {service},
		"query.operation_name": {operation},
		"query.duration_min":   {atLeast.String()},
		"query.start_time_min": {time.Now().Add(-time.Hour).Format(time.RFC3339)},
		"query.start_time_max": {time.Now().Add(time.Hour).Format(time.RFC3339)},
		"query.search_depth":   {"1"},
		"query.num_traces":     {"1"}, // as the pinned Jaeger calls that
	}.Encode()
	var spans []jaegerSpan
	fixture.Eventually(t, query, func() bool { spans = s.spansAt(t, "traces?"+query); return len(spans) > 0 })
	return spans[0].TraceID().String()
}

func (s *stack) testSlowRequestToHolder(t *testing.T) {
	trace := s.search(t, "shop", "POST /order", 200*time.Millisecond)
	request, wait := s.span(t, trace, "POST /order"), s.span(t, trace, "lock.wait bbolt.DB.rwlock")
	holder := s.span(t, wait.tag("lock.holder.trace_id"), "POST /import")
	checkLinks(t, wait, request, holder)
	fixture.Equal(t, "the holder's caller", wait.tag("lock.holder.caller"), "main.(*orders).importFromPartner")
	first := slices.Min(slices.Collect(maps.Keys(wait.Attributes().AsRaw()))) // Jaeger's page sorts them
	fixture.Equal(t, "the first tag", wait.tag(first), "main.(*orders).importFromPartner in POST /import")
	fixture.Contains(t, wait.tag("lock.holder.stacktrace"), "bbolt.(*Tx).close", "collector/orders.go:")
	fixture.Contains(t, request.tag("lock.wait.time"), "0.")
	attributed := s.query(t, `lock_holder_wait_time_seconds_total{lock_name="bbolt.DB.rwlock", code_function_name="main.(*orders).importFromPartner"} > 0.2`)
	fixture.Equal(t, "series that name the import", len(attributed), 1)
}

func (s *stack) testStuckTrace(t *testing.T) {
	trace := s.search(t, "plain", "lock.stuck stuck", 0)
	fixture.Contains(t, s.span(t, trace, "lock.stuck stuck").tag("code.stacktrace"), "stack.waitForever")
}
