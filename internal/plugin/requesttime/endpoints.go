package requesttime

import (
	"maps"
	"strings"
	"sync/atomic"
	"time"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/callsite"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/metrics"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/schema"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/text"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/wait/goroutine"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/wait/park"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/wait/summary"
)

// maxEndpoints is the cardinality limit.
const maxEndpoints = 128

// Endpoints sums the sampled local roots by their names. The zero value is empty, and is safe for concurrent use.
type Endpoints struct {
	// OnUpdate, if it is set before the first request, is called when [Endpoints.TakeRecent] has more. It must not block.
	OnUpdate func()

	byName atomic.Pointer[map[string]*endpoint] // replaced by a copy for each new name
}

type endpoint struct {
	lock   *park.Lock                   // guards the rest, and is not measured as the program's locks are
	states [goroutine.NumStates]float64 // seconds
	recent summary.Endpoint             // the requests since TakeRecent
}

var locks = park.NewTable()

// add counts a request. The line is that of its longest block, if it has one.
func (e *Endpoints) add(name string, duration time.Duration, u *goroutine.Usage, line callsite.Site) {
	request := summary.Endpoint{Requests: 1, Longest: duration}
	to := e.endpoint(text.NameOrUnknown(name))
	to.lock.Lock()
	defer to.lock.Unlock()
	for state, d := range u.States {
		if d > 0 {
			request.States[state] = d.Seconds()
			to.states[state] += d.Seconds()
		}
	}
	if e.OnUpdate == nil {
		return
	}
	to.recent.Add(&request)
	if line != (callsite.Site{}) {
		to.recent.AddLine(line, u.Longest.Time.Seconds())
	}
	if to.recent.Requests == 1 {
		e.OnUpdate()
	}
}

func (e *Endpoints) known() map[string]*endpoint {
	if known := e.byName.Load(); known != nil {
		return *known
	}
	return nil
}

func (e *Endpoints) endpoint(name string) *endpoint {
	for {
		old := e.byName.Load()
		var known map[string]*endpoint
		if old != nil {
			known = *old
		}
		if known[name] == nil && len(known) >= maxEndpoints {
			name = schema.Overflow
		}
		if found := known[name]; found != nil {
			return found
		}
		grown := map[string]*endpoint{strings.Clone(name): {lock: locks.For(uintptr(len(known)))}}
		maps.Copy(grown, known)
		e.byName.CompareAndSwap(old, &grown)
	}
}

// Observe is a [metrics.Source] for goroutine.request.time.
func (e *Endpoints) Observe(ps *metrics.Points) {
	for name, endpoint := range e.known() {
		endpoint.lock.Lock()
		states := endpoint.states
		endpoint.lock.Unlock()
		for state, seconds := range states {
			if seconds > 0 {
				ps.Float(schema.RequestTime, seconds,
					schema.RequestName.String(name), schema.GoroutineState.String(goroutine.State(state).String()))
			}
		}
	}
}

// TakeRecent returns the requests since the last call, for "otelstats run".
func (e *Endpoints) TakeRecent() summary.Endpoints {
	all := make(summary.Endpoints)
	for name, endpoint := range e.known() {
		endpoint.lock.Lock()
		recent := endpoint.recent
		endpoint.recent = summary.Endpoint{}
		endpoint.lock.Unlock()
		if recent.Requests > 0 {
			all[name] = &recent
		}
	}
	return all
}
