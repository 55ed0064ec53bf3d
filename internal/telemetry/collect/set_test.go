package collect

import (
	"strconv"
	"testing"
	"testing/synctest"
	"time"

	"github.com/otelstatsgo/otelstats-go/internal/telemetry/schema"
	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
)

func constant(n int64) Source {
	return func(ps *Points) {
		ps.Int(schema.JITFreed, n)
		ps.Int(schema.JITUsage, n)
	}
}

func collect(t *testing.T, s *Set) map[string]int64 {
	var points Points
	fixture.Check(t, s.Collect(&points))
	values := make(map[string]int64)
	for p := range points.All() {
		values[p.Metric.Name[len("jit.memory."):]] = p.Int
	}
	return values
}

func TestGroupLingersAndThenEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s Set
		g := Group{"vm", time.Minute}
		s.Join(g, constant(1000))()
		for range 3 {
			fixture.Equal(t, "lingering", collect(t, &s), map[string]int64{"freed": 1000})
		}
		remove := s.Join(g, constant(10))
		time.Sleep(time.Hour)
		fixture.Equal(t, "with a successor", collect(t, &s), map[string]int64{"freed": 1010, "usage": 10})
		remove()
		time.Sleep(time.Minute)
		fixture.Equal(t, "ended", collect(t, &s), map[string]int64{})
	})
}

func TestUnseenCountsAreReportedOnce(t *testing.T) {
	var s Set
	s.Join(Group{Key: "buffer"}, constant(7))()
	fixture.Equal(t, "first", collect(t, &s), map[string]int64{"freed": 7})
	fixture.Equal(t, "second", collect(t, &s), map[string]int64{})
}

func TestEndedGroupsAreBounded(t *testing.T) {
	var s Set
	for i := range 3 * maxEnded {
		s.Join(Group{Key: strconv.Itoa(i)}, constant(1))()
	}
	fixture.Equal(t, "groups", len(s.groups), maxEnded)
}
