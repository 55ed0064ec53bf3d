package process

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"time"

	"github.com/otelstatsgo/otelstats-go/internal/agent/runtimes"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/metrics"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/schema"
)

const (
	// warmUp is how long a runtime may go without JIT memory before the user gets a hint.
	warmUp = 10 * time.Second
	// maxRecords bounds the processes that are kept for the report, and maxProblems the problems that are logged.
	maxRecords, maxProblems = 1024, 32
)

// A Record is what a report needs of one process.
type Record struct {
	PID              int
	Service, Process string
	// Peak is the most that its mappings held, or that its runtime has reported, which may have more than code.
	Peak int64
	// Fullest is the reading with the most memory in use. Latest is the last that had any values,
	// and First the first that had jit.memory.allocated.
	Fullest, First, Latest runtimes.Reading
	// Monitored is the time from the process's discovery to Latest.
	Monitored time.Duration
	// Waits has the estimates for its runtime's lock, whose title is Lock.
	Waits runtimes.Reading
	Lock  string
}

// A journal turns snapshots into warnings while the processes run, and into records for a report at the end.
type journal struct {
	host       *Host
	losses     *metrics.Losses
	records    map[string]*Record
	dropped    int // records
	unreadable int // processes
	problems   int // that have been logged
	logged     map[string]bool
	noHint     map[*runtimes.Runtime]bool      // it has shown JIT memory, or the hint has been given
	idle       map[*runtimes.Runtime]*snapshot // the oldest process of each of the others
}

func newJournal(host *Host, losses *metrics.Losses) *journal {
	return &journal{
		host: host, losses: losses,
		records: make(map[string]*Record),
		logged:  make(map[string]bool),
		noHint:  make(map[*runtimes.Runtime]bool),
		idle:    make(map[*runtimes.Runtime]*snapshot),
	}
}

// review keeps what the report needs of a process. It reports a new problem, and a JIT that seems to be off.
func (j *journal) review(before, s *snapshot) {
	j.record(before, s)
	if before.firstStack != s.firstStack { // A new program's problems are new.
		before = new(snapshot)
	}
	j.reportProblem(s, &before.jit, &s.jit)
	j.reportProblem(s, &before.waits, &s.waits)
	switch rt := s.runtime; {
	case isJITOn(&s.jit):
		j.noHint[rt] = true
	case j.noHint[rt]:
	case rt.Unmapped != "":
		j.noHint[rt] = true
		j.losses.Warn(fmt.Errorf("%v %s", s, rt.Unmapped))
	case s.jit.Hint != "" && s.age >= cmp.Or(j.idle[rt], s).age:
		if j.idle[rt] = s; s.age >= warmUp {
			j.hint(rt)
		}
	}
}

// reportProblem counts a problem when it begins. Many processes tend to share theirs, so each is logged once.
func (j *journal) reportProblem(s *snapshot, before, now *runtimes.Reading) {
	problem := now.Problem
	isNew := problem != nil && fmt.Sprint(before.Problem) != problem.Error()
	if !isNew || j.hasEnded(s, problem) {
		return
	}
	cause := "malformed"
	if errors.Is(problem, fs.ErrPermission) {
		cause = "unreadable"
	}
	j.losses.Errors(now.Source, cause).Add(1)
	if j.logged[problem.Error()] || j.problems == maxProblems {
		return
	}
	j.logged[problem.Error()] = true
	if j.problems++; j.problems == maxProblems {
		problem = fmt.Errorf("%w (further problems are only counted)", problem)
	}
	j.losses.Warn(fmt.Errorf("in %v, %w", s, problem))
}

// hasEnded reports whether a problem is caused by the program's exit, or by an exec. Both change the address of its stack.
// An exiting process loses that before it frees its memory, and becomes a zombie only afterwards.
func (j *journal) hasEnded(s *snapshot, problem error) bool {
	now, err := j.host.status(s.pid)
	return isGone(problem) || err != nil || now.zombie || now.identity != s.identity || now.stack != s.firstStack
}

// reportUnreadable counts a process that cannot be read. To an ordinary user most are, so only a few are logged.
func (j *journal) reportUnreadable(rt *runtimes.Runtime, err error, wasGiven bool) {
	maxLogged := 1
	if wasGiven {
		maxLogged = 10
	}
	j.noHint[rt] = true // Its JIT may well be on.
	switch j.unreadable++; {
	case j.unreadable == maxLogged:
		err = fmt.Errorf("%w (further processes like this are only counted)", err)
	case j.unreadable > maxLogged:
		err = nil
	}
	j.losses.Error("procmaps", "unreadable", err)
}

// report counts an error each time, and logs it once.
func (j *journal) report(cause string, err error) {
	j.losses.Errors("procmaps", cause).Add(1)
	j.warn(err)
}

// warn logs an error of the monitor as a whole, once. There are few of those, so no process can displace them.
func (j *journal) warn(err error) {
	if !j.logged[err.Error()] {
		j.logged[err.Error()] = true
		j.losses.Warn(err)
	}
}

func (j *journal) record(before, s *snapshot) {
	if s.jit.Committed == 0 && len(s.jit.Values)+len(s.waits.Values)+len(before.waits.Values) == 0 {
		return
	}
	name := s.String()
	record := j.records[name]
	if record == nil {
		j.evict()
		record = &Record{PID: s.pid, Process: name}
		j.records[name] = record
	}
	if earlier := j.records[before.String()]; earlier != nil { // After an exec, the totals move to the new name.
		earlier.Waits = runtimes.Reading{}
	}
	record.Service, record.Waits = s.service.name(), s.waits
	if lock := s.runtime.Lock; lock != nil {
		record.Lock = lock.Title
	}
	if _, hasFirst := record.First.Sum(schema.JITAllocated); !hasFirst {
		record.First = s.jit
	}
	if len(s.jit.Values) > 0 {
		record.Latest, record.Monitored = s.jit, s.age
	}
	most, _ := record.Fullest.Sum(schema.JITUsage)
	used, isKnown := s.jit.Sum(schema.JITUsage)
	if isKnown && used >= most {
		record.Fullest = s.jit
	} else if !isKnown && s.jit.Problem != nil && !j.hasEnded(s, s.jit.Problem) {
		record.Fullest = runtimes.Reading{} // An early value would pass for the most.
	}
	record.Peak = max(record.Peak, s.jit.Committed, int64(used))
}

// evict drops the smaller half of the records, if there are too many. With the JIT off, only their waits differ.
func (j *journal) evict() {
	if len(j.records) < 2*maxRecords {
		return
	}
	bySize := func(a, b *Record) int {
		aWaited, _ := a.Waits.Sum(schema.SampledWaitTime)
		bWaited, _ := b.Waits.Sum(schema.SampledWaitTime)
		return cmp.Or(cmp.Compare(a.Peak, b.Peak), cmp.Compare(aWaited, bWaited))
	}
	for _, record := range slices.SortedFunc(maps.Values(j.records), bySize)[:maxRecords] {
		delete(j.records, record.Process)
	}
	j.dropped += maxRecords
}

// hint gives the advice for a runtime's idle process, unless that is not needed.
func (j *journal) hint(rt *runtimes.Runtime) {
	if j.noHint[rt] {
		return
	}
	j.noHint[rt] = true
	p, caveat := j.idle[rt], ""
	if p.age < time.Second {
		caveat = ", but was monitored for under a second, which may be too short"
	}
	j.losses.Warn(fmt.Errorf("%v showed no JIT memory%s; %s", p, caveat, p.jit.Hint))
}
