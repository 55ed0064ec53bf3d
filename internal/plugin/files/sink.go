package files

import (
	"github.com/otelstatsgo/otelstats-go/internal/plugin/files/tail"
	"github.com/otelstatsgo/otelstats-go/jitmetrics/juliatrace"
	"github.com/otelstatsgo/otelstats-go/jitmetrics/perfmap"
	"github.com/otelstatsgo/otelstats-go/jitmetrics/pystats"
	"github.com/otelstatsgo/otelstats-go/sampler/vernier"
)

// A Sink receives what is read.
type Sink interface {
	// Open is called before the first item of each input. A file that is truncated becomes a new input.
	Open(*Input) Items
}

// Items receives the items of one input, in order. An item is valid only during the call, and must not be modified.
type Items interface {
	Dump(*pystats.Stats)
	Statement(*juliatrace.Statement)
	Profile(*vernier.Profile)
	// Code receives an entry of a perf map that is compiled code. The runtime is a jit.name, or "" if it is unknown.
	Code(runtime string, entry *perfmap.Entry)
	Close()
}

// An Input is a file or stream that is being read.
type Input struct {
	Name string
	// Backlog returns the part of a file that was written before reading began, while that part is being read.
	// It returns nil for a stream, and for a followed file once the backlog has been read.
	Backlog func() *tail.Backlog
}
