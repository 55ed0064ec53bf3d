// Package otelstats exports lock waits, JIT memory and profiler health through OpenTelemetry.
//
// A program that has an OpenTelemetry pipeline calls [Register]. One that has none calls [Start], which
// builds one from the standard OTEL_* variables. Either reports every lock from package lockwait, every
// recorder from jitmetrics, and every buffer and tracer from sampler, whenever those were made.
//
// To see waits for plain sync locks in any package, build the program with "otelstats go build".
//
// Where the pipeline is built, two additions are optional. [Views] makes the histograms exponential.
// [NewProducer] carries the histograms that CPython has counted itself.
//
// The plugin never returns an error to a metric reader, since that would cancel the program's whole
// export. It tells [go.opentelemetry.io/otel.Handle], and counts the failure in otelstats.errors.
package otelstats
