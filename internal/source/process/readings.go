package process

import (
	"maps"
	"slices"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"github.com/otelstatsgo/otelstats-go/internal/telemetry/collect"
	"github.com/otelstatsgo/otelstats-go/internal/telemetry/schema"
)

const (
	// maxDepartures bounds the processes that wait for a collection after their end.
	maxDepartures = 1024
	// briefLife is the time under which a program's last figure is likely to be the only one that its user gets.
	briefLife = time.Minute
)

// An owner is what tells one process's series from all others.
type owner struct {
	service collect.ServiceKey
	pid     int
	runtime *jitRuntime
}

// A reading is the series of one process at one time.
type reading struct {
	owner    owner
	resource attribute.Set
	start    time.Time
	points   collect.Points
	sizes    []collect.Counted
}

// read returns nil for a process that is left out.
func (p *process) read() *reading {
	if p.service == nil {
		return nil
	}
	s := p.service
	r := &reading{owner: owner{collect.KeyOf(s.resource), p.pid, p.runtime}, resource: s.resource, start: s.start}
	if p.hasJIT() {
		r.points.Int(schema.JITProcesses, 1, schema.JITName.String(p.runtime.name))
	}
	if p.measured {
		r.points.Int(schema.JITUsage, p.bytes, p.origin("procmaps").Attrs...)
		if p.insight != nil {
			p.insight.observe(&r.points, p)
		}
	}
	if m := p.perf; m != nil && m.sizes.Count() > 0 {
		r.sizes = []collect.Counted{{Attrs: collect.NewAttrs(p.origin("perfmap").Attrs), Start: m.began, Histogram: m.sizes}}
	}
	if !p.hasJIT() && r.sizes == nil {
		return nil
	}
	return r
}

// totals returns the part of r that is still true after the process: its counters and its sizes.
// With zeros, it also says that the process holds nothing now. A backend would otherwise keep
// the last figure in its sums, which Prometheus does for five minutes.
func (r *reading) totals(zeros bool) *reading {
	after := &reading{owner: r.owner, resource: r.resource, start: r.start, sizes: r.sizes}
	for p := range r.points.All() {
		switch {
		case p.Metric.Kind == schema.Counter:
			after.points.Raise(p)
		case p.Metric.Kind == schema.UpDownCounter && zeros:
			after.points.Raise(collect.Point{Metric: p.Metric, Attrs: p.Attrs})
		}
	}
	return after
}

// A departure is the end of one owner's series, which is sent until it has arrived.
type departure struct {
	last *reading
	// unseen says that the last figures are sent once before the end is.
	unseen bool
	// withProgram says that a brief program has ended, and not just one of its workers.
	withProgram bool
	// offered says that the latest collection had the end.
	offered bool
}

func (w *Watcher) depart(d departure) {
	if len(w.departures) == maxDepartures {
		w.departures = slices.Delete(w.departures, 0, 1)
	}
	w.departures = append(w.departures, &d)
}

// supersede takes next as the series of p, and ends the earlier ones if they were others.
func (w *Watcher) supersede(p *process, next *reading) {
	if p.reported != nil && (next == nil || next.owner != p.reported.owner) {
		w.depart(departure{last: p.reported})
	}
	p.reported = next
}

// retire ends the series of a process that has ended.
func (w *Watcher) retire(p *process) {
	if p.perf != nil {
		p.followPerfMap(w.config.Losses)
	}
	wasReported := p.reported != nil
	if w.supersede(p, p.read()); p.reported == nil {
		return
	}
	d := departure{last: p.reported}
	if w.family != nil && time.Since(p.found) < briefLife {
		d.withProgram = p.service.root.ended
		d.unseen = p.uncollected && (d.withProgram || !wasReported)
	}
	w.depart(d)
}

// Collect takes a sample, and returns the values of each service. The caller tells [Watcher.Delivered] if they arrive.
func (w *Watcher) Collect() []*collect.Service {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.sample()

	services := make(map[collect.ServiceKey]*collect.Service)
	taken := make(map[owner]bool)
	add := func(r *reading) {
		if taken[r.owner] { // The series have passed to another process with the same pid.
			return
		}
		taken[r.owner] = true
		s := services[r.owner.service]
		if s == nil {
			s = &collect.Service{Resource: r.resource, Start: r.start}
			services[r.owner.service] = s
		}
		s.Points.Merge(&r.points)
		s.Counted = append(s.Counted, r.sizes...)
	}
	for _, p := range w.table.byPID {
		w.supersede(p, p.read())
		p.uncollected = false
		if p.reported != nil {
			add(p.reported)
		}
	}
	// A brief program that ends the watch keeps its last figures, since its user is about to look at them.
	isOver := w.family != nil && (w.finished || len(w.members) == 0)
	for _, d := range slices.Backward(w.departures) {
		if d.unseen {
			add(d.last)
		} else {
			add(d.last.totals(!isOver || !d.withProgram))
		}
		d.offered, d.unseen = !d.unseen, false
	}
	return slices.Collect(maps.Values(services))
}

// Delivered says that all of the latest collection has arrived, so that the ends of series need not be sent again.
func (w *Watcher) Delivered() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.departures = slices.DeleteFunc(w.departures, func(d *departure) bool { return d.offered })
}
