//go:generate go tool -modfile internal/tools/go.mod mdatagen metadata.yaml

// Package otelstatsreceiver is a receiver for the OpenTelemetry Collector. It finds the processes with a JIT on a host,
// as "otelstats attach --all" does, and follows dumps, traces and profiles, as "otelstats export --follow" does.
package otelstatsreceiver
