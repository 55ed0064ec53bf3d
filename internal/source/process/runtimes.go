package process

import (
	"regexp"

	"github.com/otelstatsgo/otelstats-go/jitmetrics/procmaps"
)

// A runtime is a rule for reading a process's mappings.
type runtime struct {
	name       string
	executable *regexp.Regexp
	// bytes picks the mappings that are the JIT's. It is nil if they say nothing about it.
	bytes func(procmaps.Usage) int64
	// hint says how to turn on a JIT that is off by default.
	hint string
}

func readOnly(u procmaps.Usage) int64 { return u.ReadOnly }

var (
	runtimes = []*runtime{
		{"cpython", regexp.MustCompile(`^python[\d.]*[a-z]?$`), readOnly, "set PYTHON_JIT=1, with a build of CPython 3.13 or later that has the JIT"},
		{"ruby", regexp.MustCompile(`^ruby[\d.]*$`), readOnly, "pass --yjit, or set RUBY_YJIT_ENABLE=1"},
		{"node", regexp.MustCompile(`^node(js)?(-?\d+)?$`), procmaps.Usage.Total, ""},
		{"jvm", regexp.MustCompile(`^javaw?$`), procmaps.Usage.Total, ""},
		{"julia", regexp.MustCompile(`^julia(-debug|-?[\d.]+)?$`), nil, ""},
	}
	unknown = &runtime{name: "unknown", bytes: procmaps.Usage.Total}
)

func recognise(executable string) *runtime {
	for _, r := range runtimes {
		if r.executable.MatchString(executable) {
			return r
		}
	}
	return unknown
}

// RuntimeOf returns the jit.name for the base name of an executable.
func RuntimeOf(executable string) string { return recognise(executable).name }
