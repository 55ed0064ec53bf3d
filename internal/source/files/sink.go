// Package files finds inputs, recognises them by content, and feeds what they hold to a [Sink].
package files

import (
	"io"
	"time"

	"github.com/otelstatsgo/otelstats-go/jitmetrics/juliatrace"
	"github.com/otelstatsgo/otelstats-go/jitmetrics/perfmap"
	"github.com/otelstatsgo/otelstats-go/jitmetrics/pystats"
	"github.com/otelstatsgo/otelstats-go/sampler/vernier"
)

// A Sink takes what the readers return.
type Sink interface {
	Dump(pystats.Stats)
	Entry(*Input, perfmap.Entry)
	Profile(*Input, *vernier.Profile)
	// Trace is called before the first statement of each Julia trace.
	Trace(*Input) Trace
}

// A Trace takes the statements of one Julia trace, in order.
type Trace interface {
	Statement(juliatrace.Statement)
	Close()
}

// An Input is a file or stream that is being read.
type Input struct {
	Name string
	// Runtime is the jit.name that a perf map's first entry suggests, or empty.
	Runtime string
	// Backlog is the part of a file that was written before reading began, last at ModTime.
	// It is nil for a stream, and becomes nil when a followed file has been caught up with.
	Backlog *io.SectionReader
	ModTime time.Time
}

// A Tally counts what has been read.
type Tally struct {
	Files      int // that were recognised
	Skipped    int // strays in folders
	Problems   int // files, dumps, statements or lines that could not be read
	Dumps      int
	Statements int
	Torn       int
	Entries    int
	Profiles   int
}

// Discard is a [Sink] that keeps nothing, to be embedded in one that wants a single format.
type Discard struct{}

// Dump implements [Sink].
func (Discard) Dump(pystats.Stats) {}

// Entry implements [Sink].
func (Discard) Entry(*Input, perfmap.Entry) {}

// Profile implements [Sink].
func (Discard) Profile(*Input, *vernier.Profile) {}

// Trace implements [Sink].
func (Discard) Trace(*Input) Trace { return Traces(nil) }

// Traces is a [Trace] that passes each statement to all its elements.
type Traces []Trace

// Statement implements [Trace].
func (ts Traces) Statement(s juliatrace.Statement) {
	for _, t := range ts {
		t.Statement(s)
	}
}

// Close implements [Trace].
func (ts Traces) Close() {
	for _, t := range ts {
		t.Close()
	}
}
