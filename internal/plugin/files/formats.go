package files

import (
	"slices"
	"strings"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/files/sniff"
	"github.com/otelstatsgo/otelstats-go/jitmetrics/juliatrace"
	"github.com/otelstatsgo/otelstats-go/jitmetrics/perfmap"
	"github.com/otelstatsgo/otelstats-go/jitmetrics/pystats"
	"github.com/otelstatsgo/otelstats-go/sampler/vernier"
)

// A format is one way in which an input can be written.
type format struct {
	name string // the value of --input-format, which pystats' text and JSON share
	noun string // for an input
	item string // for one of its items

	// match determines from the start of an input whether all of it is in this format.
	// It is nil for a format whose items can be mixed with other output, and are found line by line.
	match func(head) sniff.Match
	// newParser returns a function that parses the session's next item, and passes it to the sink.
	newParser func(*session, *format) func() error

	// document is set if the whole input is one item.
	document bool
	// standalone is set if an item is usually a file of its own, so that a file with nothing else is not a log.
	standalone bool
	// badItem is wrapped by the errors after which reading continues.
	badItem error
}

// allFormats returns the table of formats. To add one, write its reader, add its row, and add a method to [Items].
// The table is not a package-level variable, since its initializer would link the readers into every importer.
func allFormats() []*format {
	return []*format{
		{
			name: "pystats", noun: "pystats dump", item: "pystats dump",
			newParser: newDumpParser, standalone: true, badItem: pystats.ErrBadDump,
		},
		{
			name: "pystats", noun: "pystats dump", item: "pystats dump",
			match: matchPystatsSummary, newParser: newDumpParser, document: true,
		},
		{
			name: "julia", noun: "Julia compile trace", item: "Julia statement",
			newParser: newStatementParser, badItem: juliatrace.ErrTorn,
		},
		{
			name: "vernier", noun: "Vernier profile", item: "Vernier profile",
			match: matchVernier, newParser: newProfileParser, document: true,
		},
		{
			name: "perfmap", noun: "perf map", item: "perf map line",
			match: matchPerfMap, newParser: newPerfMapParser, badItem: perfmap.ErrMalformed,
		},
	}
}

// A head is the start of an input.
type head struct {
	path   string
	bytes  []byte
	final  bool // bytes will not grow
	forced bool // the user has named the format, so only text or JSON remains to be detected
}

func matchPystatsSummary(h head) sniff.Match { return sniff.PystatsSummary(h.bytes, h.final) }

func matchVernier(h head) sniff.Match {
	if h.forced {
		return sniff.Yes
	}
	return sniff.VernierProfile(h.bytes, h.final)
}

func newDumpParser(s *session, f *format) func() error {
	r := pystats.NewReader(&s.in)
	var dump pystats.Stats // escapes to the sink, so it is allocated once
	return func() (err error) {
		if dump, err = r.Next(); err != nil || !s.accept(f, dump.Dumps) {
			return err
		}
		if _, ok := dump.Counters[pystats.Total]; !ok {
			s.reader.hint("%s has no JIT memory lines; they need CPython 3.14 or later, built with the JIT", s.Name)
		}
		if earlier := s.reader.forks.duplicateOf(s.Name, &dump); earlier != "" {
			s.reader.note("%s has the same JIT metrics as %s; "+
				"if one is a forked child's copy of the other, they count twice", s.Name, earlier)
		}
		s.items.Dump(&dump)
		return nil
	}
}

func newStatementParser(s *session, f *format) func() error {
	r := juliatrace.NewReader(&s.in)
	var statement juliatrace.Statement
	return func() (err error) {
		if statement, err = r.Next(); err != nil || !s.accept(f, 1) {
			return err
		}
		if !statement.Timed && !s.warnedUntimed {
			s.warnedUntimed = true
			s.reader.hint("%s has statements without times, which are only counted; "+
				"Julia 1.12 adds times with --trace-compile-timing", s.Name)
		}
		s.items.Statement(&statement)
		return nil
	}
}

func newProfileParser(s *session, f *format) func() error {
	return func() error {
		profile, err := vernier.Read(&s.in)
		if err == nil && s.accept(f, 1) {
			s.items.Profile(profile)
		}
		return err
	}
}

func distinctFormats() []*format {
	return slices.CompactFunc(allFormats(), func(a, b *format) bool { return a.name == b.name })
}

// FormatNames returns the valid values of [Reader.Format].
func FormatNames() (names []string) {
	for _, f := range distinctFormats() {
		names = append(names, f.name)
	}
	return names
}

// SupportedFormats lists the supported formats, as in "pystats dump, Julia compile trace or perf map".
func SupportedFormats() string {
	var nouns []string
	for _, f := range distinctFormats() {
		nouns = append(nouns, f.noun)
	}
	last := len(nouns) - 1
	return strings.Join(nouns[:last], ", ") + " or " + nouns[last]
}
