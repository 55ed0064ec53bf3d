package vernier

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/files/lines"
)

// ErrNotProfile is wrapped by the error for JSON that Vernier did not write.
var ErrNotProfile = errors.New("not a Vernier profile")

type meta struct {
	Product    string           `json:"product"`
	StartTime  float64          `json:"startTime"` // Unix milliseconds
	Categories column[category] `json:"categories"`
}

// UnmarshalJSONFrom rejects another profiler's file before its threads are read.
func (m *meta) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	type fields meta
	if err := json.UnmarshalDecode(d, (*fields)(m)); err != nil {
		return err
	}
	return m.check()
}

type category struct {
	Name string `json:"name"`
}

// An event is a marker's start and end, in milliseconds of the monotonic clock like all times but meta's.
type event struct{ start, end float64 }

// A draft is a thread whose tables have been summarized. Completing it needs meta, which may come last.
type draft struct {
	Thread
	pid        int
	retained   bool
	life       event
	stalls     []event
	byCategory map[int32]int64
}

// Read reads a profile, which may be gzipped or UTF-16. It holds the columns of one thread at a time, in at most
// a few times the memory that their text takes. Samples with no stack have an empty Site.
func Read(r io.Reader) (*Profile, error) {
	var document struct {
		Meta    meta    `json:"meta"`
		Threads threads `json:"threads"`
	}
	if err := lines.UnmarshalJSON(lines.Decode(r), &document); err != nil {
		return nil, err
	}
	if err := document.Meta.check(); err != nil {
		return nil, err
	}
	return assemble(&document.Meta, document.Threads.drafts, &document.Threads.gc)
}

// threads summarizes each thread as soon as it has been read.
type threads struct {
	drafts []draft
	gc     gcMarkers
}

func (ts *threads) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	*ts = threads{gc: gcMarkers{pauses: make(map[event]bool), starts: make(map[float64]bool)}}
	raw := new(rawThread)
	return lines.Elements(d, maxThreads, func() error {
		*raw = rawThread{}
		if err := json.UnmarshalDecode(d, raw); err != nil {
			return err
		}
		summary, err := raw.summarize(&ts.gc)
		ts.drafts = append(ts.drafts, summary)
		return err
	})
}

func (m *meta) check() error {
	if m.Product != "Ruby/Vernier" {
		return fmt.Errorf("%w: meta.product is %.40q", ErrNotProfile, m.Product)
	}
	if !validTime(m.StartTime) || m.StartTime == 0 {
		return fmt.Errorf("invalid meta.startTime %g", m.StartTime)
	}
	return nil
}

// validTime keeps milliseconds, and the sum of two, within what a time.Duration holds.
func validTime(ms float64) bool { return ms >= 0 && ms < 4e12 }

func milliseconds(ms float64) time.Duration { return time.Duration(math.Round(ms * 1e6)) }

// gcMarkers is the set of GC markers, which Vernier copies into every thread.
type gcMarkers struct {
	pauses map[event]bool
	starts map[float64]bool
}

func assemble(m *meta, drafts []draft, gc *gcMarkers) (*Profile, error) {
	p := &Profile{Start: time.Unix(0, int64(milliseconds(m.StartTime))), GCRuns: len(gc.starts)}
	origin := math.Inf(1) // the monotonic time of p.Start
	for _, d := range drafts {
		origin = min(origin, d.life.start)
	}
	interval := func(e event) Interval {
		return Interval{p.Start.Add(milliseconds(e.start - origin)), milliseconds(e.end - e.start)}
	}
	byStart := func(a, b Interval) int { return cmp.Or(a.Start.Compare(b.Start), cmp.Compare(a.Duration, b.Duration)) }

	for i, d := range drafts {
		p.PID, p.Retained = d.pid, p.Retained || d.retained
		d.Life = interval(d.life)
		d.Stalls = slices.Grow(d.Stalls, len(d.stalls))
		for _, e := range d.stalls {
			d.Stalls = append(d.Stalls, interval(e))
		}
		slices.SortFunc(d.Stalls, byStart)
		for category, ticks := range d.byCategory {
			if int(category) >= m.Categories.length {
				err := outOfRange("stackTable.category", category, m.Categories.length)
				return nil, fmt.Errorf("thread %d: %w", i, err)
			}
			switch m.Categories.at(int(category)).Name {
			case "Idle":
				d.Idle += ticks
			case "Stalled":
				d.Stalled += ticks
			default:
				d.Running += ticks
			}
		}
		p.Threads = append(p.Threads, d.Thread)
	}
	for e := range gc.pauses {
		p.GCPauses = append(p.GCPauses, interval(e))
	}
	slices.SortFunc(p.GCPauses, byStart)
	return p, nil
}
