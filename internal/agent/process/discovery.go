package process

import (
	"cmp"
	"errors"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/otelstatsgo/otelstats-go/internal/agent/runtimes"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/mappings"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/schema"
)

// A discovery is the selector that finds the processes with a JIT, at each sample anew.
//
// Their services follow from the present tree of processes alone, so a monitor that restarts arrives at the same ones.
type discovery struct {
	*Monitor
	self     int             // our own pid
	hadJITOn map[string]bool // the programs that have run with their JIT on
}

func (d *discovery) group(read []*process) map[*process][]*process {
	const maxPrograms = 1024
	byRoot := make(map[*process][]*process)
	for _, p := range read {
		if p.hadJITOn && p.description.program != "" && len(d.hadJITOn) < maxPrograms {
			d.hadJITOn[p.description.program] = true
		}
		if root := d.rootOf(p); root != nil && !d.isUnderRun(p) {
			byRoot[root] = append(byRoot[root], p)
		}
	}
	maps.DeleteFunc(byRoot, func(_ *process, members []*process) bool {
		return !slices.ContainsFunc(members, func(p *process) bool {
			return d.makesService(p) || d.samplesLock(p.Runtime) // A lock has waits with the JIT off too.
		})
	})
	return byRoot
}

// exportMark is the name of the memfd that [MarkExporting] maps.
const exportMark = "otelstats-exports-descendants"

var errUnderRun = errors.New("services that 'otelstats run' exports are skipped, so that they count once")

// A mark caches whether a process has the mapping of [MarkExporting], until it calls exec.
type mark struct {
	isKnown, isSet bool
	stack          uint64
}

// isUnderRun reports whether an ancestor exports p's metrics already.
// That can be one below the root of p's service, as when a script of npm calls "otelstats run".
func (d *discovery) isUnderRun(p *process) bool {
	isMark := func(m mappings.Mapping) bool { return m.Path == "/memfd:"+exportMark }
	for q := range d.table.lineage(d.table.parentOf(p)) {
		if !q.mark.isKnown || q.mark.stack != q.stack {
			list, _ := mappings.Of(q.dir()) // One that cannot be read has no mark.
			q.mark = mark{isKnown: true, isSet: slices.ContainsFunc(list, isMark) && !d.startedUs(q), stack: q.stack}
		}
		if q.mark.isSet {
			d.journal.warn(errUnderRun)
			return true
		}
	}
	return false
}

// ParseMatch compiles a pattern for command lines. An empty one is more likely a mistake than a wish for all of them.
func ParseMatch(pattern string) (*regexp.Regexp, error) {
	if pattern == "" {
		return nil, errors.New("the pattern is empty")
	}
	return regexp.Compile(pattern)
}

func (d *discovery) choose(fresh []*process) []*process {
	fresh = slices.DeleteFunc(fresh, func(p *process) bool { return p.kernel || p.pid == d.self })
	if d.config.Match == nil {
		return fresh
	}
	for _, p := range fresh {
		if p.chosenBy == nil && d.matches(p) {
			p.chosenBy = p // permanently, though it may change its title or lose its parent
		}
	}
	return slices.DeleteFunc(fresh, func(p *process) bool {
		for q := range d.table.lineage(p) {
			p.chosenBy = cmp.Or(p.chosenBy, q.chosenBy)
		}
		return p.chosenBy == nil
	})
}

func (d *discovery) matches(p *process) bool {
	args := p.host.commandLine(p.thread)
	isMatch := len(args) > 0 && d.config.Match.MatchString(strings.Join(args, " "))
	return isMatch && !quotesCommand(args) && !d.startedUs(p)
}

// quotesCommand reports whether a command line only holds that of another process,
// as in "sudo puma" or "sh -c 'puma & node'". A shell that runs a script has a name of its own.
func quotesCommand(args []string) bool {
	name := runtimes.BaseName(args[0])
	if shells.MatchString(name) {
		return slices.ContainsFunc(args[1:], shellCommandOption.MatchString)
	}
	return commandRunners.MatchString(name)
}

var shellCommandOption = regexp.MustCompile(`^-[a-z]*c[a-z]*$`)

// startedUs reports whether p is this process or an ancestor. Their command lines can hold the pattern itself.
func (d *discovery) startedUs(p *process) bool {
	for q := range d.table.lineage(d.table.byPID[d.self]) {
		if q == p {
			return true
		}
	}
	return false
}

// rootOf returns the root of the service of p, or nil if p has no JIT.
func (d *discovery) rootOf(p *process) *process {
	if !p.hasJIT() {
		return nil
	}
	for q := range d.table.lineage(p) {
		d.table.keepFresh(q)
	}
	root, highest := p, p // The second is the highest member with a JIT.
	for above := range d.table.lineage(d.table.parentOf(p)) {
		switch {
		case above.hasJIT() && d.adopts(above, highest):
			root, highest = above, above
		case above.hasJIT():
			return root
		case root.isForkOf(above): // a master that only forks, and compiles nothing
			root = above
		}
	}
	return root
}

// makesService reports whether p is reason enough to report its service. It excludes a script whose JIT is off,
// unless it was asked for by name, or names itself as a service, or is a program that has had its JIT on.
func (d *discovery) makesService(p *process) bool {
	if !p.Runtime.RunsScripts || d.config.Match != nil {
		return p.hasJIT()
	}
	hasOwnName := p.description.given.HasValue(schema.ServiceName)
	return p.hadJITOn || hasOwnName || d.hadJITOn[p.description.program]
}

// adopts reports whether a process is a part of the service of its nearest ancestor with a JIT.
func (d *discovery) adopts(above, p *process) bool {
	theirs, its := &above.description, &p.description
	switch {
	case its.isApartFrom(theirs):
		return false
	case p.isForkOf(above), p.Executable == above.Executable && its.isWorker:
		return true
	case supervisors.MatchString(above.name()), above.Runtime == runtimes.Unknown && p.Runtime != runtimes.Unknown:
		return false
	case p.Executable == above.Executable && its.program != "" && its.isSameProgram(theirs):
		return true // as in a Node cluster
	}
	return d.makesService(above) && !d.startedUs(above)
}
