package requesttime

import (
	"strconv"
	"testing"
	"time"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/callsite"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/schema"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/wait/goroutine"
	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
)

func TestNamesPastTheLimitAreSummed(t *testing.T) {
	e := Endpoints{OnUpdate: func() {}}
	for i := range 200 {
		e.add("GET /"+strconv.Itoa(i), time.Second, new(goroutine.Usage), callsite.Site{})
	}
	e.add("GET /0", time.Second, new(goroutine.Usage), callsite.Site{})
	all := e.TakeRecent()
	fixture.Equal(t, "endpoints", len(all), 129)
	fixture.Equal(t, "an early one", all["GET /0"].Requests, 2)
	fixture.Equal(t, "the rest", all[schema.Overflow].Requests, 72)
	fixture.Equal(t, "recent afterwards", len(e.TakeRecent()), 0)
}

func TestEachStateHasItsAttribute(t *testing.T) {
	fixture.Equal(t, "attributes", len(schema.StateTimes), goroutine.NumStates)
	for state, key := range schema.StateTimes {
		fixture.Equal(t, "the key", string(key), "goroutine.time."+goroutine.State(state).String())
	}
}
