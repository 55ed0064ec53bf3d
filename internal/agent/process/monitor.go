// Package process measures the JITs of other processes from outside, and determines the service of each.
// It names no runtime: package runtimes has the rules for each.
//
// A sample has three stages. The table scans the host's processes. Each that a selector chooses is read: a family
// holds given processes and their descendants, and a discovery finds them by itself. The selector then groups them
// into services. The result is one snapshot for each process, from which the series set makes points, and the journal
// makes warnings and a report.
package process

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"sync"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelstatsgo/otelstats-go/internal/agent/peek"
	"github.com/otelstatsgo/otelstats-go/internal/agent/runtimes"
	"github.com/otelstatsgo/otelstats-go/internal/agent/waitsampler"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/export"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/metrics"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/schema"
)

// Config holds a Monitor's settings. Only Host is required.
type Config struct {
	Host *Host
	// PIDs selects these processes and their descendants. If it is empty, the processes with a JIT are discovered.
	PIDs []int
	// Match, if not nil, limits discovery to the processes whose command line matches, and their descendants.
	Match *regexp.Regexp
	// SoleName, if not empty, means that the only PID is just one service.
	// It is that service's default name, unless unrelated programs would share it.
	SoleName string
	// IsParent means that this process has started the only PID. The orphans that it adopts, as a subreaper
	// or as pid 1, then belong to the sole service, and some locks are sampled even without Waits.
	IsParent bool
	// Waits turns on the sampling of the locks inside runtimes, and Budget limits its overhead.
	Waits  bool
	Budget waitsampler.Budget
	// Probed, if not nil, is a runtime that is measured by other means, so that the user needs no hint about its JIT.
	Probed *runtimes.Runtime
	// OnScan, if not nil, is called with the result of each attempt to list the processes.
	OnScan func(error)
}

// Output describes the pipeline that a Monitor reports to.
type Output struct {
	Losses *metrics.Losses
	Tracer trace.Tracer
	// Given holds the resource attributes that the user has set, which win over those of any process.
	Given []attribute.KeyValue
	// Interval is the longest time between two samples. Collects means that the pipeline takes one that often.
	Interval time.Duration
	Collects bool
}

// A selector decides which processes are read, and which service each belongs to. The Monitor's lock is held.
type selector interface {
	// choose returns the processes to read, among those whose status is fresh.
	choose(fresh []*process) []*process
	// group returns the members of each service by its root process, once all have been read.
	group(read []*process) map[*process][]*process
}

// A Monitor samples processes. It is safe for concurrent use.
type Monitor struct {
	config  Config
	output  Output
	began   time.Time
	sampler *waitsampler.Sampler
	sole    *process // the root of the only service, or nil

	polling     sync.WaitGroup
	stopPolling context.CancelFunc

	mu       sync.Mutex
	selector selector
	table    *table
	members  []*snapshot // of all services, at the latest sample, which replaces the slice
	claimed  int         // the pid whose waits the caller of Claim makes spans of
	series   seriesSet
	journal  *journal
}

// A snapshot is one member of a service at one sample. It is immutable.
type snapshot struct {
	identity
	firstStack uint64 // identifies the program
	service    *service
	runtime    *runtimes.Runtime
	executable string
	age        time.Duration // since the process was found

	hasJIT, isMeasured bool
	jit, waits         runtimes.Reading
	perfSizes          []metrics.Counted
}

func (s *snapshot) String() string { return fmt.Sprintf("%s (pid %d)", s.executable, s.pid) }

