package launch

import (
	"time"

	"github.com/otelstatsgo/otelstats-go/internal/agent/runtimes/julia"
	"github.com/otelstatsgo/otelstats-go/internal/agent/waitsampler"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/files"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/files/replay"
	"github.com/otelstatsgo/otelstats-go/jitmetrics/juliatrace"
	"github.com/otelstatsgo/otelstats-go/jitmetrics/perfmap"
	"github.com/otelstatsgo/otelstats-go/jitmetrics/pystats"
	"github.com/otelstatsgo/otelstats-go/sampler/vernier"
)

// The loader compiles the functions opens and closes around the probe, to delimit the probe's statements.
const (
	probePrefix = "Tuple{typeof(OtelstatsProbe."
	probeOpens  = probePrefix + "opens)}"
	probeCloses = probePrefix + "closes)}"
)

// A joiner adds the data of the jitdump and the wait sampler to the statements of a trace, and drops the probe's.
// It is the [files.Sink] of the trace, and is not safe for concurrent use.
type joiner struct {
	out Sink
	pid int
	// codeOf returns the latest code for a signature.
	codeOf func(signature string) (code, bool)
	// unreadSince is a time at which the trace had none of the statements that are now being read.
	unreadSince time.Time

	inProbe bool
	// recordsWaits is set if this Julia writes its own waits into the trace, as a fork does.
	recordsWaits bool
	episode      episode
	began        time.Time // the start of the episode
}

func (j *joiner) Open(*files.Input) files.Items { return j }

// Julia writes nothing but statements to its trace.
func (*joiner) Dump(*pystats.Stats)         {}
func (*joiner) Profile(*vernier.Profile)    {}
func (*joiner) Code(string, *perfmap.Entry) {}
func (*joiner) Close()                      {}

func (j *joiner) Statement(s *juliatrace.Statement) {
	switch {
	case s.Signature == probeOpens:
		j.inProbe = true
	case s.Signature == probeCloses:
		j.inProbe = false
	case !j.inProbe:
		j.addStatement(s)
	}
}

func (j *joiner) addStatement(s *juliatrace.Statement) {
	// Code that was loaded longer than this before its statement is that of an earlier compilation.
	const maxLag = 250 * time.Millisecond
	j.recordsWaits = j.recordsWaits || s.HasWait
	code, hasCode := j.codeOf(s.Signature)
	c := &replay.Compilation{Statement: *s, Size: code.size}
	isItsOwn := hasCode && code.loaded.After(j.unreadSince.Add(-maxLag))
	isStock := !s.HasWait && !s.HasLevel
	if !s.Timed || !isItsOwn || !isStock {
		j.out.Compilation(c)
		return
	}
	c.End = code.loaded
	j.prepareToAdd()
	placed := &compilation{Compilation: c, function: s.Function(), code: code}
	j.episode.compilations = append(j.episode.compilations, placed)
}

func (j *joiner) addPhases(phases []waitsampler.Phase) {
	for _, p := range phases {
		j.prepareToAdd()
		j.episode.phases = append(j.episode.phases, &phase{Phase: p})
	}
}

// prepareToAdd ends an episode that is full, and records the start of a new one.
func (j *joiner) prepareToAdd() {
	const maxSize = 4000
	if j.episode.size() == maxSize {
		j.endEpisode()
	}
	if j.episode.size() == 0 {
		j.began = time.Now()
	}
}

// endEpisodeIfOver is given how long the compiler has been idle, or 0 if that is not known.
func (j *joiner) endEpisodeIfOver(idle time.Duration) {
	const minIdle, maxAge = 100 * time.Millisecond, time.Minute
	if idle >= minIdle || time.Since(j.began) >= maxAge {
		j.endEpisode()
	}
}

func (j *joiner) endEpisode() {
	if j.recordsWaits {
		j.episode.phases = nil
	}
	j.episode.end(j.out, julia.Runtime.Lock, j.pid)
}
