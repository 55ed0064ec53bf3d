// Package injected starts the wait engine in a program that knows nothing of otelstats.
//
// No package imports it. An instrumented build compiles it at link time, against the program's own packages.
// So it may use only the standard library, and what the SDK of OpenTelemetry v1.20 brings with it.
//
// The engine starts when the program makes its first provider, or at once under "otelstats run".
// It never handles a signal.
package injected

import "github.com/otelstatsgo/otelstats-go/internal/plugin/wait/summary"

// enabledByDefault is set by the linker: "false" in a test binary, and "true" in any other program.
var enabledByDefault string

func init() {
	if enabledByDefault != "" {
		inject(enabledByDefault == "true" || summary.Asked())
	}
}
