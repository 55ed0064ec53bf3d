package replay

import (
	"sync"
	"time"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/emit"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/metrics"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/schema"
	"github.com/otelstatsgo/otelstats-go/jitmetrics/pystats"
)

// dumps is the sum of all pystats dumps.
type dumps struct {
	origin emit.Origin

	mu  sync.Mutex
	sum pystats.Stats
}

func (d *dumps) add(dump *pystats.Stats) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.sum.Add(*dump)
}

func (d *dumps) observe(ps *metrics.Points) {
	memoryTypes := map[pystats.Key]string{
		pystats.Code: "code", pystats.Trampoline: "trampoline", pystats.Data: "data", pystats.Padding: "padding",
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	for key, memoryType := range memoryTypes {
		if n, ok := d.sum.Counters[key]; ok {
			d.origin.Allocated(ps, memoryType, n)
		}
	}
	if other := d.sum.Other(); other > 0 {
		d.origin.Allocated(ps, "other", other)
	}
	if n, ok := d.sum.Counters[pystats.Freed]; ok {
		ps.Int(schema.JITFreed, n, d.origin.Attrs...)
	}
	if sizes := d.sum.Histograms[pystats.TraceSize]; sizes != nil {
		ps.Int(schema.Compilations, sizes.Count(), d.origin.Attrs...)
	}
}

// counted returns the trace sizes. CPython adds each size to the total too, so that is their exact sum.
func (d *dumps) counted(start time.Time) []metrics.Counted {
	d.mu.Lock()
	defer d.mu.Unlock()
	sizes := d.sum.Histograms[pystats.TraceSize]
	total, known := d.sum.Counters[pystats.Total]
	if sizes == nil || !known {
		return nil
	}
	c := metrics.Counted{Attrs: metrics.NewAttrs(d.origin.Attrs), Start: start}
	c.Sum = total
	for i, n := range sizes {
		c.Buckets[i] = uint64(n)
	}
	return []metrics.Counted{c}
}
