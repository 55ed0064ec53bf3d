package vernier

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
)

// A rawThread is a thread as stored: tables of parallel columns, whose indexes are local to it.
// Its members can come in any order, so the columns are kept until all are there.
type rawThread struct {
	tables
	Name         string  `json:"name"`
	PID          int     `json:"pid"`
	Registered   float64 `json:"registerTime"`
	Unregistered float64 `json:"unregisterTime"`
	Samples      samples `json:"samples"`
	Allocations  samples `json:"jsAllocations"`
	Markers      struct {
		Start column[float64] `json:"startTime"`
		End   column[float64] `json:"endTime"`
		Data  column[marker]  `json:"data"`
	} `json:"markers"`
}

type samples struct {
	Stack      indexes       `json:"stack"`
	Weight     column[int64] `json:"weight"`
	WeightType string        `json:"weightType"`
	Latest     latest        `json:"time"`
}

type marker struct {
	Kind markerKind `json:"type"`
}

// A markerKind is 0 for a marker that is ignored.
type markerKind uint8

const (
	gcStart markerKind = iota + 1
	gcPause
	stalled
	otherState
)

func (k *markerKind) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	if d.PeekKind() != '"' { // A program's own marker can have anything there.
		return d.SkipValue()
	}
	t, err := d.ReadToken()
	switch t.String() {
	case "GC_START":
		*k = gcStart
	case "GC_PAUSE":
		*k = gcPause
	case "THREAD_STALLED":
		*k = stalled
	case "THREAD_RUNNING", "THREAD_SUSPENDED":
		*k = otherState
	}
	return err
}

func (t *rawThread) summarize(gc *gcMarkers) (draft, error) {
	// Before Vernier 1.1, only the name identifies a retained profile.
	isNamedRetained := t.Name == "retained memory" && t.Markers.Data.length == 0
	d := draft{
		Thread:   Thread{Name: t.Name},
		pid:      t.PID,
		retained: t.Samples.WeightType == "bytes" || isNamedRetained,
		life:     event{t.Registered, max(t.Registered, t.Unregistered, float64(t.Samples.Latest))},
	}
	frames, err := t.siteFrames()
	if err != nil {
		return d, err
	}
	if d.Samples, d.byCategory, err = t.sum(&t.Samples, frames); err != nil {
		return d, fmt.Errorf("samples: %w", err)
	}
	if d.retained {
		d.byCategory = nil
	}
	if d.Allocations, _, err = t.sum(&t.Allocations, frames); err != nil {
		return d, fmt.Errorf("jsAllocations: %w", err)
	}
	if err := t.readMarkers(&d, gc); err != nil {
		return d, err
	}
	if !validTime(d.life.start) || !validTime(d.life.end) {
		return d, fmt.Errorf("invalid thread lifetime from %g to %g", d.life.start, d.life.end)
	}
	return d, nil
}

func (t *rawThread) readMarkers(d *draft, gc *gcMarkers) error {
	m := &t.Markers
	if m.Start.length != m.Data.length || m.End.length != m.Data.length {
		return errors.New("the columns of markers differ in length")
	}
	for i, data := range m.Data.all() {
		e := event{m.Start.at(i), m.End.at(i)}
		switch data.Kind {
		case gcStart:
			gc.starts[e.start] = true
			continue
		case gcPause:
			gc.pauses[e] = true
		case stalled:
			d.stalls = append(d.stalls, e)
			d.life.end = max(d.life.end, e.end)
		case otherState:
			d.life.end = max(d.life.end, e.end)
		default:
			continue
		}
		if !validTime(e.start) || !validTime(e.end) || e.end < e.start {
			return fmt.Errorf("marker %d has an invalid interval from %g to %g", i, e.start, e.end)
		}
	}
	return nil
}

// sum returns the samples' sums by site, and their weights by category. Frames gives each stack's site.
func (t *tables) sum(s *samples, frames []int32) ([]Site, map[int32]int64, error) {
	if s.Weight.length > 0 && s.Weight.length != s.Stack.length {
		return nil, nil, errors.New("the columns differ in length")
	}
	byFrame, byCategory := make(map[int32]sum), make(map[int32]int64)
	var total int64
	for i, stack := range s.Stack.all() {
		weight, frame, category := int64(1), int32(none), int32(0)
		if s.Weight.length > 0 {
			weight = s.Weight.at(i)
		}
		if weight < 0 || weight > math.MaxInt64-total {
			return nil, nil, fmt.Errorf("row %d has the weight %d, which is out of range", i, weight)
		}
		total += weight
		switch {
		case stack == none, len(frames) == 0:
		case stack < 0, int(stack) >= len(frames):
			return nil, nil, outOfRange("stack", stack, len(frames))
		default:
			frame, category = frames[stack], max(t.Stacks.Category.at(int(stack)), 0)
		}
		before := byFrame[frame]
		byFrame[frame] = sum{before.rows + 1, before.weight + weight}
		byCategory[category] += weight
	}
	return t.bySite(byFrame), byCategory, nil
}

// A sum is the total of some samples.
type sum struct{ rows, weight int64 }

// bySite merges the sums of equal frames, which can have several indexes.
func (t *tables) bySite(byFrame map[int32]sum) []Site {
	sites := slices.Grow([]Site(nil), len(byFrame))
	for frame, s := range byFrame {
		site := t.site(frame)
		site.Rows, site.Weight = s.rows, s.weight
		sites = append(sites, site)
	}
	byLocation := func(a, b Site) int {
		return cmp.Or(cmp.Compare(a.Function, b.Function), cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line))
	}
	slices.SortFunc(sites, byLocation)
	merged := sites[:0]
	for _, s := range sites {
		if last := len(merged) - 1; last >= 0 && byLocation(merged[last], s) == 0 {
			merged[last].Rows += s.Rows
			merged[last].Weight += s.Weight
		} else {
			merged = append(merged, s)
		}
	}
	slices.SortStableFunc(merged, func(a, b Site) int { return cmp.Compare(b.Weight, a.Weight) })
	return merged
}
