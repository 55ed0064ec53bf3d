// Package instrumented measures the overhead of instrumentation. "make bench" builds these benchmarks twice, with go
// and with "otelstats go", and alternates the two. Their times are the CPU time of the whole process.
package instrumented
