package report

import (
	"fmt"
	"testing"
	"time"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/files/replay"
	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
	"github.com/otelstatsgo/otelstats-go/jitmetrics/juliatrace"
)

func TestASumKeepsALateLeader(t *testing.T) {
	var s Summary
	addWait := func(holder string, d time.Duration) {
		w := &replay.CompileWait{Holding: new(replay.Compilation)}
		w.End, w.Holding.Signature = w.Start.Add(d), holder
		s.Wait(w)
	}
	for i := range 3 * MaxRanked {
		addWait(fmt.Sprint(i), 100)
	}
	for range 1000 {
		addWait("late", 90)
	}
	s.Statement(new(juliatrace.Statement))
	tables := s.Report(0).Top(1).Tables
	fixture.Equal(t, "the holders", tables[len(tables)-1].Rows, []Row{row("late", Nanoseconds, 90_000)})
}
