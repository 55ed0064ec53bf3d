//go:generate go tool -modfile internal/tools/go.mod mdatagen metadata.yaml

// The agent builds the metrics, so of mdatagen's output only the status and the pages are kept.
//go:generate sh -c "cd internal/metadata && rm -r generated_config* generated_metrics* testdata"

// Package otelstatsreceiver is a receiver for the OpenTelemetry Collector. It finds the processes with a JIT on a host,
// as "otelstats attach --all" does, and follows dumps, traces and profiles, as "otelstats export --follow" does.
package otelstatsreceiver
