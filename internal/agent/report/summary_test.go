package report_test

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/otelstatsgo/otelstats-go/internal/agent/report"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/files"
	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
)

func summarize(t *testing.T, path string) report.Report {
	var summary report.Summary
	reader := &files.Reader{
		Sink:    &summary,
		Note:    func(error) {},
		Problem: func(_ string, err error) { t.Error(err) },
	}
	reader.Read(t.Context(), []string{path})
	return summary.Report(reader.Tally().Torn)
}

// tables is a report's rows, by table.
type tables map[string][]report.Row

func byID(r report.Report) tables {
	all := make(tables)
	for _, table := range r.Top(report.MaxRanked).Tables {
		all[table.ID] = table.Rows
	}
	return all
}

// absent is the value of a row that the report lacks. No value is negative.
const absent = -1

func (ts tables) row(id, name string) report.Row {
	if i := slices.IndexFunc(ts[id], func(r report.Row) bool { return r.Name == name }); i >= 0 {
		return ts[id][i]
	}
	return report.Row{Value: new(int64(absent))}
}

func (ts tables) value(id, name string) int64 { return *ts.row(id, name).Value }

// orNone is value for a row that the report omits where the input has no such thing.
func (ts tables) orNone(id, name string) int64 { return max(ts.value(id, name), 0) }

func percent(r report.Row) string {
	if r.Share == nil {
		return ""
	}
	return fmt.Sprintf("%.1f%%", 100**r.Share)
}

func TestReportOfDumps(t *testing.T) {
	for _, c := range fixture.Dumps(t) {
		t.Run(c.Name, func(t *testing.T) {
			r := byID(summarize(t, c.Path))
			for name, bytes := range c.Bytes {
				fixture.Equal(t, name, r.value("pystats.memory", name), bytes)
			}
			for name, ratio := range c.Ratios {
				fixture.Equal(t, name, percent(r.row("pystats.memory", name)), ratio)
			}
			for name, n := range map[string]int64{
				"dumps": int64(max(c.Files, c.Dumps)), "traces compiled": c.TraceCount, "traces created": c.TracesCreated, "traces executed": c.TracesExecuted,
				"optimization attempts": c.OptimizationAttempts, "executors invalidated": c.ExecutorsInvalidated,
			} {
				fixture.Equal(t, name, r.value("pystats.totals", name), n)
			}
			for id, buckets := range map[string][]fixture.Bucket{
				"trace_size": c.TraceSize, "trace_length": c.TraceLength, "optimized_trace_length": c.OptimizedTraceLength, "trace_run_length": c.TraceRunLength,
			} {
				var got, want []string
				for _, row := range r["pystats."+id] {
					got = append(got, fmt.Sprint(row.Name, " ", *row.Value, " ", percent(row)))
				}
				for _, b := range buckets {
					want = append(want, fmt.Sprint(b.LE, " ", b.Count, " ", b.Ratio))
				}
				fixture.Equal(t, id, got, want)
			}
		})
	}
}

func TestReportOfTraces(t *testing.T) {
	for _, c := range fixture.Traces(t) {
		t.Run(c.Name, func(t *testing.T) {
			r := byID(summarize(t, c.Path))
			for name, n := range map[string]int64{
				"statements": c.Statements, "distinct signatures": c.Distinct, "timed": c.Timed, "recompilations": c.Recompiles,
				"nested": c.Levelled + c.Tagged, "waited for the lock": c.Waits, "constant returns": c.ConstReturn,
			} {
				fixture.Equal(t, name, r.orNone("julia.counts", name), n)
			}
			times := map[string]float64{"total, inclusive": c.TotalMS, "waiting for the lock": c.WaitMS, "recompiling": c.RecompileMS}
			if c.Levelled+c.Tagged > 0 {
				times["total, nested counted once"] = c.NotNestedMS
			}
			for name, ms := range times {
				fixture.Near(t, name, float64(r.orNone("julia.time", name))/1e6, ms, 1e-6)
			}
			for id, first := range map[string]fixture.Timing{"julia.slowest": c.Slowest, "julia.longest_waits": c.LongestWait} {
				if first.MS > 0 {
					fixture.Near(t, id, float64(*r[id][0].Value)/1e6, first.MS, 1e-6)
					fixture.Equal(t, id, strings.HasPrefix(first.Signature, strings.TrimSuffix(r[id][0].Name, "…")), true)
				}
			}
		})
	}
}

func TestReportOfProfiles(t *testing.T) {
	for _, c := range fixture.Profiles(t) {
		if c.Mode == "retained" {
			c.Weight = 0
		}
		r := byID(summarize(t, c.Path))
		for name, n := range map[string]int64{
			"samples": c.Weight, "allocation samples": c.AllocationSamples, "GVL stalls": c.Stalls.Count, "GC pauses": c.GCPauses.Count,
			"retained bytes": c.RetainedBytes, "retained objects": c.RetainedObjects,
		} {
			fixture.Equal(t, c.Name+": "+name, r.orNone("vernier.totals", name), n)
		}
	}
}

func TestSlowestAmongMany(t *testing.T) {
	var trace []byte
	for i := range 10_000 {
		trace = fmt.Appendf(trace, "#= %d.0 ms =# precompile(Tuple{F%[1]d})\n", i*7919%10_000)
	}
	rows := byID(summarize(t, fixture.Write(t, filepath.Join(t.TempDir(), "trace"), trace)).Top(1000))["julia.slowest"]
	fixture.Equal(t, "first and last", []string{rows[0].Name, rows[999].Name}, []string{"Tuple{F9999}", "Tuple{F9000}"})
}

func TestComparisonOrdersBucketsAndKeepsAbsentApartFromZero(t *testing.T) {
	save := func(body string) string {
		return fixture.Write(t, filepath.Join(t.TempDir(), "dump"), []byte("opcode[BINARY_SLICE].specializable : 1\n"+body+"Rare event (watched_globals_modification): 0\n"))
	}
	base, head := save("Trace length[64]: 3\n"), save("Trace length[8]: 2\nJIT total memory size: 5\n")
	r := byID(report.Compare(summarize(t, base), summarize(t, head)))
	var got []string
	for _, row := range r["pystats.trace_length"] {
		got = append(got, fmt.Sprint(row.Name, ":", *row.Change))
	}
	fixture.Equal(t, "changes", got, []string{"8:2", "16:0", "32:0", "64:-3"})
	fixture.Equal(t, "a base that is absent", r.row("pystats.memory", "total").Change, nil)
}
