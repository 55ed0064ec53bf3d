package process

import (
	"cmp"
	"fmt"
	"time"

	"github.com/otelstatsgo/otelstats-go/internal/mappings"
	"github.com/otelstatsgo/otelstats-go/internal/telemetry/emit"
	"github.com/otelstatsgo/otelstats-go/internal/telemetry/schema"
)

const (
	// idleSamples is how often a JIT's figures are read in full, though nothing says that they have changed.
	idleSamples = 12
	// settlingTime is how long a program is given to load its runtime and to set its title.
	settlingTime = 5 * time.Second
)

// A process is what is known of one process on the host. Of most, that is only the status.
type process struct {
	host *Host
	status
	found time.Time
	ended bool

	// These are the table's: the latest scan that listed it, and the last one that must read it.
	listed, eagerUntil int
	// These are the selector's.
	familyRoot *process
	matched    bool // it or an ancestor has the command line that is asked for
	compared   bool // its command line has been read since its status was

	executable  string
	runtime     *jitRuntime
	became      time.Time // when it was first seen to be that
	firstStack  uint64    // then; it moves if the process starts the same executable again
	description description
	settled     bool // it has had its time to start, so the description is seldom read

	mappings mappings.List // nil unless it has a JIT
	samples  int
	// These tell whether the mappings may have changed.
	lastActivity activity
	isActive     bool // between the last two samples
	readOnlyCode uint64

	measured    bool // bytes is a true figure
	bytes, peak int64
	uncollected bool // no collection has had the latest sample
	refused     bool // that it cannot be read has been told

	insight insight          // nil if the runtime has none
	code    []mappings.Range // Ruby's, at the latest sample
	perf    *perfMap         // nil until it is looked for

	service  *service // nil if it is left out
	founded  *service // the one whose root it is, if any
	reported *reading // what the latest collection had
}

// hasJIT reports whether the process is a runtime with a JIT, on or off, or has shown code like a JIT's.
func (p *process) hasJIT() bool { return p.runtime != unknown || p.peak > 0 }

// isForkOf reports whether p is a copy of another process, as a server's worker is.
func (p *process) isForkOf(other *process) bool {
	return p.forked && p.stack != 0 && p.stack == other.stack
}

// program returns the name of what the process runs: a script if it is known, or else the executable.
func (p *process) program() string { return cmp.Or(p.description.program, p.executable) }

func (p *process) folder() string { return p.host.folder(p.pid) }

func (p *process) String() string { return fmt.Sprintf("%s (pid %d)", p.executable, p.pid) }

func (p *process) origin(source string) emit.Origin {
	return emit.NewOrigin(p.runtime.name, source, schema.PID.Int(p.pid))
}

// sample brings the figures up to date.
func (p *process) sample() error {
	p.samples++
	if p.mayHaveChanged() {
		if err := p.measure(); err != nil {
			p.lastActivity, p.readOnlyCode = activity{}, 0
			return err
		}
	}
	if !p.hasJIT() {
		return nil
	}
	if p.insight != nil {
		p.insight.sample(p)
	}
	if !p.settled || p.isDue() {
		p.describe()
		p.settled = time.Since(p.became) >= settlingTime
	}
	p.uncollected = true
	return nil
}

// isDue reports whether this is the sample at which all is read anyway. The pid spreads those over time.
func (p *process) isDue() bool { return (p.pid+p.samples)%idleSamples == 0 }

// mayHaveChanged reports whether the mappings must be read. That costs the most, and holds up the process's own changes to them.
func (p *process) mayHaveChanged() bool {
	wasActive := p.isActive
	p.isActive = p.activity != p.lastActivity || p.activity == (activity{})
	p.lastActivity = p.activity
	switch {
	case !p.hasJIT():
		return p.isActive
	case p.stack != p.firstStack:
		return true
	case !p.isActive && !wasActive && !p.isDue():
		// A JIT can make a page executable after it has touched it, so it takes two idle samples to be sure.
		return false
	case p.runtime.hasReadOnlyCode: // The kernel counts such code, and a busy heap does not disturb that count.
		before := p.readOnlyCode
		p.readOnlyCode = p.host.readOnlyCode(p.pid)
		return p.readOnlyCode != before || before == 0 || p.isDue()
	}
	return true
}

// measure finds the runtime and its bytes in the mappings.
func (p *process) measure() error {
	executable, err := p.host.Executable(p.pid)
	if err != nil {
		return err
	}
	isNew := !p.runs(executable)
	if !isNew && p.runtime.measure == nil && p.settled {
		return nil
	}
	list, err := mappings.Of(p.folder())
	if err != nil {
		return err
	}
	if isNew || p.runtime == unknown { // which may have loaded a runtime since
		r := recognise(executable, list)
		if r == unknown && (isNew || !p.settled) && list.Code().Total() > 0 {
			r = p.linkedRuntime(executable, list)
		}
		p.become(executable, r)
	}
	var bytes int64
	if p.runtime.measure != nil {
		bytes, err = p.runtime.measure(p, list)
	}
	if err == nil && bytes == 0 && !p.hasJIT() {
		return nil
	}
	// The mappings of a process that exits, or becomes another program, while they are read are cut short.
	switch after, afterErr := p.host.Executable(p.pid); {
	case afterErr != nil:
		return afterErr
	case after != executable:
		return errReplaced
	case err != nil:
		return err
	}
	p.bytes, p.peak = bytes, max(p.peak, bytes)
	p.measured, p.mappings = p.runtime.measure != nil, list
	return nil
}

// runs reports whether the process has not called exec since it was recognised. Any address that was found in it holds until then.
func (p *process) runs(executable string) bool {
	return executable == p.executable && p.stack == p.firstStack
}

// become forgets what was known of a process that has turned out to be another program or runtime.
func (p *process) become(executable string, r *jitRuntime) {
	if p.runs(executable) && r == p.runtime {
		return
	}
	if executable != p.executable || r != p.runtime {
		p.measured, p.peak = false, 0
	}
	p.executable, p.runtime = executable, r
	p.became, p.firstStack = time.Now(), p.stack
	p.description, p.settled = description{}, false
	p.mappings, p.code, p.insight = nil, nil, nil
	if r.newInsight != nil {
		p.insight = r.newInsight()
	}
}
