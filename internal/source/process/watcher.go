package process

import (
	"fmt"
	"regexp"
	"slices"
	"sync"

	"go.opentelemetry.io/otel/attribute"

	"github.com/otelstatsgo/otelstats-go/internal/telemetry/collect"
	"github.com/otelstatsgo/otelstats-go/internal/telemetry/schema"
)

// Config holds a Watcher's settings. Host and Losses are required.
type Config struct {
	Host   *Host
	Losses *collect.Ledger
	// Given holds the resource attributes that the user has set, which win over those of any process.
	Given []attribute.KeyValue
	// SoleName, if not empty, says that there is just one service. It is that service's default name, unless it is a wrapper's.
	SoleName string
}

// A Watcher samples processes. It is safe for concurrent use.
type Watcher struct {
	config Config

	mu         sync.Mutex
	table      *table
	selector   selector
	family     *family    // the selector, or nil if that is a discovery
	sole       *service   // nil unless there is just one
	members    []*process // of all services, at the latest sample
	departures []*departure
	remarks    *remarks
	refusals   int
	failure    error // of the latest sample
	finished   bool
}

// New returns a Watcher of the processes that will be given to [Watcher.Add].
func New(c Config) *Watcher {
	f := &family{given: make(map[*process]bool)}
	w := newWatcher(c, f)
	w.family = f
	return w
}

// Discover returns a Watcher that finds the processes with a JIT, at each sample anew.
// If match is not nil, it keeps to those whose command line matches, or an ancestor's.
func Discover(c Config, match *regexp.Regexp) *Watcher {
	return newWatcher(c, &discovery{match: match, self: c.Host.self()})
}

func newWatcher(c Config, s selector) *Watcher {
	if c.SoleName == "" { // One instance id for all would merge the replicas.
		c.Given = slices.DeleteFunc(slices.Clone(c.Given), func(kv attribute.KeyValue) bool { return kv.Key == schema.ServiceInstance })
	}
	return &Watcher{config: c, table: newTable(c.Host), selector: s, remarks: newRemarks(c.Losses)}
}

// Add watches a process and its descendants. It is for a Watcher from [New], before its first sample.
func (w *Watcher) Add(pid int) error {
	s, err := w.config.Host.status(pid)
	if err != nil {
		return explain(pid, err)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	p := w.table.add(s)
	w.table.keepFresh(p)
	w.family.given[p] = true
	// Its service is described now, since the process may not live until a sample.
	if executable, err := w.config.Host.Executable(pid); err == nil {
		p.become(executable, recognise(executable, nil))
		p.describe()
	}
	if w.config.SoleName != "" {
		w.sole = serviceOf(p)
		w.sole.defaultName = w.config.SoleName
	}
	serviceOf(p).describe(p, w.config.Given)
	return nil
}

// AddOrphans adds the processes that this one adopts, as a subreaper or as pid 1, to the sole service.
func (w *Watcher) AddOrphans() {
	self, err := w.config.Host.status(w.config.Host.self())
	w.mu.Lock()
	defer w.mu.Unlock()
	if err == nil && w.sole != nil { // or else nothing can be watched, and sampling says why
		w.family.adopter, w.family.heir = self.identity, w.sole.root
	}
}

// Sole returns the resource of the only service, if the Watcher is for just one.
func (w *Watcher) Sole() (resource attribute.Set, ok bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.sole == nil {
		return resource, false
	}
	return w.sole.resource, true
}

// Services returns the name of each service at the latest sample, in order.
func (w *Watcher) Services() (names []string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	seen := make(map[*service]bool)
	for _, p := range w.members {
		if !seen[p.service] {
			seen[p.service] = true
			name, _ := p.service.resource.Value(schema.ServiceName)
			names = append(names, name.AsString())
		}
	}
	slices.Sort(names)
	return names
}

// Survivors returns the pids of the processes with a JIT that were alive at the latest sample, in order.
func (w *Watcher) Survivors() (pids []int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, p := range w.members {
		if p.hasJIT() {
			pids = append(pids, p.pid)
		}
	}
	slices.Sort(pids)
	return pids
}

// Err returns why the latest sample could not list the processes, if it could not.
func (w *Watcher) Err() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.failure
}

// Close lets go of the files that are being followed. The Watcher must not be used after that.
func (w *Watcher) Close() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, p := range w.table.byPID {
		if p.perf != nil && p.perf.file != nil {
			p.perf.file.Close()
		}
	}
}

// Sample measures every process now.
func (w *Watcher) Sample() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.sample()
}

func (w *Watcher) sample() {
	fresh, ended, err := w.table.scan()
	isNews := w.failure == nil
	if w.failure = err; err != nil {
		w.config.Losses.Errors("procmaps", "unreadable").Add(1)
		if isNews {
			w.config.Losses.Warn(err)
		}
		return
	}
	if w.table.scans == 1 && len(w.table.byPID) == 0 {
		w.config.Losses.Warn(fmt.Errorf("%s has no processes at all; is the host's /proc mounted there?", w.config.Host.proc))
	}
	for _, p := range ended {
		w.retire(p)
	}
	for _, p := range fresh {
		p.compared = false
	}
	wanted := slices.DeleteFunc(fresh, func(p *process) bool { return !w.selector.wants(w.table, p) })
	for _, p := range wanted {
		w.read(p)
	}
	if w.family != nil {
		w.family.split(w.table, wanted)
	}
	w.group(wanted)
	for _, p := range w.members {
		if p.uncollected { // and so has been read
			w.remarks.review(p)
		}
	}
}

// read samples one process. Under discovery, only those with a JIT are worth a look for a perf map.
func (w *Watcher) read(p *process) {
	switch err := p.sample(); {
	case isGone(err):
	case err != nil:
		w.refuse(p, err)
	case w.family != nil || p.hasJIT():
		p.followPerfMap(w.config.Losses)
	}
}

func (w *Watcher) refuse(p *process, err error) {
	p.measured = false
	if p.refused {
		return
	}
	p.refused = true
	w.refusals++
	maxTold := 10
	if w.family == nil { // An ordinary user can read few of a host's processes.
		maxTold = 1
	}
	switch err = explain(p.pid, err); {
	case w.refusals == maxTold:
		err = fmt.Errorf("%w (further processes like this are only counted)", err)
	case w.refusals > maxTold:
		err = nil
	}
	w.config.Losses.Error("procmaps", "unreadable", err)
}

// group puts each process under its service, and lets each service be described by its main process.
func (w *Watcher) group(processes []*process) {
	byRoot := make(map[*process][]*process)
	for _, p := range processes {
		p.service = nil
		if root := w.selector.rootOf(w.table, p); root != nil {
			byRoot[root] = append(byRoot[root], p)
		}
	}
	w.members = nil
	for root, members := range byRoot {
		if !slices.ContainsFunc(members, w.selector.makesService) {
			continue
		}
		s := serviceOf(root)
		s.describe(mainOf(members), w.config.Given)
		for _, p := range members {
			p.service = s
		}
		w.members = append(w.members, members...)
	}
}
