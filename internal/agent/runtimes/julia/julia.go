// Package julia samples the waits for a stock Julia's compiler from outside, which needs its symbols and its DWARF.
// Its mappings do not reflect its JIT, so package launch gets the other metrics by adding to its command line.
package julia

import (
	"regexp"

	"github.com/otelstatsgo/otelstats-go/internal/agent/runtimes"
)

// Runtime describes Julia.
var Runtime = &runtimes.Runtime{
	Name:          "julia",
	Product:       "julia",
	Executable:    regexp.MustCompile(`^julia(-debug|-?[\d.]+)?$`),
	Library:       regexp.MustCompile(`^libjulia\.so`),
	VersionInPath: regexp.MustCompile(`/libjulia\.so\.([\d.]+)$`),
	Unmapped: "is Julia, whose mappings do not reflect its JIT; start it as in 'otelstats run -- julia app.jl', " +
		"or with --runtime julia if a script passes its arguments on",
	Lock: &runtimes.Lock{Name: "codegen", Title: "the compiler's lock", Find: findCompiler, IsSampledUnderRun: true},
	Syntax: &runtimes.Syntax{
		Inline:     regexp.MustCompile(`^(-[eE]|--(eval|print))`),
		Valued:     regexp.MustCompile(`^(-[CHJLgOpt]|--load)$`),
		Standalone: regexp.MustCompile(`^-([iq]|[CHJLgOpt].+)$`),
		Names:      regexp.MustCompile(`^(?:-m|--module)(?:=(.*))?$`),
		Program:    regexp.MustCompile(`\.jl$`),
	},
}
