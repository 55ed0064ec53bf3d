package report

import (
	"cmp"
	"maps"
	"slices"

	"go.opentelemetry.io/otel/attribute"

	"github.com/otelstatsgo/otelstats-go/internal/agent/process"
	"github.com/otelstatsgo/otelstats-go/internal/agent/runtimes"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/metrics"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/schema"
)

// detailedPerService is how many processes of one service get tables of their own. A server's workers are much alike.
const detailedPerService = 2

// Processes describes monitored processes. Its notes assume that the rankings are cut to top rows,
// and count the records that were dropped before.
func Processes(records []process.Record, dropped, top int) (out Report) {
	slices.SortFunc(records, worstFirst)
	services := serviceTable(records)
	if len(services.Rows) > 1 {
		out.Tables = append(out.Tables, services)
		out.note(slices.ContainsFunc(records, func(r process.Record) bool { return r.Peak > peakUsage(&r) }),
			"A service's peak bytes are those in use. A process's peak JIT memory includes all that it had committed.")
	}
	out.note(len(services.Rows) > top, "The table of services omits the best %d.", len(services.Rows)-top)
	out = Join(out, peaks(records, dropped, top), Report{Tables: waitTables(records)})

	detailed, omitted, byService, isWarned := 0, 0, make(map[string]int), make(map[string]bool)
	for i := range records {
		r := &records[i]
		if isThrashing(r) {
			out.note(!isWarned[r.Service], "Process %d keeps flushing its code cache for lack of space: it compiled "+
				"%.1f times what that holds. Raise -XX:ReservedCodeCacheSize.", r.PID, turnover(r))
			isWarned[r.Service] = true
		}
		switch {
		case !hasDetails(r):
		case detailed == top || byService[r.Service] == detailedPerService:
			omitted++
		default:
			detailed++
			byService[r.Service]++
			out.Tables = append(out.Tables, details(r)...)
		}
	}
	out.note(omitted > 0, "The details of %d more are omitted.", omitted)
	return out
}

// hasDetails is false for a process that has shown no more than whether its JIT is on.
func hasDetails(r *process.Record) bool {
	return len(r.Latest.Values) > 1 || len(r.Fullest.Values) > 1
}

// fullness returns the share of its limit that a process has used, or 0 if it has none.
func fullness(r *process.Record) float64 {
	used, _ := r.Fullest.Sum(schema.JITUsage)
	if limit, _ := r.Latest.Sum(schema.JITLimit); limit > 0 {
		return used / limit
	}
	return 0
}

// turnover returns how many times its limit a process has compiled while it was monitored, or 0 if it has no limit.
func turnover(r *process.Record) float64 {
	first, _ := r.First.Sum(schema.JITAllocated)
	latest, isKnown := r.Latest.Sum(schema.JITAllocated)
	if limit, _ := r.Latest.Sum(schema.JITLimit); limit > 0 && isKnown {
		return (latest - first) / limit
	}
	return 0
}

// isThrashing reports whether a process has compiled more than its code cache holds, and does so at least hourly.
func isThrashing(r *process.Record) bool { return turnover(r) > max(1, r.Monitored.Hours()) }

func worstFirst(a, b process.Record) int {
	aIsFull, _ := a.Latest.Sum(schema.JITFull)
	bIsFull, _ := b.Latest.Sum(schema.JITFull)
	return cmp.Or(
		cmp.Compare(bIsFull, aIsFull), cmp.Compare(fullness(&b), fullness(&a)),
		cmp.Compare(b.Peak, a.Peak), cmp.Compare(a.Process, b.Process),
	)
}

// serviceTable has each service in the place of its worst process.
func serviceTable(records []process.Record) Table {
	t := ranking("process.services", "Services, the nearest to its limit first", "Service", "Peak bytes", nil)
	index, isOn := make(map[string]int), make(map[string]bool)
	for i := range records {
		r := &records[i]
		if _, found := index[r.Service]; !found {
			index[r.Service] = len(t.Rows)
			t.Rows = append(t.Rows, serviceRow(r))
		}
		*t.Rows[index[r.Service]].Value += peakUsage(r)
		enabled, isKnown := r.Latest.Sum(schema.JITEnabled)
		isOn[r.Service] = isOn[r.Service] || enabled == 1 || !isKnown
	}
	for service, i := range index {
		if !isOn[service] {
			t.Rows[i].Name += " (its JIT is off)"
		}
	}
	return t
}

// peakUsage returns what a limit applies to: the bytes in use, or the committed ones if those are all that is known.
func peakUsage(r *process.Record) int64 {
	if used, isKnown := r.Fullest.Sum(schema.JITUsage); isKnown {
		return int64(used)
	}
	return r.Peak
}

