package process

import (
	"errors"
	"maps"
	"slices"
	"time"

	"go.opentelemetry.io/otel/attribute"

	"github.com/otelstatsgo/otelstats-go/internal/agent/runtimes"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/emit"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/metrics"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/schema"
)

const (
	// spareEndings is how many ended series may await delivery, beyond the most that were ever live at once.
	spareEndings = 1024
	// briefLife is the time under which a program's last value is likely to be the only one that its user gets.
	briefLife = time.Minute
)

var errEndingsLost = errors.New("processes ended faster than their last zeros were delivered, " +
	"so a backend may show their last values for some minutes")

// A seriesSet turns snapshots into points. A series that ends gets a last zero, which is sent until it has arrived.
// A backend would otherwise keep the last value in its sums, which Prometheus does for five minutes.
// The zero value is ready to use.
type seriesSet struct {
	live     map[owner]*series
	ended    []*series
	mostLive int

	isCollected bool // ever
	isFinished  bool // the next collection is the last
}

// An owner distinguishes one process's series from all others.
type owner struct {
	service metrics.ServiceKey
	pid     int
	runtime *runtimes.Runtime
}

func (s *snapshot) owner() owner { return owner{s.service.key, s.pid, s.runtime} }

// A series is the state of the export of one owner.
type series struct {
	*snapshot
	isFresh, wasCollected bool // no collection has had this snapshot; one has had an earlier one
	// usage has the points of jit.memory.usage that a backend may still hold. Their source or their parts can change.
	usage []metrics.Point

	hasExited bool // its process has, so that even totals that no collection has had are sent
	sendsLast bool // the last values are sent once before the zeros
	keepsLast bool // the last values get no zeros if the monitoring ends with them
	isOffered bool // the latest collection had the zeros
}

func (s *snapshot) isExported() bool { return s.hasJIT || s.perfSizes != nil }

// amend takes the last snapshot of a program that has ended. In a family, a brief program that ends the monitoring
// keeps its last values, since its user is about to query them. A brief worker's are sent if no earlier ones were.
func (set *seriesSet) amend(s *snapshot, hasExited, isFamily bool) {
	last := set.live[s.owner()]
	if last == nil && !s.isExported() {
		return
	}
	if last == nil { // Its perf map was found only now.
		last = &series{isFresh: true}
		set.live[s.owner()] = last
	}
	last.hasExited = hasExited
	isBrief := isFamily && hasExited && s.age < briefLife
	last.snapshot, last.keepsLast = s, isBrief && s.service.root.hasEnded
	last.sendsLast = isBrief && last.isFresh && (last.keepsLast || !last.wasCollected)
}

// update takes the members of a sample, and ends the series of all others. It reports whether an ending was lost.
func (set *seriesSet) update(members []*snapshot) (hasLost bool) {
	before := set.live
	set.live = make(map[owner]*series, len(before))
	for _, s := range members {
		if !s.isExported() {
			continue
		}
		next := &series{snapshot: s, isFresh: true}
		if earlier := before[s.owner()]; earlier != nil {
			next.wasCollected, next.usage = earlier.wasCollected, earlier.usage
			delete(before, s.owner())
		}
		set.live[s.owner()] = next
	}
	for _, s := range before {
		if s.wasCollected || s.hasExited {
			set.ended = append(set.ended, s)
		}
	}
	set.mostLive = max(set.mostLive, len(set.live))
	excess := max(len(set.ended)-spareEndings-set.mostLive, 0)
	set.ended = set.ended[excess:]
	return excess > 0 && set.isCollected
}

// collect returns the values of each service.
func (set *seriesSet) collect() []*metrics.Service {
	set.isCollected = true
	services, taken := make(map[metrics.ServiceKey]*metrics.Service), make(map[owner]bool)
	add := func(s *series, points *metrics.Points) {
		if taken[s.owner()] { // The series have passed to another process with the same pid.
			return
		}
		taken[s.owner()] = true
		from := s.service
		if services[from.key] == nil {
			services[from.key] = &metrics.Service{Resource: from.resource, Start: from.start, IsOlder: from.isOlder}
		}
		to := services[from.key]
		to.Points.Merge(points)
		to.Counted = append(to.Counted, s.perfSizes...)
		if seen := s.jit.Seen; seen != nil {
			to.Counted = append(to.Counted, s.counted(s.jit.Source, &seen.Sizes, seen.Since)...)
		}
	}
	for _, s := range set.live {
		if s.service.awaitsVersion && !set.isFinished {
			continue
		}
		add(s, s.points())
		s.isFresh, s.wasCollected = false, true
	}
	isLast := set.isFinished || len(set.live) == 0
	for _, s := range slices.Backward(set.ended) {
		if s.sendsLast {
			add(s, s.points())
		} else {
			add(s, totals(s.points(), !s.keepsLast || !isLast))
		}
		s.isOffered, s.sendsLast = !s.sendsLast, false
	}
	return slices.Collect(maps.Values(services))
}

// delivered forgets the zeros that have arrived.
func (set *seriesSet) delivered() {
	set.ended = slices.DeleteFunc(set.ended, func(s *series) bool { return s.isOffered })
	for _, s := range set.live {
		s.usage = slices.DeleteFunc(s.usage, func(p metrics.Point) bool { return p.Int == 0 })
	}
}

func (s *snapshot) attrs(source string) []attribute.KeyValue {
	return emit.NewOrigin(s.runtime.Name, source, schema.PID.Int(s.pid)).Attrs
}

// points returns the snapshot's values. jit.memory.usage has one source: the runtime's own value where that is read,
// or else the mappings. The series of any earlier source is zero.
func (s *series) points() *metrics.Points {
	var points metrics.Points
	add := func(values []runtimes.Value, attrs ...attribute.KeyValue) {
		for _, v := range values {
			points.Float(v.Metric, v.Value, slices.Concat(attrs, v.Attrs)...)
		}
	}
	if s.hasJIT {
		points.Int(schema.JITProcesses, 1, schema.JITName.String(s.runtime.Name))
	}
	if s.isMeasured {
		add(s.jit.Values, s.attrs(s.jit.Source)...)
		ofMappings := s.attrs("procmaps")
		points.Int(schema.JITCommitted, s.jit.Committed, ofMappings...)
		if _, hasOwn := s.jit.Sum(schema.JITUsage); !hasOwn {
			points.Int(schema.JITUsage, s.jit.Committed, ofMappings...)
		}
	}
	add(s.waits.Values, schema.PID.Int(s.pid))

	for _, earlier := range s.usage {
		points.Raise(metrics.Point{Metric: earlier.Metric, Attrs: earlier.Attrs})
	}
	s.usage = s.usage[:0]
	for p := range points.All() {
		if p.Metric == schema.JITUsage {
			s.usage = append(s.usage, p)
		}
	}
	return &points
}

// totals returns the points that are still true after their process: its counters, and perhaps zeros for what it held.
func totals(points *metrics.Points, hasZeros bool) *metrics.Points {
	var after metrics.Points
	for p := range points.All() {
		switch {
		case p.Metric.Kind == schema.Counter:
			after.Raise(p)
		case p.Metric.Kind == schema.UpDownCounter && hasZeros:
			after.Raise(metrics.Point{Metric: p.Metric, Attrs: p.Attrs})
		}
	}
	return &after
}

// counted returns nil for an empty histogram.
func (s *snapshot) counted(source string, sizes *metrics.Histogram, since time.Time) []metrics.Counted {
	if sizes.Count() == 0 {
		return nil
	}
	return []metrics.Counted{{Attrs: metrics.NewAttrs(s.attrs(source)), Start: since, Histogram: *sizes}}
}
