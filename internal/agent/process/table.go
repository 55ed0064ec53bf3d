package process

import (
	"fmt"
	"iter"
	"time"

	"github.com/otelstatsgo/otelstats-go/internal/agent/runtimes"
	"github.com/otelstatsgo/otelstats-go/internal/agent/waitsampler"
)

const (
	// lazyScans is how often a process of no interest is read again, since it may have become another.
	lazyScans = 6
	// eagerScans is for how long a new process is read at each scan, since it is often about to become another.
	eagerScans = 3
	// maxDepth bounds a line of ancestors, which can be a loop if pids were used again between two reads.
	maxDepth = 256
)

// A process is one entry of the table, with the state that each stage keeps for it. Most have only a status.
type process struct {
	host *Host

	// The scan stage writes these.
	status
	found      time.Time
	hasEnded   bool
	listed     int    // the latest scan that had it
	eagerUntil int    // the last scan that must read it
	inode      uint64 // of its directory

	// The read stage writes these.
	program
	changes      changes
	perf         *perfMap             // nil until it is first followed
	subject      *waitsampler.Subject // nil until a lock has been found. Its totals outlast an exec.
	isUnreadable bool                 // which has been reported

	// The group stage writes these.
	chosenBy *process  // the given or matching process in its lineage, or nil
	founded  *service  // the one whose root it is, or nil
	latest   *snapshot // nil until it is a member
	mark     mark
}

// isForkOf reports whether p is a copy of another process, as a server's worker is.
func (p *process) isForkOf(other *process) bool {
	return p.forked && p.stack != 0 && p.stack == other.stack
}

func (p *process) dir() string { return p.host.dir(p.thread) }

// A table holds every process of a host. Most of them are of no interest, so a scan reads only a part.
type table struct {
	host  *Host
	byPID map[int]*process
	scans int
	// lastEnded has the latest programs with a JIT to end. A server that daemonises is a copy of one.
	lastEnded []*process
}

func newTable(h *Host) *table { return &table{host: h, byPID: make(map[int]*process)} }

// scan returns the processes whose status it has read, and those that have ended since the last scan.
func (t *table) scan() (fresh, ended []*process, err error) {
	inodes, err := listPIDs(t.host.proc)
	if err != nil {
		return nil, nil, fmt.Errorf("listing processes: %w", err)
	}
	t.scans++
	for pid, inode := range inodes {
		p := t.byPID[pid]
		if p != nil && p.inode == inode && p.eagerUntil < t.scans && (pid+t.scans)%lazyScans != 0 {
			p.listed = t.scans
			continue
		}
		s, err := t.host.status(pid)
		switch {
		case err != nil && !isGone(err) && p != nil: // The cause may be ours, such as a lack of file descriptors.
			s = p.status
		case err != nil || s.zombie:
			continue
		case p == nil:
			p = t.add(s)
		case p.identity != s.identity:
			ended = append(ended, p)
			p = t.add(s)
		}
		p.status, p.listed, p.inode = s, t.scans, inode
		fresh = append(fresh, p)
	}
	for pid, p := range t.byPID {
		if p.listed != t.scans {
			ended = append(ended, p)
			delete(t.byPID, pid)
		}
	}
	for _, p := range ended {
		const kept = 4
		if p.hasEnded = true; p.hasJIT() && !p.forked {
			t.lastEnded = append(t.lastEnded[max(len(t.lastEnded)-kept+1, 0):], p)
		}
	}
	return fresh, ended, nil
}

func (t *table) add(s status) *process {
	p := &process{host: t.host, status: s, found: time.Now()}
	p.Runtime = runtimes.Unknown
	if t.scans > 1 { // Those that were there before the first scan are not new.
		p.eagerUntil = t.scans + eagerScans
	}
	t.byPID[s.pid] = p
	return p
}

// keepFresh makes the next scan read p.
func (t *table) keepFresh(p *process) { p.eagerUntil = max(p.eagerUntil, t.scans+1) }

// lineage yields p, and then its ancestors.
func (t *table) lineage(p *process) iter.Seq[*process] {
	return func(yield func(*process) bool) {
		for q, depth := p, 0; q != nil && depth < maxDepth && yield(q); depth++ {
			q = t.parentOf(q)
		}
	}
}

// ancestorsOf returns the readers of the processes that p is a copy of.
func (t *table) ancestorsOf(p *process) (readers []runtimes.Reader) {
	for above := range t.lineage(t.parentOf(p)) {
		if p.isForkOf(above) {
			readers = append(readers, above.reader)
		}
	}
	for _, ended := range t.lastEnded {
		if readers == nil && ended.firstStack == p.stack {
			readers = append(readers, ended.reader)
		}
	}
	return readers
}

// parentOf returns nil if the parent is not known. A process that is younger than p has only taken its pid.
func (t *table) parentOf(p *process) *process {
	if parent := t.byPID[p.parent]; parent != nil && parent.start <= p.start {
		return parent
	}
	return nil
}
