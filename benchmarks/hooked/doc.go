// Package hooked measures what the hook costs. "make bench" builds these benchmarks twice, with go and with
// "otelstats go", and runs the two in turn. Their times are the CPU time of the whole process.
package hooked
