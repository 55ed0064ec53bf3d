package report

import (
	"slices"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/files"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/files/replay"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/metrics"
	"github.com/otelstatsgo/otelstats-go/jitmetrics/juliatrace"
	"github.com/otelstatsgo/otelstats-go/jitmetrics/perfmap"
	"github.com/otelstatsgo/otelstats-go/jitmetrics/pystats"
	"github.com/otelstatsgo/otelstats-go/sampler/vernier"
)

// A Summary keeps what a report needs, of files or of a running Julia. The zero value is empty.
// It is not safe for concurrent use.
type Summary struct {
	dumps    pystats.Stats
	julia    compilations
	profiles profiles
	code     metrics.Histogram
	largest  leaders // of the code
}

// Open implements [files.Sink]. A Summary takes the items of all inputs alike.
func (s *Summary) Open(*files.Input) files.Items { return s }

// Dump implements [files.Items].
func (s *Summary) Dump(dump *pystats.Stats) { s.dumps.Add(*dump) }

// Statement implements [files.Items].
func (s *Summary) Statement(statement *juliatrace.Statement) { s.julia.add(statement) }

// Profile implements [files.Items].
func (s *Summary) Profile(p *vernier.Profile) { s.profiles.add(p) }

// Code implements [files.Items].
func (s *Summary) Code(_ string, entry *perfmap.Entry) {
	s.code.Record(entry.Size)
	s.largest.offer(entry.Name, entry.Size)
}

// Compilation adds a compilation of a running Julia.
func (s *Summary) Compilation(c *replay.Compilation) { s.julia.add(&c.Statement) }

// Method adds the machine code of one of its methods.
func (s *Summary) Method(signature string, bytes int64) {
	s.julia.methods.add(1, bytes)
	s.julia.largest.offer(signature, bytes)
}

// Wait adds one of its waits for the compiler.
func (s *Summary) Wait(w *replay.CompileWait) { s.julia.addWait(w) }

// Close implements [files.Items].
func (*Summary) Close() {}

// Report returns the tables, in full. Torn is the number of Julia statements that were truncated or interleaved.
func (s *Summary) Report(torn int) Report {
	return Report{Tables: slices.Concat(s.dumpTables(), s.julia.tables(torn), s.profiles.tables(), s.codeTables())}
}

func (s *Summary) dumpTables() []Table {
	d := s.dumps
	if d.Dumps == 0 {
		return nil
	}
	totals := fixed("pystats.totals", "CPython", "Count", row("dumps", Count, int64(d.Dumps)))
	if sizes := d.Histograms[pystats.TraceSize]; sizes != nil {
		totals.Rows = append(totals.Rows, row("traces compiled", Count, sizes.Count()))
	}
	type named struct {
		name string
		key  pystats.Key
	}
	for _, c := range []named{
		{"optimization attempts", pystats.OptimizationAttempts}, {"traces created", pystats.TracesCreated},
		{"traces executed", pystats.TracesExecuted}, {"executors invalidated", pystats.ExecutorsInvalidated},
	} {
		if n, ok := d.Counters[c.key]; ok {
			totals.Rows = append(totals.Rows, row(c.name, Count, n))
		}
	}

	memory := fixed("pystats.memory", "CPython JIT memory", "Bytes")
	total := d.Counters[pystats.Total]
	for _, c := range []named{
		{"total", pystats.Total}, {"code", pystats.Code}, {"trampoline", pystats.Trampoline},
		{"data", pystats.Data}, {"padding", pystats.Padding}, {"freed", pystats.Freed},
	} {
		if c.key == pystats.Freed && d.Other() > 0 {
			memory.Rows = append(memory.Rows, row("other", Bytes, d.Other()).of(total))
		}
		if n, ok := d.Counters[c.key]; ok {
			memory.Rows = append(memory.Rows, row(c.name, Bytes, n).of(total))
		}
	}

	tables := []Table{totals, memory}
	add := func(id, title, bound string, key pystats.Key) {
		if buckets := d.Histograms[key]; buckets != nil {
			tables = append(tables, histogram("pystats."+id, "CPython "+title, bound+" up to", buckets[:]))
		}
	}
	add("trace_size", "trace size", "Bytes", pystats.TraceSize)
	add("trace_length", "trace length", "Micro-ops", pystats.TraceLength)
	add("optimized_trace_length", "optimized trace length", "Micro-ops", pystats.OptimizedTraceLength)
	add("trace_run_length", "trace run length", "Micro-ops", pystats.TraceRunLength)
	return tables
}

func (s *Summary) codeTables() []Table {
	if s.code.Count() == 0 {
		return nil
	}
	buckets := s.code.Buckets
	buckets[0] += s.code.Zeros
	return []Table{
		fixed("perfmap.totals", "Perf maps", "Total",
			row("entries", Count, int64(s.code.Count())), row("bytes", Bytes, s.code.Sum)),
		histogram("perfmap.size", "Perf map entry size", "Bytes up to", buckets[:]),
		ranking("perfmap.largest", "Largest perf map entries", "Entry", "Bytes", s.largest.rows(Bytes)),
	}
}
