package dashboard

import (
	"fmt"
	"strings"
)

type kind int

const (
	graph   kind = iota // over time
	ranking             // bars of the latest values in the time range
	heatmap             // one for each jit.source
	table               // a row for each service instance, and a column for each query
)

type query struct {
	legend, expr string
	exemplars    bool
	classic      bool   // buckets of a heatmap
	unit         string // of a table's column
}

type panel struct {
	kind               kind
	title, unit, about string
	queries            []query
}

type row struct {
	title  string
	panels []panel
}

// of selects a metric for the dashboard's variables.
func of(metric string, matchers ...string) string {
	return metric + "{" + strings.Join(append([]string{`job=~"$service"`, `instance=~"$instance"`}, matchers...), ", ") + "}"
}

func rate(selector string) string { return "rate(" + selector + "[$__rate_interval])" }

// latest keeps a one-shot export in view for the whole time range. Prometheus would drop it after five minutes.
func latest(selector string) string { return "last_over_time(" + selector + "[$__range])" }

// rateOrTotal falls back on the running total for a series with a single point, which has no rate.
func rateOrTotal(selector string) string { return "(" + rate(selector) + " or " + selector + ")" }

func sum(by, expr string) string { return "sum by (" + by + ") (" + expr + ")" }

// quantile covers exponential and explicit buckets, which is what plain Register gives.
func quantile(q float64, metric, by, legend string) []query {
	legend = fmt.Sprintf("p%g %s", 100*q, legend)
	return []query{
		{legend: legend, exemplars: true, expr: fmt.Sprintf("histogram_quantile(%g, %s)", q, sum(by, rateOrTotal(of(metric))))},
		{legend: legend, exemplars: true, expr: fmt.Sprintf("histogram_quantile(%g, %s)", q, sum(by+", le", rateOrTotal(of(metric+"_bucket"))))},
	}
}

// total is a histogram's sum, from either kind of buckets.
func total(metric, by string) string {
	return sum(by, "histogram_sum("+latest(of(metric))+") or "+latest(of(metric+"_sum")))
}

func top(expr string) string { return "sort_desc(topk(10, " + expr + "))" }

func one(legend, expr string) []query { return []query{{legend: legend, expr: expr}} }

const (
	waits     = "lock_wait_duration_seconds"
	compiles  = "jit_compile_duration_seconds"
	allocated = "jit_memory_allocated_bytes_total"

	byJIT, jitLegend   = "jit_name, jit_source", "{{jit_name}} ({{jit_source}})"
	bySite, siteLegend = "alloc_source, code_function_name, code_line_number", "{{code_function_name}}:{{code_line_number}} ({{alloc_source}})"
	inSource           = `jit_source=~"$source"`

	// Containers repeat pids, so only the instance tells replicas apart.
	byInstance, instanceLegend = "job, instance", "{{job}} {{instance}}"
)

// running is the number of processes in each watched service that has not ended.
var running = "(" + sum(byInstance, of("jit_process_count")) + " > 0)"

func whileRunning(expr string) string { return expr + " and on (" + byInstance + ") " + running }

// resourceLabels are the labels of target_info that the table shows, with their headings.
var resourceLabels = [][2]string{
	{"host_name", "Host"}, {"container_id", "Container"},
	{"k8s_namespace_name", "Namespace"}, {"k8s_pod_name", "Pod"},
	{"process_runtime_name", "Runtime"}, {"process_runtime_version", "Version"},
}

// described adds those labels. A resource that has changed has two series for a while, and the later one counts.
func described(expr string) string {
	var labels []string
	for _, column := range resourceLabels {
		labels = append(labels, column[0])
	}
	newest := "topk by (" + byInstance + ") (1, timestamp(" + of("target_info") + "))"
	return expr + " * on (" + byInstance + ") group_left (" + strings.Join(labels, ", ") + ") (" + newest + " > bool 0)"
}

var shareOfLimit = of("jit_memory_usage_bytes") + " / (" + of("jit_memory_limit_bytes") + " > 0)"

