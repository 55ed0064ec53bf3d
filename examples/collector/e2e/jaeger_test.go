//go:build e2e

package e2e

import (
	"fmt"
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
