package report

import (
	"hash/maphash"
	"time"

	"github.com/otelstatsgo/otelstats-go/internal/agent/runtimes/julia/launch"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/emit"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/files/replay"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/text"
	"github.com/otelstatsgo/otelstats-go/jitmetrics/juliatrace"
)

const (
	// MaxRanked is the most rows that a ranking of Julia's methods holds.
	MaxRanked = 1000
	// maxDistinct is the number of signatures past which they are no longer counted, to keep memory flat.
	maxDistinct = 100_000
)

// compilations is the sum of Julia traces. Times are in nanoseconds.
type compilations struct {
	statements, constant                 int64
	timed, outermost, recompiled, waited amount
	hasNesting, hasRecompile, hasWait    bool

	seed             maphash.Seed
	distinct         map[uint64]time.Duration // the longest time of each signature, by its hash
	slowest, longest leaders

	// These are known only of a Julia that is running.
	methods amount
	largest leaders
	holders map[string]int64 // the waits that each signature caused. All are kept, since any may yet lead.
}

func (c *compilations) add(s *juliatrace.Statement) {
	c.statements++
	c.hasNesting = c.hasNesting || s.HasLevel || s.Nested
	c.hasRecompile = c.hasRecompile || s.HasRecompile
	c.hasWait = c.hasWait || s.HasWait
	if s.Timed {
		c.timed.add(1, int64(s.Duration))
	}
	if !s.Nested {
		c.outermost.add(1, int64(s.Duration))
	}
	if s.Recompile {
		c.recompiled.add(1, int64(s.Duration))
	}
	if s.ConstReturn {
		c.constant++
	}
	if s.Wait > 0 {
		c.waited.add(1, int64(s.Wait))
		c.longest.offer(s.Signature, int64(s.Wait))
	}

	if c.distinct == nil {
		c.seed, c.distinct = maphash.MakeSeed(), make(map[uint64]time.Duration)
	}
	if len(c.distinct) <= maxDistinct {
		hash := maphash.String(c.seed, s.Signature)
		if best, seen := c.distinct[hash]; seen && s.Duration <= best {
			return
		}
		c.distinct[hash] = s.Duration
	}
	c.slowest.offer(s.Signature, int64(s.Duration))
}

func (c *compilations) addWait(w *replay.CompileWait) {
	waited := int64(w.End.Sub(w.Start))
	if w.Waiting != nil {
		c.longest.offer(w.Waiting.Signature, waited)
	}
	if c.holders == nil {
		c.holders = make(map[string]int64)
	}
	if w.Holding != nil {
		c.holders[text.Cut(w.Holding.Signature, emit.MaxSignature)] += waited
	}
}

func (c *compilations) tables(torn int) []Table {
	if c.statements == 0 && torn == 0 {
		return nil
	}
	counts := fixed("julia.counts", "Julia compilations", "Count")
	times := fixed("julia.time", "Julia compile time, summed over threads", "Time")
	put := func(t *Table, known bool, r Row) {
		if known {
			t.Rows = append(t.Rows, r)
		}
	}
	put(&counts, true, row("statements", Count, c.statements))
	put(&counts, len(c.distinct) <= maxDistinct, row("distinct signatures", Count, int64(len(c.distinct))))
	put(&counts, true, row("timed", Count, c.timed.count).of(c.statements))
	put(&counts, c.hasRecompile, row("recompilations", Count, c.recompiled.count).of(c.statements))
	put(&counts, c.hasNesting, row("nested", Count, c.statements-c.outermost.count).of(c.statements))
	put(&counts, c.hasWait, row("waited for the lock", Count, c.waited.count).of(c.statements))
	put(&counts, c.constant > 0, row("constant returns", Count, c.constant).of(c.statements))
	put(&counts, torn > 0, row("torn, not counted", Count, int64(torn)))

	put(&counts, c.methods.count > 0, row("methods with machine code", Count, c.methods.count))
	put(&counts, c.methods.count > 0, row("bytes of that code", Bytes, c.methods.total))

	// A stock Julia's trace does not mark nesting, so a nested compilation's time is also in its parent's.
	put(&times, c.timed.count > 0, row("total, inclusive", Nanoseconds, c.timed.total))
	put(&times, c.timed.count > 0 && c.hasNesting, row("total, nested counted once", Nanoseconds, c.outermost.total))
	put(&times, c.hasWait, row("waiting for the lock", Nanoseconds, c.waited.total).of(c.outermost.total))
	put(&times, c.hasWait, row("working", Nanoseconds, max(c.outermost.total-c.waited.total, 0)).of(c.outermost.total))
	put(&times, c.timed.count > 0 && c.hasRecompile,
		row("recompiling", Nanoseconds, c.recompiled.total).of(c.timed.total))

	return []Table{
		counts, times,
		ranking("julia.slowest", "Slowest methods", "Signature", "Time", c.slowest.rows(Nanoseconds)),
		ranking("julia.largest", "Largest methods", "Signature", "Bytes", c.largest.rows(Bytes)),
		ranking("julia.longest_waits", "Longest waits for the codegen lock", "Signature", "Wait",
			c.longest.rows(Nanoseconds)),
		ranking("julia.holders", "Methods that other threads waited for", "Signature", "Wait",
			ranked(c.holders, Nanoseconds, 0)),
	}
}

// JuliaProbe describes the values of the probe inside a Julia, which are nil if it had none.
func JuliaProbe(s *launch.Summary) Report {
	if s == nil {
		return Report{}
	}
	rows := []Row{row("JIT bytes", Bytes, s.JITBytes), row("compile time", Nanoseconds, s.CompileNanoseconds)}
	if s.Limit > 0 {
		peak := "profile buffer, peak bytes"
		if s.Filled {
			peak += " (full: samples were lost)"
		}
		rows = append(rows,
			row("profile buffer, bytes", Bytes, s.Limit),
			row(peak, Bytes, s.PeakUsage).of(s.Limit),
			row("profile samples", Count, s.Samples),
		)
	}
	return Report{Tables: []Table{fixed("julia.probe", "Julia", "Total", rows...)}}
}

// leaders keeps the highest value of each of the top names. The zero value is empty.
type leaders struct {
	best  map[string]int64
	floor int64 // what a newcomer must beat
}

func (l *leaders) offer(name string, value int64) {
	if value <= l.floor {
		return
	}
	if l.best == nil {
		l.best = make(map[string]int64)
	}
	name = text.Cut(name, emit.MaxSignature)
	l.best[name] = max(l.best[name], value)
	if len(l.best) >= 2*MaxRanked {
		rows := l.rows(Count)
		clear(l.best)
		for _, r := range rows {
			l.best[r.Name], l.floor = *r.Value, *r.Value
		}
	}
}

func (l *leaders) rows(unit Unit) []Row {
	rows := ranked(l.best, unit, 0)
	return rows[:min(len(rows), MaxRanked)]
}
