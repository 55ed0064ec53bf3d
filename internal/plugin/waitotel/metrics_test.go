package waitotel

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/metrics"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/schema"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/wait"
	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
)

func TestAStalledMutexPastTheLimitHasItsOwnGauges(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := NewMetrics(Instrument(metrics.NewPublisher()))
		for i := range metrics.MaxSeries {
			m.SeriesOf(wait.Lock{Name: fmt.Sprint("early ", i)})
		}
		// waiters collects once, and returns lock.waiter.count by lock.name.
		waiters := func(queues map[wait.Lock]wait.Queue) map[string]int64 {
			var ps metrics.Points
			for lock, q := range queues {
				m.ObserveQueue(&ps, lock, q)
			}
			m.Observe(&ps)
			byName := make(map[string]int64)
			for p := range ps.All() {
				if name, _ := p.Attrs.Value(schema.LockName); p.Metric == schema.Waiters {
					byName[name.AsString()] += p.Int
				}
			}
			return byName
		}

		fixture.Equal(t, "during the stall", waiters(map[wait.Lock]wait.Queue{
			{Name: "deadlocked"}:            {Waiters: 1, Oldest: time.Minute},
			{Name: "busy"}:                  {Waiters: 10, Oldest: time.Millisecond},
			{Name: "pool", Kind: wait.Pool}: {Waiters: 100, Oldest: time.Minute},
		}), map[string]int64{"deadlocked": 1, schema.Overflow: 110})

		time.Sleep(metrics.StaleAfter + time.Second)
		fixture.Equal(t, "after it", waiters(nil), map[string]int64{"deadlocked": 0, schema.Overflow: 0})
		fixture.Equal(t, "after its last zero", waiters(nil), map[string]int64{schema.Overflow: 0})

		many := make(map[wait.Lock]wait.Queue)
		for i := range 1000 {
			many[wait.Lock{Name: fmt.Sprint("late ", i)}] = wait.Queue{Waiters: 1, Oldest: time.Minute}
		}
		got := waiters(many)
		fixture.Equal(t, "series", len(got), metrics.MaxSeries+1)
		fixture.Equal(t, "the rest", got[schema.Overflow], 1000-metrics.MaxSeries)
	})
}
