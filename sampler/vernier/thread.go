package vernier

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
)

// A rawThread is a thread as stored: tables of parallel columns, whose indexes are local to it.
type rawThread struct {
	Name           string
	PID            int
	RegisterTime   float64
	UnregisterTime float64
	tables
	Samples       samples
	JSAllocations samples
	Markers       struct {
		StartTime, EndTime []float64
		Data               []struct{ Type any }
	}
}

type samples struct {
	Stack      []*int
	Time       []float64
	Weight     []int64
	WeightType string
}

func (t *rawThread) digest(gc *collections) (draft, error) {
	d := draft{
		Thread: Thread{Name: t.Name}, pid: t.PID,
		// Before Vernier 1.1, only the name tells.
		retained: t.Samples.WeightType == "bytes" || t.Name == "retained memory" && len(t.Markers.Data) == 0,
		life:     event{t.RegisterTime, max(t.RegisterTime, t.UnregisterTime)},
	}
	frames, err := t.rubyFrames()
	if err != nil {
		return d, err
	}
	if !d.retained {
		d.byCategory = make(map[int]int64)
	}
	if d.Samples, err = t.sites(&t.Samples, frames, d.byCategory); err != nil {
		return d, fmt.Errorf("samples: %w", err)
	}
	if d.Allocations, err = t.sites(&t.JSAllocations, frames, nil); err != nil {
		return d, fmt.Errorf("jsAllocations: %w", err)
	}
	if len(t.Samples.Time) > 0 {
		d.life.end = max(d.life.end, slices.Max(t.Samples.Time))
	}
	if err := t.readMarkers(&d, gc); err != nil {
		return d, err
	}
	if !validTime(d.life.start) || !validTime(d.life.end) {
		return d, fmt.Errorf("it lives from %g to %g, which are no times", d.life.start, d.life.end)
	}
	return d, nil
}

func (t *rawThread) readMarkers(d *draft, gc *collections) error {
	m := &t.Markers
	if len(m.StartTime) != len(m.Data) || len(m.EndTime) != len(m.Data) {
		return errors.New("the columns of markers differ in length")
	}
	for i, data := range m.Data {
		kind, _ := data.Type.(string)
		e := event{m.StartTime[i], m.EndTime[i]}
		switch kind {
		case "GC_START":
			gc.starts[e.start] = true
			continue
		case "GC_PAUSE":
			gc.pauses[e] = true
		case "THREAD_STALLED":
			d.stalls = append(d.stalls, e)
			d.life.end = max(d.life.end, e.end)
		case "THREAD_RUNNING", "THREAD_SUSPENDED":
			d.life.end = max(d.life.end, e.end)
		default:
			continue
		}
		if !validTime(e.start) || !validTime(e.end) || e.end < e.start {
			return fmt.Errorf("marker %d runs from %g to %g, which is no interval", i, e.start, e.end)
		}
	}
	return nil
}

// sites sums s by site, and by category unless byCategory is nil. Frames gives each stack's frame.
func (t *rawThread) sites(s *samples, frames []int, byCategory map[int]int64) ([]Site, error) {
	if s.Weight != nil && len(s.Weight) != len(s.Stack) {
		return nil, errors.New("the columns differ in length")
	}
	sums := make(map[Site]Site) // equal frames can have several indexes
	var total int64
	for i, stack := range s.Stack {
		weight := int64(1)
		if s.Weight != nil {
			weight = s.Weight[i]
		}
		if weight < 0 || weight > math.MaxInt64-total {
			return nil, fmt.Errorf("row %d has the weight %d, which is out of range", i, weight)
		}
		total += weight
		var key Site
		category := 0
		if stack != nil {
			if *stack < 0 || *stack >= len(frames) {
				return nil, outOfRange("stack", *stack, len(frames))
			}
			key, category = t.site(frames[*stack]), t.StackTable.Category[*stack]
		}
		if byCategory != nil {
			byCategory[category] += weight
		}
		sum := sums[key]
		sums[key] = Site{key.Function, key.File, key.Line, sum.Rows + 1, sum.Weight + weight}
	}
	return slices.SortedFunc(maps.Values(sums), func(a, b Site) int {
		return cmp.Or(cmp.Compare(b.Weight, a.Weight), cmp.Compare(a.Function, b.Function), cmp.Compare(a.File, b.File), cmp.Compare(a.Line, b.Line))
	}), nil
}
