//go:build e2e

package e2e

import (
	"fmt"
	"net/url"
	"slices"
	"testing"

	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
)

type reference struct{ RefType, TraceID, SpanID string }

type jaegerSpan struct {
	TraceID, SpanID, OperationName string
	References                     []reference
	Tags                           []struct {
		Key   string
		Value any
	}
}

func (s jaegerSpan) tag(key string) string {
	for _, tag := range s.Tags {
		if tag.Key == key {
			return fmt.Sprint(tag.Value)
		}
	}
	return ""
}

// span waits until Jaeger has the named span in a trace.
func (s *stack) span(t *testing.T, trace, name string) (found jaegerSpan) {
	fixture.Eventually(t, name+" in Jaeger", func() bool {
		var response struct {
			Data []struct{ Spans []jaegerSpan }
		}
		getJSON(t, s.jaeger+"/api/traces/"+trace, &response)
		for _, data := range response.Data {
			if i := slices.IndexFunc(data.Spans, func(s jaegerSpan) bool { return s.OperationName == name }); i >= 0 {
				found = data.Spans[i]
			}
		}
		return found.SpanID != ""
	})
	return found
}

func (s *stack) testExemplarToHolder(t *testing.T) {
	trace := s.exemplarTrace(t)
	request, wait := s.span(t, trace, "POST /checkout"), s.span(t, trace, "lock.wait inventory")
	holder := s.span(t, wait.tag("lock.holder.trace_id"), "POST /restock")
	fixture.Equal(t, "references", wait.References, []reference{{"CHILD_OF", request.TraceID, request.SpanID}, {"FOLLOWS_FROM", holder.TraceID, holder.SpanID}})
	fixture.Equal(t, "the holder's function", wait.tag("lock.holder.function"), "main.(*inventory).restock")
}

// search waits until Jaeger finds a trace, and returns its ID.
func (s *stack) search(t *testing.T, query url.Values) string {
	var response struct{ Data []struct{ TraceID string } }
	fixture.Eventually(t, query.Encode(), func() bool {
		getJSON(t, s.jaeger+"/api/traces?"+query.Encode(), &response)
		return len(response.Data) > 0
	})
	return response.Data[0].TraceID
}

func (s *stack) testSlowRequestToHolder(t *testing.T) {
	trace := s.search(t, url.Values{"service": {"shop"}, "operation": {"POST /order"}, "minDuration": {"200ms"}})
	request, wait := s.span(t, trace, "POST /order"), s.span(t, trace, "lock.wait bbolt.DB.rwlock")
	holder := s.span(t, wait.tag("lock.holder.trace_id"), "POST /import")
	fixture.Equal(t, "references", wait.References, []reference{{"CHILD_OF", request.TraceID, request.SpanID}, {"FOLLOWS_FROM", holder.TraceID, holder.SpanID}})
	fixture.Equal(t, "the holder's caller", wait.tag("lock.holder.caller"), "main.(*orders).importFromPartner")
	fixture.Contains(t, wait.tag("lock.holder.stacktrace"), "bbolt.(*Tx).close", "collector/orders.go:")
	fixture.Contains(t, request.tag("lock.wait.time"), "0.")
	charged := s.query(t, `lock_holder_wait_time_seconds_total{lock_name="bbolt.DB.rwlock", code_function_name="main.(*orders).importFromPartner"} > 0.2`)
	fixture.Equal(t, "series that charge the import", len(charged), 1)
}

func (s *stack) testStuckTrace(t *testing.T) {
	trace := s.search(t, url.Values{"service": {"plain"}, "operation": {"lock.stuck stuck"}})
	fixture.Contains(t, s.span(t, trace, "lock.stuck stuck").tag("code.stacktrace"), "e2e.waitForever")
}
