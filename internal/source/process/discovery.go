package process

import (
	"errors"
	"regexp"
	"slices"
	"strings"
)

// A discovery is a [selector] of the processes that have a JIT.
//
// Their services follow from the present tree of processes alone, so a watcher that restarts arrives at the same ones.
type discovery struct {
	// match, if not nil, keeps to the processes with such a command line, and to their descendants.
	match *regexp.Regexp
	self  int // our own pid
}

// ParseMatch compiles a pattern for command lines. An empty one is more likely a mistake than a wish for all of them.
func ParseMatch(pattern string) (*regexp.Regexp, error) {
	if pattern == "" {
		return nil, errors.New("the pattern is empty")
	}
	return regexp.Compile(pattern)
}

func (d *discovery) wants(t *table, p *process) bool {
	if p.kernel || p.pid == d.self {
		return false
	}
	if d.match == nil {
		return true
	}
	for q := range t.lineage(p) {
		if d.matches(t, q) {
			p.matched = true // for good, though it may change its title or lose its parent
			break
		}
	}
	return p.matched
}

// matches reads a command line only once for each time that the status is read.
func (d *discovery) matches(t *table, p *process) bool {
	if p.matched || p.compared {
		return p.matched
	}
	p.compared = true
	args := t.host.commandLine(p.pid)
	p.matched = len(args) > 0 && !quotesCommand(args) && d.match.MatchString(strings.Join(args, " ")) && !d.startedUs(t, p)
	return p.matched
}

// quotesCommand reports whether a command line only holds that of another process, as in "sudo puma" or "sh -c 'puma & node'".
// A shell that runs a script has a name of its own.
func quotesCommand(args []string) bool {
	name := baseName(args[0])
	if shells.MatchString(name) {
		return slices.ContainsFunc(args[1:], shellCommandOption.MatchString)
	}
	return commandRunners.MatchString(name)
}

var shellCommandOption = regexp.MustCompile(`^-[a-z]*c[a-z]*$`)

// startedUs reports whether p is this process or an ancestor. Their command lines can hold the pattern itself.
func (d *discovery) startedUs(t *table, p *process) bool {
	for q := range t.lineage(t.byPID[d.self]) {
		if q == p {
			return true
		}
	}
	return false
}

func (d *discovery) rootOf(t *table, p *process) *process {
	if !p.hasJIT() {
		return nil
	}
	for q := range t.lineage(p) {
		t.keepFresh(q)
	}
	root, highest := p, p // The second is the highest member with a JIT.
	for above := range t.lineage(t.parentOf(p)) {
		switch {
		case above.hasJIT() && d.adopts(t, above, highest):
			root, highest = above, above
		case above.hasJIT():
			return root
		case root.isForkOf(above): // a master that only forks, and compiles nothing
			root = above
		}
	}
	return root
}

// makesService leaves out a CPython whose JIT is off, unless it was asked for by name. Every host has some of those.
func (d *discovery) makesService(p *process) bool {
	if p.runtime == cpython && d.match == nil {
		return p.peak > 0
	}
	return p.hasJIT()
}

// adopts reports whether a process is a part of the service of its nearest ancestor with a JIT.
func (d *discovery) adopts(t *table, above, p *process) bool {
	theirs, its := &above.description, &p.description
	switch {
	case its.isApartFrom(theirs):
		return false
	case p.isForkOf(above), p.executable == above.executable && its.isSpawnedWorker:
		return true
	case supervisors.MatchString(above.program()), above.runtime == unknown && p.runtime != unknown:
		return false
	case p.executable == above.executable && its.program != "" && its.program == theirs.program: // as in a Node cluster
		return true
	}
	return d.makesService(above) && !d.startedUs(t, above)
}