// NewMonitor returns a Monitor that has taken no sample yet.
func NewMonitor(c Config, out Output) *Monitor {
	if c.SoleName == "" { // One instance ID for all would merge the replicas.
		isInstance := func(kv attribute.KeyValue) bool { return kv.Key == schema.ServiceInstance }
		out.Given = slices.DeleteFunc(slices.Clone(out.Given), isInstance)
	}
	m := &Monitor{
		config: c, output: out, began: time.Now(), sampler: waitsampler.New(c.Budget, out.Losses.Warn),
		stopPolling: func() {}, table: newTable(c.Host), journal: newJournal(c.Host, out.Losses),
	}
	m.journal.noHint[c.Probed] = true
	if m.isFamily() {
		m.selector = newFamily(m)
	} else {
		m.selector = &discovery{Monitor: m, self: c.Host.self(), hadJITOn: make(map[string]bool)}
	}
	return m
}

// isFamily reports whether the user has named the processes, so that even one without a JIT is of interest.
func (m *Monitor) isFamily() bool { return len(m.config.PIDs) > 0 }

// samplesLock reports whether the waits for a runtime's lock are to be sampled.
func (m *Monitor) samplesLock(r *runtimes.Runtime) bool {
	return r.Lock != nil && (m.config.Waits || m.config.IsParent && r.Lock.IsSampledUnderRun)
}

// Close closes the files that are being followed, and ends the sampling of locks.
// The Monitor must not sample after that.
func (m *Monitor) Close() {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, p := range m.table.byPID {
		p.perf.close()
		p.subject.Close()
	}
}

// sample measures every process now.
func (m *Monitor) sample() {
	m.mu.Lock()
	defer m.mu.Unlock()
	fresh, ended, err := m.table.scan()
	if m.config.OnScan != nil {
		m.config.OnScan(err)
	}
	if err != nil {
		m.journal.report("unreadable", err)
		return
	}
	if m.table.scans == 1 && len(m.table.byPID) == 0 {
		m.journal.warn(fmt.Errorf("%s has no processes at all; is the host's /proc mounted there?", m.config.Host.proc))
	}
	perfDeadline := time.Now().Add(perfBudget)
	for _, p := range ended {
		p.perf.finish(perfDeadline)
		m.endProgram(p)
	}

	chosen := m.selector.choose(fresh)
	slices.SortFunc(chosen, oldestFirst) // A forked process is read after the one that it is a copy of.
	for _, p := range chosen {
		m.read(p, perfDeadline)
	}

	m.members = nil
	for root, members := range m.selector.group(chosen) {
		service := m.updateService(root, mainOf(members))
		for _, p := range members {
			m.findLock(p)
			m.members = append(m.members, m.snapshot(p, service))
		}
	}
	if m.series.update(m.members) {
		m.journal.report("queue_full", errEndingsLost)
	}
}

func oldestFirst(a, b *process) int { return cmp.Or(cmp.Compare(a.start, b.start), a.pid-b.pid) }

// read brings the reading of a process up to date.
func (m *Monitor) read(p *process, perfDeadline time.Time) {
	// The stack is 0 while a thread exits, which the program may outlive.
	if hasCalledExec := p.stack != 0 && p.stack != p.firstStack; hasCalledExec && p.subject != nil {
		m.endProgram(p)
	}
	err := p.measure()
	if err == nil && (m.isFamily() || p.hasJIT()) {
		p.followPerfMap(m.output.Losses, perfDeadline)
	}
	if err == nil {
		err = p.readRuntime(m.table)
	}
	if err == nil || isGone(err) {
		return
	}
	p.isMeasured, p.reading = false, runtimes.Reading{}
	if !p.isUnreadable {
		p.isUnreadable = true
		m.journal.reportUnreadable(p.Runtime, explain(p.pid, err), m.isFamily())
	}
}

// endProgram takes the last values of a program that has ended, or that has called exec.
func (m *Monitor) endProgram(p *process) {
	p.subject.Close()
	if p.latest != nil {
		m.series.amend(m.snapshot(p, p.latest.service), p.hasEnded, m.isFamily())
	}
}

