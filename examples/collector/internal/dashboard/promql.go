package dashboard

import (
	"fmt"
	"strings"
)

// Containers repeat pids, so only the instance tells replicas apart.
const (
	byInstance, instanceLegend = "job, instance", "{{job}} {{instance}}"
	byService, serviceLegend   = "job, service_version", "{{job}} {{service_version}}"
)

// of selects a metric for the dashboard's variables.
func of(metric string, matchers ...string) string {
	all := append([]string{`job=~"$service"`, `instance=~"$instance"`}, matchers...)
	return metric + "{" + strings.Join(all, ", ") + "}"
}

func sum(by, expr string) string     { return "sum by (" + by + ") (" + expr + ")" }
func highest(by, expr string) string { return "max by (" + by + ") (" + expr + ")" }
func top(expr string) string         { return "sort_desc(topk(10, " + expr + "))" }
func rate(selector string) string    { return "rate(" + selector + "[$__rate_interval])" }

// latest keeps a one-shot export in view for the whole time range. Prometheus would drop it after five minutes.
func latest(selector string) string { return "last_over_time(" + selector + "[$__range])" }

// rateOrTotal falls back on the running total for a series with a single point, which has no rate.
func rateOrTotal(selector string) string { return "(" + rate(selector) + " or " + selector + ")" }

// rateFromStart counts a series' first point too, which rate leaves out. That is where a JIT does most of its work.
// The function turns each point into a number, and is empty for a counter.
func rateFromStart(function, selector string) string {
	now := function + "(" + selector + ")"
	before := function + "(last_over_time(" + selector + "[1h] offset $__rate_interval))"
	return fmt.Sprintf("(%s - %s >= 0 or %[1]s) / $__rate_interval", now, before)
}

// growth is how far a series is above its lowest point of the last quarter of an hour.
func growth(selector string) string { return selector + " - min_over_time(" + selector + "[15m])" }

// histogramSum takes either kind of buckets.
func histogramSum(metric string) string {
	return "histogram_sum(" + latest(of(metric)) + ") or " + latest(of(metric+"_sum"))
}

// running is the number of processes in each watched service that has not ended.
var running = "(" + sum(byInstance, of("jit_process_count")) + " > 0)"

func whileRunning(expr string) string { return expr + " and on (" + byInstance + ") " + running }

// A resource that has changed has two series of target_info for a while. These have one for each instance.
var (
	newestResource = "(topk by (" + byInstance + ") (1, timestamp(" + of("target_info") + ")) > bool 0)"
	// lastResource also has the instances that have ended.
	lastResource = fmt.Sprintf("(%s or on (%s) topk by (%[2]s) (1, %s))",
		newestResource, byInstance, latest(of("target_info")))
)

func described(expr, labels, resource string) string {
	return fmt.Sprintf("(%s) * on (%s) group_left (%s) %s", expr, byInstance, labels, resource)
}

// versioned adds each instance's service.version. One that has no target_info stays as it is.
func versioned(expr string) string {
	return fmt.Sprintf("%s or on (%s) (%s)", described(expr, "service_version", lastResource), byInstance, expr)
}

// sumByService keeps the given labels too.
func sumByService(labels, expr string) string { return sum(byService+", "+labels, versioned(expr)) }

func highestByJIT(expr string) string { return highest(byService+", "+byJIT, versioned(expr)) }
