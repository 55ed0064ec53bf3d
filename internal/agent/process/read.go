package process

import (
	"cmp"
	"time"

	"github.com/otelstatsgo/otelstats-go/internal/agent/runtimes"
	"github.com/otelstatsgo/otelstats-go/internal/agent/runtimes/catalog"
	"github.com/otelstatsgo/otelstats-go/internal/agent/waitsampler"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/mappings"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/schema"
)

const (
	// idleSamples is how often a process is read in full, though nothing shows that it has changed.
	idleSamples = 12
	// settlingTime is how long a program is given to load its runtime and to set its title.
	settlingTime = 5 * time.Second
)

// A program is the state of the read stage for what a process runs, until it calls exec.
type program struct {
	runtimes.Target
	reader     runtimes.Reader
	lock       runtimes.Search[*waitsampler.Subject]
	became     time.Time // when the process was first seen to run it
	firstStack uint64    // then; it moves if the process starts the same executable again
	isSettled  bool      // it has had its time to start, so the description is seldom read

	description description
	reading     runtimes.Reading
	lockProblem error
	isRead      bool // at least once
	isMeasured  bool // the reading has its committed bytes
	hadJITOn    bool // at any sample, or it has had code
}

// changes detects whether a process's mappings may have changed.
type changes struct {
	samples      int
	activity     activity // at the last sample
	cpu          uint64   // at the last sample
	isActive     bool     // between the last two samples
	readOnlyCode uint64
}

// hasJIT reports whether the process is a runtime with a JIT, on or off, or has shown code like a JIT's.
func (p *program) hasJIT() bool { return p.Runtime != runtimes.Unknown || p.hadJITOn }

// name returns that of what the process runs: a script if it is known, or else the executable.
func (p *program) name() string { return cmp.Or(p.description.program, p.Executable) }

// runs reports whether the process has not called exec since it was recognized.
// Any address that was found in it is valid until then.
func (p *process) runs(executable string) bool {
	return executable == p.Executable && p.stack == p.firstStack
}

// become forgets what was known of a process that has turned out to be another program or runtime.
func (p *process) become(executable string, r *runtimes.Runtime) {
	if p.runs(executable) && r == p.Runtime {
		return
	}
	now := time.Now()
	started := p.host.started(p.identity)
	if p.Executable != "" && p.stack != p.firstStack { // It has called exec since the last sample.
		started = now
	}
	p.program = program{
		Target: runtimes.Target{Runtime: r, Dir: p.dir(), Executable: executable, Started: started},
		reader: r.Reader(), became: now, firstStack: p.stack,
	}
}

// isDue reports whether this is the sample at which all is read anyway. The pid spreads those over time.
func (p *process) isDue() bool { return (p.pid+p.changes.samples)%idleSamples == 0 }

// mayHaveChanged reports whether the mappings must be read.
// That takes the most time, and holds up the process's own changes to them.
func (p *process) mayHaveChanged() bool {
	c := &p.changes
	wasActive := c.isActive
	c.isActive = p.activity != c.activity || p.activity == (activity{})
	switch {
	case !p.hasJIT():
		return c.isActive
	case p.stack != p.firstStack:
		return true
	case !c.isActive && !wasActive && !p.isDue():
		// A JIT can make a page executable after it has touched it, so it takes two idle samples to be sure.
		return false
	case p.Runtime.HasReadOnlyCode: // The kernel counts such code, and a busy heap does not disturb that count.
		before := c.readOnlyCode
		c.readOnlyCode = p.host.readOnlyCode(p.thread)
		return c.readOnlyCode != before || before == 0 || p.isDue()
	}
	return true
}

// measure brings the runtime and the mappings up to date.
func (p *process) measure() error {
	p.changes.samples++
	p.Dir = p.dir()
	mayHaveChanged := p.mayHaveChanged()
	p.IsIdle = !mayHaveChanged && p.cpu == p.changes.cpu
	p.changes.activity, p.changes.cpu = p.activity, p.cpu
	if !mayHaveChanged {
		return nil
	}
	err := p.readMappings()
	if err != nil {
		p.changes = changes{samples: p.changes.samples} // so that the next sample tries again
	}
	return err
}

func (p *process) readMappings() error {
	executable, err := p.host.Executable(p.thread)
	if err != nil {
		return err
	}
	isNew := !p.runs(executable)
	if !isNew && p.Runtime.Unmapped != "" && p.isSettled {
		return nil
	}
	list, err := mappings.Of(p.Dir)
	if err != nil {
		return err
	}
	if isNew || p.Runtime == runtimes.Unknown { // which may have loaded a runtime since
		p.become(executable, p.recognize(executable, list, isNew || !p.isSettled))
	}
	var code mappings.Code
	if p.Runtime.Unmapped == "" {
		code, err = mappings.Measure(p.Dir, list, p.Runtime.PageSize)
	}
	if err == nil && code.Total() == 0 && !p.hasJIT() {
		return nil
	}
	// The mappings of a process that exits, or becomes another program, while they are read are truncated.
	switch after, afterErr := p.host.Executable(p.thread); {
	case afterErr != nil:
		return afterErr
	case after != executable:
		return errReplaced
	case err != nil:
		return err
	}
	p.Mappings, p.Code, p.isMeasured = list, code, p.Runtime.Unmapped == ""
	p.hadJITOn = p.hadJITOn || p.Runtime == runtimes.Unknown
	return nil
}

// recognize inspects the executable itself only while the program is young, and only if it has code like a JIT's.
func (p *process) recognize(executable string, list mappings.List, isYoung bool) *runtimes.Runtime {
	r := catalog.Recognize(executable, list)
	if r == runtimes.Unknown && isYoung && list.Code().Total() > 0 {
		return catalog.Linked(&runtimes.Target{Dir: p.Dir, Executable: executable, Mappings: list})
	}
	return r
}

// readRuntime takes the runtime's reading, and now and then the description.
func (p *process) readRuntime(t *table) error {
	const maxAttempts = 3 // A JIT that is busy can change its mappings while they are read.
	if !p.hasJIT() {
		return nil
	}
	if p.forked && !p.isRead {
		p.Ancestors = t.ancestorsOf(p)
	}
	p.reading = p.reader.Read(&p.Target)
	for attempt := 1; p.reading.IsStale && attempt < maxAttempts; attempt++ {
		if err := p.readMappings(); err != nil {
			return err
		}
		p.reading = p.reader.Read(&p.Target)
	}
	p.isRead, p.Ancestors = true, nil
	p.hadJITOn = p.hadJITOn || isJITOn(&p.reading)
	if !p.isSettled || p.isDue() {
		p.describe()
		p.isSettled = time.Since(p.became) >= settlingTime
	}
	return nil
}

func isJITOn(r *runtimes.Reading) bool {
	isEnabled, _ := r.Sum(schema.JITEnabled)
	return isEnabled == 1 || r.Committed > 0
}
