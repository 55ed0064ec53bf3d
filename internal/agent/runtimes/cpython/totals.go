package cpython

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/otelstatsgo/otelstats-go/internal/agent/runtimes"
)

// A traceTotals sums the traces that have been seen in one process, each once. The zero value is empty.
type traceTotals struct {
	// seen is nil until the first count. It is replaced and never modified, since readings share it.
	seen *runtimes.Seen
	// recent holds the traces that were seen last, for the processes that are forked from this one.
	recent traceSet
	// inherited holds the recent traces of the processes that this one was forked from, until the first count.
	inherited []traceSet
}

type traceSet = runtimes.Recent[identity, struct{}]

// count adds the new traces among those that are mapped now.
func (c *traceTotals) count(traces []*trace) {
	if c.seen == nil {
		c.seen = &runtimes.Seen{Since: time.Now(), Bytes: make(map[string]int64)}
	}
	seen, byFunction := *c.seen, make(map[string]int64)
	seen.Bytes = maps.Clone(seen.Bytes)
	for _, t := range traces {
		c.recent.Put(t.identity, struct{}{}, maxTraces)
		if t.isStub {
			continue
		}
		byFunction[cmp.Or(t.function, "(not known, as for most dead traces)")] += int64(t.size)
		for _, set := range c.inherited {
			if _, isInherited := set.Get(t.identity); isInherited {
				t.isCounted, t.arePartsCounted = true, true
			}
		}
		if !t.isCounted {
			t.isCounted = true
			seen.Sizes.Record(int64(t.size))
			seen.Lengths.Record(int64(t.ops))
		}
		if !t.arePartsCounted && t.parts != (parts{}) {
			t.arePartsCounted = true
			seen.Bytes["code"] += t.parts.code
			seen.Bytes["data"] += t.parts.data
			seen.Bytes["padding"] += t.parts.padding
		}
	}
	seen.Functions = largest(byFunction)
	c.seen, c.inherited = &seen, nil
}

func largest(bytes map[string]int64) map[string]int64 {
	const kept = 10
	names := slices.SortedFunc(maps.Keys(bytes), func(a, b string) int {
		return cmp.Or(cmp.Compare(bytes[b], bytes[a]), cmp.Compare(a, b))
	})
	top := make(map[string]int64)
	for _, name := range names[:min(len(names), kept)] {
		top[name] = bytes[name]
	}
	return top
}