func serviceRow(worst *process.Record) Row {
	r := row(worst.Service, Bytes, 0)
	if share := fullness(worst); share > 0 {
		r.Share = &share
	}
	if isFull, _ := worst.Latest.Sum(schema.JITFull); isFull == 1 {
		r.Name += " (full: it has stopped compiling)"
	}
	return r
}

// peaks ranks the processes by their peaks, and sums those, which need not have been at one time.
func peaks(records []process.Record, dropped, top int) (out Report) {
	var total int64
	byProcess := make(map[string]int64)
	for _, r := range records {
		byProcess[r.Process], total = r.Peak, metrics.Sum(total, r.Peak)
	}
	rows := ranked(byProcess, Bytes, 0)
	out.Tables = []Table{ranking("process.peak", "Peak JIT memory, as sampled", "Process", "Bytes", rows)}
	out.note(len(rows) > 1, "The peaks of %d processes add up to %d bytes.", len(rows), total)
	out.note(len(rows)+dropped > top, "The table omits the smallest %d.", len(rows)+dropped-top)
	return out
}

func details(r *process.Record) []Table {
	values := fixed("process.figures", r.Process+" of "+r.Service, "Total", valueRows(r)...)
	values.hasForeignTitle = true
	tables := []Table{values}
	if r.Latest.Seen != nil {
		tables = append(tables, seenTables(r.Latest.Seen)...)
	}
	if r.Fullest.Seen != nil {
		used, _ := r.Fullest.Sum(schema.JITUsage)
		tables = append(tables, ranking("process.functions", "Functions that held the most JIT memory",
			"Function", "Bytes", ranked(r.Fullest.Seen.Functions, Bytes, int64(used))))
	}
	return tables
}

// labels holds the words for the metrics that have better ones than their names.
var labels = map[*schema.Metric]string{
	schema.JITLimit:        "code cache limit, bytes",
	schema.JITUsage:        "in use at most, bytes",
	schema.TraceCount:      "traces then",
	schema.JITAllocated:    "ever compiled, bytes",
	schema.Compilations:    "compilations",
	schema.CompileFailures: "failed compilations",
	schema.CompileTime:     "compile time",
	schema.Invalidations:   "invalidations",
	schema.JITEnabled:      "the JIT is on",
	schema.JITFull:         "code cache full",
}

// valueRows gives each metric's sum, and below that its parts by each attribute.
// What a process holds is given as it was at its most, since a program frees much as it exits.
func valueRows(r *process.Record) (rows []Row) {
	limit, _ := r.Latest.Sum(schema.JITLimit)
	for _, m := range schema.Metrics {
		reading := &r.Latest
		if m.Kind == schema.UpDownCounter && m != schema.JITLimit {
			reading = &r.Fullest
		}
		sum, found := reading.Sum(m)
		if !found {
			continue
		}
		total := metricRow(cmp.Or(labels[m], m.Name), m, sum)
		if m == schema.JITUsage {
			total = total.of(int64(limit))
		}
		rows = append(rows, total)
		for _, key := range m.Attributes {
			parts := sumBy(reading, m, key)
			for _, part := range slices.Sorted(maps.Keys(parts)) {
				rows = append(rows, metricRow("  "+part, m, parts[part]).of(*total.Value))
			}
		}
	}
	return rows
}

func sumBy(reading *runtimes.Reading, m *schema.Metric, key attribute.Key) map[string]float64 {
	sums := make(map[string]float64)
	for _, v := range reading.Values {
		for _, kv := range v.Attrs {
			if v.Metric == m && kv.Key == key {
				sums[kv.Value.AsString()] += v.Value
			}
		}
	}
	return sums
}

func metricRow(label string, m *schema.Metric, value float64) Row {
	switch m.Unit {
	case "s":
		return row(label, Nanoseconds, nanoseconds(value))
	case "By":
		return row(label, Bytes, int64(value))
	}
	return row(label, Count, int64(value))
}

// seenTables are those of a pystats dump that can be had from outside.
func seenTables(seen *runtimes.Seen) []Table {
	memory := fixed("process.seen", "JIT memory of the traces that were seen", "Bytes")
	if seen.Sizes.Count() > 0 {
		memory.Rows = []Row{row("total", Bytes, seen.Sizes.Sum).of(seen.Sizes.Sum)}
	}
	for _, part := range slices.Sorted(maps.Keys(seen.Bytes)) {
		memory.Rows = append(memory.Rows, row(part, Bytes, seen.Bytes[part]).of(seen.Sizes.Sum))
	}
	return []Table{
		memory,
		histogram("process.seen_size", "Size of the traces that were seen", "Bytes up to", seen.Sizes.Buckets[:]),
		histogram("process.seen_length", "Length of the traces that were seen",
			"Micro-ops up to", seen.Lengths.Buckets[:]),
	}
}
