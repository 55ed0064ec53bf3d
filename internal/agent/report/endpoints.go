package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/wait/goroutine"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/wait/summary"
)

// Endpoints describes where the time of Go programs' sampled requests went.
func Endpoints(endpoints summary.Endpoints) Report {
	var rows []Row
	for name, e := range endpoints {
		var total float64
		for _, seconds := range e.States {
			total += seconds
		}
		if total <= 0 || e.Requests <= 0 {
			continue
		}
		r := row(name, Nanoseconds, int64(total/float64(e.Requests)*float64(time.Second)))
		r.Count = &e.Requests
		r.Cells = []Cell{
			number("Longest", Nanoseconds, e.Longest),
			label("Time", mainStates(e, total)),
			label("Blocked at", mainLine(e, total)),
		}
		rows = append(rows, r)
	}
	const title = "The slowest endpoints, by the mean time of their sampled requests"
	t := ranking("go.endpoints", title, "Endpoint", "Mean", rank(rows)).withCounts("Requests")
	return Report{Tables: []Table{t}}
}

// mainStates returns the largest three states that have a twentieth of the time.
func mainStates(e *summary.Endpoint, total float64) string {
	var states []goroutine.State
	for state, seconds := range e.States {
		if seconds >= total/20 {
			states = append(states, goroutine.State(state))
		}
	}
	slices.SortStableFunc(states, func(a, b goroutine.State) int { return cmp.Compare(e.States[b], e.States[a]) })
	var parts []string
	for _, state := range states[:min(len(states), 3)] {
		parts = append(parts, fmt.Sprintf("%v %.0f%%", state, 100*e.States[state]/total))
	}
	return strings.Join(parts, ", ")
}

// mainLine returns the line that has blocked longest, if that has a tenth of the time.
func mainLine(e *summary.Endpoint, total float64) string {
	if len(e.Lines) == 0 {
		return ""
	}
	longest := slices.MaxFunc(e.Lines, func(a, b summary.Line) int { return cmp.Compare(a.Seconds, b.Seconds) })
	if longest.Seconds < total/10 {
		return ""
	}
	return fmt.Sprintf("%s (%.0f%%)", siteName(longest.Site), 100*longest.Seconds/total)
}
