package summary

import (
	"time"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/callsite"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/wait/goroutine"
)

// An Endpoint sums the sampled local root spans of one name.
// Its times are in seconds, since 100,000 open requests would overflow a Duration in a day.
type Endpoint struct {
	Requests int64
	Longest  time.Duration
	States   [goroutine.NumStates]float64
	// Lines has the program's lines that have blocked these requests longest.
	Lines []Line
}

// A Line is the time that requests were blocked at one line.
type Line struct {
	callsite.Site
	Seconds float64
	weight  float64 // includes the lines that this one has replaced
}

// Add adds other requests.
func (e *Endpoint) Add(other *Endpoint) {
	e.Requests += other.Requests
	e.Longest = max(e.Longest, other.Longest)
	for state, seconds := range other.States {
		e.States[state] += seconds
	}
	for _, l := range other.Lines {
		e.AddLine(l.Site, l.Seconds)
	}
}

// AddLine adds time at a line. Past the limit, a new line replaces the lightest and inherits
// its weight, as in the Space-Saving algorithm, so that a late incident still appears.
func (e *Endpoint) AddLine(site callsite.Site, seconds float64) {
	const maxLines = 16
	lightest := 0
	for i := range e.Lines {
		l := &e.Lines[i]
		if l.Site == site {
			l.Seconds, l.weight = l.Seconds+seconds, l.weight+seconds
			return
		}
		if l.weight < e.Lines[lightest].weight {
			lightest = i
		}
	}
	if len(e.Lines) < maxLines {
		e.Lines = append(e.Lines, Line{site, seconds, seconds})
	} else {
		e.Lines[lightest] = Line{site, seconds, e.Lines[lightest].weight + seconds}
	}
}

// Endpoints holds endpoints by name.
type Endpoints map[string]*Endpoint

// Add adds the endpoints of a message. Past a cardinality limit, they are summed under one name.
func (all Endpoints) Add(others Endpoints) {
	const maxEndpoints = 1024
	for name, other := range others {
		if other == nil {
			continue
		}
		if all[name] == nil && len(all) >= maxEndpoints {
			name = "_OTHER"
		}
		if all[name] == nil {
			all[name] = new(Endpoint)
		}
		all[name].Add(other)
	}
}