var rows = []row{
	{"Services", []panel{
		{table, "Services with a JIT", "short", "One row for each running instance that run, attach or the receiver watches. An empty cell is a figure that its runtime does not tell.", []query{
			{legend: "Processes", unit: "short", expr: described(running)},
			{legend: "JIT on", unit: "bool_yes_no", expr: whileRunning("min by (" + byInstance + ") (" + of("jit_enabled") + ")")},
			{legend: "JIT memory", unit: "bytes", expr: whileRunning(sum(byInstance, of("jit_memory_usage_bytes", `jit_source="procmaps"`)))},
			{legend: "Share of the limit", unit: "percentunit", expr: whileRunning("max by (" + byInstance + ") (" + shareOfLimit + ")")},
			{legend: "Compilations a second", unit: "short", expr: whileRunning(sum(byInstance, rate(of("jit_compilations_total", `jit_source=~"hotspot|juliatrace"`))))},
		}},
	}},
	{"Locks and pools", []panel{
		{graph, "Wait quantiles", "s", "Of the acquisitions that had to wait. Each dot is an exemplar: it opens that wait's trace.",
			append(quantile(0.99, waits, "lock_name", "{{lock_name}}"), quantile(0.5, waits, "lock_name", "{{lock_name}}")...)},
		{ranking, "Worst locks", "s", "Time spent waiting, since each process began.", one("{{lock_name}}", top(total(waits, "lock_name")))},
		{ranking, "Who keeps others waiting", "s", "Wait time by the caller that held the lock, since each process began. It needs no trace.",
			one("{{lock_name}}: {{code_function_name}}", top(sum("lock_name, code_function_name", latest(of("lock_holder_wait_time_seconds_total")))))},
		{graph, "Waiting now", "short", "Goroutines that wait at the time of each export.", one("{{lock_name}}", sum("lock_name", of("lock_waiter_count")))},
		{graph, "Oldest wait in progress", "s", "A line that keeps rising is a deadlock. Search Jaeger for the operation lock.stuck.", one("{{lock_name}}", "max by (lock_name) ("+of("lock_wait_oldest_seconds")+")")},
		{graph, "Waiting for all Go locks", "short", "Go's estimate of the seconds of waiting per second, for any lock. It samples one wait in eight.", one("{{job}}", sum("job", rate(of("lock_process_wait_time_seconds_total"))))},
		{ranking, "Wait time by unlocking site", "s", "From Go's mutex profile. It needs WithMutexProfile.",
			one("{{code_function_name}}", top(sum("code_function_name", latest(of("lock_site_wait_time_seconds_total")))))},
	}},
	{"JIT", []panel{
		{graph, "Memory in use", "bytes", "Of each instance. Forked workers each repeat the pages that they share.",
			one(jitLegend+" "+instanceLegend, sum(byJIT+", "+byInstance, of("jit_memory_usage_bytes")))},
		{graph, "Share of the limit", "percentunit", "Of a JVM's code cache. Near the top, it stops compiling.",
			one(instanceLegend+" {{process_pid}}", shareOfLimit)},
		{graph, "JIT on", "short", "1 if it is on and 0 if it is off, for the runtimes that tell.",
			one(jitLegend+" "+instanceLegend, whileRunning("min by ("+byJIT+", "+byInstance+") ("+of("jit_enabled")+")"))},
		{ranking, "Memory allocated, by type", "bytes", "Freed memory is part of what was allocated.", []query{
			{legend: jitLegend + " {{jit_memory_type}}", expr: sum(byJIT+", jit_memory_type", latest(of(allocated)))},
			{legend: jitLegend + " freed", expr: sum(byJIT, latest(of("jit_memory_freed_bytes_total")))},
		}},
		{ranking, "Padding share", "percentunit", "Of the memory allocated, where the source tells padding apart.",
			one(jitLegend, sum(byJIT, latest(of(allocated, `jit_memory_type="padding"`)))+" / ("+sum(byJIT, latest(of(allocated)))+" > 0)")},
		{graph, "Compile duration", "s", "With lock waits and nested compilations.", quantile(0.99, compiles, byJIT, jitLegend)},
		{ranking, "Compile time", "s", "Summed over threads. A trace's total includes nested compilations twice; the probe's does not.", []query{
			{legend: jitLegend, expr: total(compiles, byJIT)},
			{legend: jitLegend, expr: sum(byJIT, latest(of("jit_compile_time_seconds_total")))},
		}},
		{ranking, "Compilations", "short", "Finished, and in flight at the latest export.", []query{
			{legend: jitLegend, expr: sum(byJIT, latest(of("jit_compilations_total")))},
			{legend: jitLegend + " in flight", expr: sum(byJIT, latest(of("jit_compile_active")))},
		}},
		{heatmap, "Trace size: $source", "bytes", "All the units compiled so far, by size.", []query{
			{expr: sum("jit_source", of("jit_trace_size_bytes", inSource))},
			{expr: sum("jit_source, le", of("jit_trace_size_bytes_bucket", inSource)), legend: "{{le}}", classic: true},
		}},
	}},
	{"Samplers and allocation sites", []panel{
		{graph, "Fullest buffer", "percentunit", "The used part of the fullest thread's buffer.", one("{{sampler_name}}", "max by (sampler_name) ("+of("sampler_buffer_utilization_ratio")+")")},
		{graph, "Buffer memory", "bytes", "Of all threads.", []query{
			{legend: "{{sampler_name}} used", expr: sum("sampler_name", of("sampler_buffer_usage_bytes"))},
			{legend: "{{sampler_name}} limit", expr: sum("sampler_name", of("sampler_buffer_limit_bytes"))},
		}},
		{graph, "Buffers that refuse samples", "short", "Julia's stays full until it is cleared.", one("{{sampler_name}}", sum("sampler_name", of("sampler_buffer_full")))},
		{ranking, "Samples", "short", "Stored and dropped, since each process began.",
			one("{{sampler_name}} {{sampler_outcome}}", sum("sampler_name, sampler_outcome", latest(of("sampler_samples_total"))))},
		{ranking, "Top retained sites", "bytes", "Each site's latest figure in the time range.", one(siteLegend, top(sum(bySite, latest(of("alloc_site_retained_bytes")))))},
		{ranking, "Top allocation sites", "short", "Objects, since each process began.", one(siteLegend, top(sum(bySite, latest(of("alloc_site_allocations_total")))))},
	}},
	{"Losses in otelstats", []panel{
		{graph, "Spans dropped", "short", "Running totals, by cause.", one("{{otelstats_source}} {{error_type}}", sum("otelstats_source, error_type", of("otelstats_spans_dropped_total")))},
		{graph, "Errors", "short", "Running totals of unreadable input and failed exports.", one("{{otelstats_source}} {{error_type}}", sum("otelstats_source, error_type", of("otelstats_errors_total")))},
	}},
}
