// Package ruby reads a stock Ruby from outside. YJIT's sizes and counters need libruby's symbol table.
package ruby

import (
	"regexp"
	"strings"

	"github.com/otelstatsgo/otelstats-go/internal/agent/peek"
	"github.com/otelstatsgo/otelstats-go/internal/agent/runtimes"
)

// Runtime describes Ruby.
var Runtime = &runtimes.Runtime{
	Name:            "ruby",
	Product:         "ruby",
	Executable:      regexp.MustCompile(`^ruby[\d.]*$`),
	Library:         regexp.MustCompile(`^libruby[-.]`),
	Symbol:          "ruby_version",
	NewReader:       func() runtimes.Reader { return new(reader) },
	HasReadOnlyCode: true,
	Lock:            &runtimes.Lock{Name: "gvl", Title: "the GVL", Find: findGVL},
	Version:         version,
	VersionInPath:   regexp.MustCompile(`/libruby[^/]*\.so\.([\d.]+)$`),
	Syntax: &runtimes.Syntax{
		Inline:     regexp.MustCompile(`^-[acdlnpsvwy]*e`),
		Valued:     regexp.MustCompile(`^(-[acdlnpsvwy]*[CEIrX]|--(enable|disable|(ex|in)ternal-encoding|encoding))$`),
		Standalone: regexp.MustCompile(`^-([acdlnpsvwySU]+|W\d?|[CEIrX].+)$`),
		Program:    regexp.MustCompile(`\.rb$|(^|/)s?bin/[\w.-]+$`),
	},
}

func version(m *peek.Memory, l peek.Library) string { return m.Name(l.Symbol("ruby_version")) }

// supportedLibrary returns libruby. It fails for a version whose structures are untested against its own statistics.
func supportedLibrary(t *runtimes.Target, m *peek.Memory) peek.Library {
	library := t.RuntimeLibrary(m)
	if v := version(m, library); !strings.HasPrefix(v, "3.4.") && !strings.HasPrefix(v, "4.0.") {
		m.Fail(runtimes.Unsupported("only Ruby 3.4 and 4.0 are known"))
	}
	return library
}
