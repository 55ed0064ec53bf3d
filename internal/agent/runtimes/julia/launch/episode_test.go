package launch

import (
	"fmt"
	"testing"
	"time"

	"github.com/otelstatsgo/otelstats-go/internal/agent/runtimes"
	"github.com/otelstatsgo/otelstats-go/internal/agent/waitsampler"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/files/replay"
	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
	"github.com/otelstatsgo/otelstats-go/jitmetrics/juliatrace"
)

var origin = time.Now()

func at(ms float64) time.Time { return origin.Add(time.Duration(ms * float64(time.Millisecond))) }

// recorded is a Sink that describes what it receives.
type recorded []string

func (*recorded) Method(string, int64) {}

func (r *recorded) Compilation(c *replay.Compilation) {
	*r = append(*r, fmt.Sprint(c.Signature, " ", c.Level))
}

func (r *recorded) Wait(w *replay.CompileWait) {
	name := func(c *replay.Compilation) string {
		if c == nil {
			return "none"
		}
		return c.Signature
	}
	*r = append(*r, fmt.Sprint(name(w.Waiting), " waits for ", name(w.Holding)))
}

type compiled struct {
	name       string
	start, end float64
	linker     uint32
}

func TestEpisodes(t *testing.T) {
	const holds, waits, makes = runtimes.HoldingLock, runtimes.WaitingForLock, runtimes.MakingCode
	seen := func(thread int, state runtimes.ThreadState, method string, start, end float64) waitsampler.Phase {
		return waitsampler.Phase{Thread: runtimes.Thread{ID: thread, KernelID: uint32(thread), State: state, Method: method}, Start: at(start), End: at(end)}
	}
	for name, c := range map[string]struct {
		compiled []compiled
		phases   []waitsampler.Phase
		want     recorded
	}{
		"generators nest": {
			compiled: []compiled{{"leaf", 500, 505, 1}, {"middle", 300, 510, 1}, {"outer", 0, 515, 1}, {"next", 516, 520, 1}},
			want:     recorded{"leaf 2", "middle 1", "outer 0", "next 0"},
		},
		"another thread compiles during LLVM": {
			compiled: []compiled{{"small", 300, 310, 2}, {"huge", 0, 700, 1}},
			want:     recorded{"small 0", "huge 0"},
		},
		"another thread links the code of both": {
			compiled: []compiled{{"small", 300, 305, 2}, {"huge", 0, 700, 2}},
			phases:   []waitsampler.Phase{seen(1, holds, "", 0, 200), seen(1, makes, "huge", 200, 700)},
			want:     recorded{"small 0", "huge 0"},
		},
		"an unnamed thread is seen beside the linker": {
			compiled: []compiled{{"small", 300, 305, 2}, {"huge", 0, 700, 2}},
			phases:   []waitsampler.Phase{seen(1, holds, "", 0, 200)},
			want:     recorded{"small 0", "huge 0"},
		},
		"a start is too early": {
			compiled: []compiled{{"before", 2, 5, 1}, {"preempted", 0, 100, 1}},
			want:     recorded{"before 0", "preempted 0"},
		},
		"methods are linked together": {
			compiled: []compiled{{"a", 5, 100, 1}, {"b", 0, 100.2, 1}},
			want:     recorded{"a 0", "b 0"},
		},
		"a waiter has neither the holder's children nor a later waiter": {
			compiled: []compiled{{"inner", 500, 510, 1}, {"holder", 0, 1000, 2}, {"late", 300, 1010, 3}, {"early", 100, 1030, 4}},
			phases: []waitsampler.Phase{
				seen(3, waits, "late", 304, 998), seen(2, waits, "early", 97, 1012), seen(1, holds, "holder", 3, 998),
			},
			want: recorded{"inner 1", "holder 0", "late 0", "early 0", "late waits for holder", "early waits for holder"},
		},
		"a wait has no statement, and no one holder": {
			compiled: []compiled{{"a", 0, 300, 1}, {"b", 301, 600, 2}, {"c", 601, 900, 3}},
			phases: []waitsampler.Phase{
				seen(1, holds, "a", 0, 300), seen(1, holds, "b", 300, 600), seen(1, holds, "c", 600, 900),
				seen(2, waits, "d", 100, 890), seen(3, waits, "e", 880, 890),
			},
			want: recorded{"a 0", "b 0", "c 0", "none waits for none"},
		},
	} {
		var got recorded
		j := joiner{out: &got, unreadSince: origin}
		for _, m := range c.compiled {
			j.codeOf = func(string) (code, bool) { return code{loaded: at(m.end), linker: m.linker}, true }
			j.Statement(&juliatrace.Statement{Signature: m.name, Timed: true, Duration: at(m.end).Sub(at(m.start))})
		}
		j.addPhases(c.phases)
		j.endEpisode()
		fixture.Equal(t, name, got, c.want)
	}
}

func TestOldCodeGivesNoTime(t *testing.T) {
	var got recorded
	j := joiner{out: &got, unreadSince: at(5000), codeOf: func(string) (code, bool) { return code{loaded: at(0)}, true }}
	j.Statement(&juliatrace.Statement{Signature: "again", Timed: true, Duration: time.Millisecond})
	fixture.Equal(t, "what is passed on at once", got, recorded{"again 0"})
}
