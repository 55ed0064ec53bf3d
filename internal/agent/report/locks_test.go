package report

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/otelstatsgo/otelstats-go/internal/agent/gowaits"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/callsite"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/wait"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/wait/summary"
	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
)

func TestLocks(t *testing.T) {
	var totals summary.Totals
	var lasting []summary.Lasting
	for i := range 1000 {
		lock := wait.Lock{Name: fmt.Sprint("lock\x1b[2J", i)}
		var batch wait.Batch
		longest := time.Duration(1000-i) * time.Second
		for _, d := range []time.Duration{time.Microsecond, 1500 * time.Microsecond, longest} {
			batch.Waits = append(batch.Waits, wait.Wait{Class: wait.Class{Lock: lock}, Duration: d})
		}
		totals.AddBatch(&batch)
		stack := make([]callsite.Site, 24)
		lasting = append(lasting, summary.Lasting{Lock: lock, Waiters: []summary.Group{{Count: 2, Stack: stack}}})
	}
	r := Locks(&gowaits.Result{Connected: true, Instrumented: true, Totals: totals, Lasting: lasting}, 10).Top(10)
	printed := string(r.Text())
	fixture.Contains(t, strings.Join(strings.Fields(printed), " "),
		"1,000,001.50 ms 3 1.50 ms 1,000,000.00 ms lock\\x1b[2J0 ",
		"2,232 1.50 ms 744,000.00 ms _OTHER", "Not listed: 247 locks", "Not listed: 990 more rows", "not channels")
	if lines := strings.Count(printed, "\n"); lines > 50 {
		t.Errorf("it has %d lines", lines)
	}
	for name, render := range Formats {
		fixture.Equal(t, "escapes in "+name, strings.Contains(string(render(r)), "\x1b"), false)
	}
	fixture.Contains(t, string(Locks(&gowaits.Result{Connected: true}, 10).Top(10).Text()), "No wait", "only lockwait's")
}

func TestAWaitWithoutAHolderPointsToALackOfCPU(t *testing.T) {
	for _, c := range []struct {
		kind         wait.Kind
		waited, held time.Duration
		hasNote      bool
	}{
		{wait.Mutex, 100 * time.Second, 3 * time.Second, true},
		{wait.Mutex, 100 * time.Second, 90 * time.Second, false},
		{wait.Mutex, time.Millisecond, 0, false},
		{wait.Pool, 100 * time.Second, 3 * time.Second, false},
	} {
		l := &summary.Lock{Lock: wait.Lock{Name: "mu", Kind: c.kind}}
		l.Acquired[wait.Exclusive] = summary.Histogram{c.waited: {Count: 1, Time: c.waited}}
		l.Holders = []summary.Share{{Place: summary.Place{Site: callsite.Site{Function: "main.add"}}, Time: c.held}}
		result := &gowaits.Result{Connected: true}
		result.Totals.Add(l)
		printed := string(Locks(result, 10).Top(10).Text())
		fixture.Equal(t, fmt.Sprint("a note for ", c), strings.Contains(printed, "lack of CPU"), c.hasNote)
		if c.hasNote {
			fixture.Contains(t, printed, "No holder is known for 97% of the wait time of the first lock.")
		}
	}
}
