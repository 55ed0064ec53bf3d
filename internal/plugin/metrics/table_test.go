package metrics

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/schema"
	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
)

func TestCurrentValuesFollowTheLargestAndCountersTheFirst(t *testing.T) {
	const limit, overflow, key = 8, -1, attribute.Key("source")
	for seed := range uint64(50) {
		random := rand.New(rand.NewPCG(seed, 0))
		table := NewTable(Limits{Rows: limit}, []Column{{Metric: schema.JITUsage}, {Metric: schema.JITFreed}}, key.Int(overflow))
		keys := make([]*Key, 1+random.IntN(100))
		for i := range keys {
			keys[i] = table.NewKey(nil, key.Int(i))
		}
		var first []int // the ranking of the first collection
		for range 4 {
			var points Points
			sizes, ranking := make([]int64, len(keys)), random.Perm(len(keys))
			for _, i := range ranking {
				sizes[i] = random.Int64N(30)
				row := points.Row(keys[i])
				row.Size = sizes[i]
				row.Int(0, sizes[i])
				row.Int(1, 1)
			}
			slices.SortFunc(ranking, func(a, b int) int { return int(sizes[b]-sizes[a])*len(keys) + a - b })
			if first == nil {
				first = ranking
			}
			want := map[string]map[int]int64{schema.JITUsage.Name: {}, schema.JITFreed.Name: {}}
			for rank := range keys {
				current, counted := ranking[rank], first[rank]
				if rank >= limit {
					current, counted = overflow, overflow
				}
				want[schema.JITUsage.Name][current] += sizes[ranking[rank]]
				want[schema.JITFreed.Name][counted]++
			}
			got := map[string]map[int]int64{schema.JITUsage.Name: {}, schema.JITFreed.Name: {}}
			for p := range points.All() {
				source, _ := p.Attrs.Value(key)
				got[p.Metric.Name][int(source.AsInt64())] = p.Int
			}
			// Any other series of the usage is a displaced one, and must be zero.
			maps.DeleteFunc(got[schema.JITUsage.Name], func(source int, usage int64) bool {
				_, isWanted := want[schema.JITUsage.Name][source]
				return !isWanted && usage == 0
			})
			fixture.Equal(t, "series", got, want)
		}
	}
}

// usageTable returns a function that collects the given usage of each source from a table with the given limit.
func usageTable(limit int) (collect func(usage map[string]int64) map[string]int64) {
	columns := []Column{{Metric: schema.JITUsage}, {Metric: schema.JITFreed}}
	table := NewTable(Limits{Rows: limit}, columns, schema.JITName.String(schema.Overflow))
	return func(usage map[string]int64) map[string]int64 {
		var points Points
		for name, bytes := range usage {
			row := points.Row(table.NewKey(nil, schema.JITName.String(name)))
			row.Size = bytes
			row.Int(0, bytes)
			row.Int(1, 1)
		}
		got := make(map[string]int64)
		for p := range points.All() {
			if name, _ := p.Attrs.Value(schema.JITName); p.Metric == schema.JITUsage {
				got[name.AsString()] = p.Int
			}
		}
		return got
	}
}

func TestADisplacedSeriesEndsWithZeros(t *testing.T) {
	type usage = map[string]int64
	synctest.Test(t, func(t *testing.T) {
		collect := usageTable(2)
		fixture.Equal(t, "within the limit", collect(usage{"a": 1, "b": 2}), usage{"a": 1, "b": 2})
		all := usage{"a": 1, "b": 2, "c": 3}
		for range 5 {
			fixture.Equal(t, "displaced", collect(all), usage{"a": 0, "b": 2, "c": 3, "_OTHER": 1})
			time.Sleep(time.Minute)
		}
		fixture.Equal(t, "once stale", collect(all), usage{"b": 2, "c": 3, "_OTHER": 1})
		fixture.Equal(t, "after b has closed", collect(usage{"a": 1, "c": 3}), usage{"a": 1, "c": 3, "_OTHER": 0})
	})
}

func TestTheLatestDisplacedSeriesGetTheZeros(t *testing.T) {
	collect, usage := usageTable(1), make(map[string]int64)
	var got map[string]int64
	for i, name := range []string{"a", "b", "c", "d", "e"} {
		usage[name] = int64(i + 1)
		got = collect(usage)
	}
	fixture.Equal(t, "series", got, map[string]int64{"c": 0, "d": 0, "e": 5, "_OTHER": 10})
}