// snapshot returns the present state of a member, which the journal has reviewed. It also sends the spans of its waits.
func (m *Monitor) snapshot(p *process, service *service) *snapshot {
	s := &snapshot{
		identity: p.identity, firstStack: p.firstStack, service: service, runtime: p.Runtime, executable: p.Executable,
		age: time.Since(p.found), hasJIT: p.hasJIT(), isMeasured: p.isMeasured, jit: p.reading,
		waits: runtimes.Reading{Source: waitsampler.Source, Problem: p.lockProblem},
	}
	if p.perf != nil {
		s.perfSizes = s.counted("perfmap", &p.perf.sizes, p.perf.began)
	}
	if p.subject != nil {
		s.waits = p.subject.Reading()
	}
	if p.subject != nil && p.pid != m.claimed {
		ctx := export.WithService(context.Background(), service.resource)
		phases, _ := p.subject.TakePhases()
		for _, phase := range phases {
			if phase.IsLongWait() {
				wait := phase.Span(p.subject.Lock(), p.pid)
				wait.Record(ctx, m.output.Tracer)
			}
		}
	}
	m.journal.review(cmp.Or(p.latest, new(snapshot)), s)
	p.latest = s
	return s
}

// findLock starts to sample the lock of a member, if that is wanted.
func (m *Monitor) findLock(p *process) {
	if !m.samplesLock(p.Runtime) {
		return
	}
	host, pid := p.host, p.pid
	isStopped := func() bool {
		s, _ := host.status(pid)
		return s.stopped
	}
	subject, err := p.lock.Get(&p.Target, func(t *runtimes.Target, _ *peek.Memory) (*waitsampler.Subject, error) {
		p.subject.Close()
		return m.sampler.Add(waitsampler.Process{Target: t, IsStopped: isStopped, Earlier: p.subject})
	})
	if !errors.Is(err, runtimes.ErrNotRunning) {
		p.subject, p.lockProblem = subject, runtimes.Explain(p.Runtime.Lock.Title, err)
	}
}

// Claim leaves the spans of one process's waits to the caller, in place of any other's that it has claimed.
// It returns the lock of that process, or nil while that has not been found.
func (m *Monitor) Claim(pid int) *waitsampler.Subject {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.claimed = pid
	if p := m.table.byPID[pid]; p != nil {
		return p.subject
	}
	return nil
}

// Collect takes a sample, and returns the values of each service. The caller calls [Monitor.Delivered] if they arrive.
func (m *Monitor) Collect() []*metrics.Service {
	m.sample()
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.series.collect()
}

// Delivered records that all of the latest collection has arrived, so that its last zeros need not be sent again.
func (m *Monitor) Delivered() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.series.delivered()
}

// Sole returns the resource of the only service, if there is just one.
func (m *Monitor) Sole() (resource attribute.Set, ok bool) {
	if m.sole == nil {
		return resource, false
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.sole.founded.resource, true
}

// Finish stops polling, takes a sample, and logs the hints that are still due. The next collection is the last.
func (m *Monitor) Finish() {
	m.stopPolling()
	m.polling.Wait()
	m.sample()
	m.mu.Lock()
	defer m.mu.Unlock()
	m.series.isFinished = true
	for rt := range m.journal.idle {
		m.journal.hint(rt)
	}
}

// Records returns those of the processes that had any value, and how many small ones were dropped.
func (m *Monitor) Records() (records []Record, dropped int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, record := range m.journal.records {
		records = append(records, *record)
	}
	return records, m.journal.dropped
}

// latestMembers returns the processes that were alive at the latest sample.
func (m *Monitor) latestMembers() []*snapshot {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.members
}

// Services returns the name of each service at the latest sample, in order.
func (m *Monitor) Services() []string {
	names := make(map[*service]string)
	for _, s := range m.latestMembers() {
		names[s.service] = s.service.name()
	}
	return slices.Sorted(maps.Values(names))
}

// Survivor returns the lowest pid that had a JIT at the latest sample, or 0 if none had.
func (m *Monitor) Survivor() (pid int) {
	for _, s := range m.latestMembers() {
		if s.hasJIT && (pid == 0 || s.pid < pid) {
			pid = s.pid
		}
	}
	return pid
}
