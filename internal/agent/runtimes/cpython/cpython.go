// Package cpython reads a stock CPython from outside. It needs only exported symbols, so the binary may be stripped.
package cpython

import (
	"fmt"
	"regexp"

	"github.com/otelstatsgo/otelstats-go/internal/agent/peek"
	"github.com/otelstatsgo/otelstats-go/internal/agent/runtimes"
)

// Runtime describes CPython.
var Runtime = &runtimes.Runtime{
	Name:            "cpython",
	Product:         "cpython",
	Executable:      regexp.MustCompile(`^python[\d.]*[a-z]?$`),
	Library:         regexp.MustCompile(`^libpython3\.\d`), // libpython3.so is only a stub
	Symbol:          "Py_GetVersion",
	NewReader:       func() runtimes.Reader { return new(reader) },
	HasReadOnlyCode: true,
	Trampoline:      "py::",
	WorkerOption:    "--multiprocessing-fork",
	RunsScripts:     true,
	Lock:            &runtimes.Lock{Name: "gil", Title: "the GIL", Find: findGIL},
	Version:         version,
	VersionInPath:   regexp.MustCompile(`/(?:lib)?python(\d\.\d+)[^/]*$`),
	Syntax: &runtimes.Syntax{
		Inline:     regexp.MustCompile(`^-[bBdEiIOPqRsSuvx]*c`),
		Valued:     regexp.MustCompile(`^(-[bBdEiIOPqRsSuvx]*[WX]|--check-hash-based-pycs|--jit)$`),
		Standalone: regexp.MustCompile(`^-([bBdEiIOPqRsSuvx]+|[WX].+)$`),
		Names:      regexp.MustCompile(`^-[bBdEiIOPqRsSuvx]*m(.*)$`),
		Program:    regexp.MustCompile(`\.py$`),
	},
}

// version reads Py_Version, which exists from 3.11 and has the layout of sys.hexversion.
func version(m *peek.Memory, l peek.Library) string {
	hex := m.Uint64(l.Symbol("Py_Version"))
	version := fmt.Sprintf("%d.%d.%d", hex>>24, hex>>16&0xff, hex>>8&0xff)
	if level, isPrerelease := map[uint64]string{0xa: "a", 0xb: "b", 0xc: "rc"}[hex>>4&0xf]; isPrerelease {
		version += fmt.Sprint(level, hex&0xf)
	}
	return version
}
