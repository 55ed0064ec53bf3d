// Package sniff detects the JSON formats from the first bytes of an input.
package sniff

import (
	"bytes"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/files/lines"
)

// A Match is the result of testing whether an input is in one format.
type Match int

// The results.
const (
	No Match = iota
	Yes
	Undecided // more of the input is needed
)

// summaryKey matches a key of a pystats summary, in whatever order the keys have been saved.
var summaryKey = lines.Pattern{Expr: `[{,]\s*"(` +
	`(opcode\[|uops\[|Calls to |Rare event |JIT \w+ |Optimization \w+)[^"]*|` +
	`__nfiles__|_stats_defines|_defines|_specialized_instructions` +
	`)"\s*:`}

// PystatsSummary matches the JSON that summarize_stats.py writes. If final is set, head is all that will be examined.
func PystatsSummary(head []byte, final bool) Match {
	return object(head, final, func(start []byte) bool { return summaryKey.Regexp().Match(start) })
}

// profileStart matches the JSON of the Firefox Profiler, with its keys in Vernier's order or sorted.
var profileStart = lines.Pattern{Expr: `^\{\s*"(meta"\s*:\s*\{|(counters|libs|threads)"\s*:\s*\[)`}

// VernierProfile matches the JSON that Vernier writes. If final is set, head is all that will be examined.
func VernierProfile(head []byte, final bool) Match {
	return object(head, final, func(start []byte) bool {
		// The product's name can be far into a document, but a short
		// one without it is other JSON, or a log's first line.
		isLong := len(start) >= lines.HeadSize/2
		mayBeVerniers := isLong || bytes.Contains(start, []byte("Ruby/Vernier"))
		return mayBeVerniers && profileStart.Regexp().Match(start)
	})
}

// object matches a JSON object whose start is one that wanted accepts.
func object(head []byte, final bool, wanted func(start []byte) bool) Match {
	head = bytes.TrimLeft(head, " \t\r\n")
	if len(head) > 0 && head[0] != '{' {
		return No
	}
	if first, _, found := bytes.Cut(head, []byte("\n")); found && jsontext.Value(first).IsValid() {
		head, final = first, true // what follows belongs to a log
	}
	switch {
	case wanted(head):
		return Yes
	case final:
		return No
	}
	return Undecided
}
