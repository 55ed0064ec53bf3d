// Package julia knows a stock Julia. Its mappings tell nothing, so "otelstats run" adds to its command line.
package julia

import (
	"regexp"

	"github.com/otelstatsgo/otelstats-go/internal/source/runtimes"
)

// Runtime is Julia's.
var Runtime = &runtimes.Runtime{
	Name:          "julia",
	Executable:    regexp.MustCompile(`^julia(-debug|-?[\d.]+)?$`),
	Library:       regexp.MustCompile(`^libjulia\.so`),
	VersionInPath: regexp.MustCompile(`/libjulia\.so\.([\d.]+)$`),
	Unmapped: "is Julia, whose mappings say nothing about its JIT; start it as in 'otelstats run -- julia app.jl', " +
		"or with --runtime julia if a script passes its arguments on",
	Syntax: &runtimes.Syntax{
		Inline:  regexp.MustCompile(`^(-[eE]|--(eval|print))`),
		Valued:  regexp.MustCompile(`^(-[CHJLgOpt]|--load)$`),
		Plain:   regexp.MustCompile(`^-([iq]|[CHJLgOpt].+)$`),
		Names:   regexp.MustCompile(`^(?:-m|--module)(?:=(.*))?$`),
		Program: regexp.MustCompile(`\.jl$`),
	},
}
