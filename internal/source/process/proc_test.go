package process

import (
	"cmp"
	"maps"
	"slices"
	"testing"

	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
)

func TestFamily(t *testing.T) {
	table := make(map[int]status)
	start := func(pid, parent int, at uint64) { table[pid] = status{ID: ID{pid, at}, parent: parent} }
	var f family
	scan := func() []ID {
		ids := f.update(slices.Collect(maps.Keys(table)), func(pid int) (status, error) { return table[pid], nil })
		return slices.SortedFunc(slices.Values(ids), func(a, b ID) int { return cmp.Compare(a.PID, b.PID) })
	}
	start(10, 1, 100)
	start(11, 10, 101)
	start(5, 11, 102)
	start(20, 1, 50)
	f.Add(ID{10, 100})
	fixture.Equal(t, "descendants", scan(), []ID{{5, 102}, {10, 100}, {11, 101}})

	start(5, 1, 102)
	start(11, 1, 200)
	fixture.Equal(t, "an orphan stays, and a pid's next owner does not", scan(), []ID{{5, 102}, {10, 100}})

	start(20, 10, 300)
	for range 8 {
		scan()
	}
	fixture.Equal(t, "a stranger's pid passes to a child", scan(), []ID{{5, 102}, {10, 100}, {20, 300}})
}
