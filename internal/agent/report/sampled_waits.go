package report

import (
	"maps"
	"path"
	"slices"
	"strings"

	"go.opentelemetry.io/otel/attribute"

	"github.com/otelstatsgo/otelstats-go/internal/agent/process"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/schema"
)

// waitTables sums the waits for the locks inside processes, by service and by the function that held the lock.
func waitTables(records []process.Record) []Table {
	byService, byHolder := make(map[string]int64), make(holderWaits)
	var isSampled bool
	for i := range records {
		r := &records[i]
		seconds, found := r.Waits.Sum(schema.SampledWaitTime)
		isSampled = isSampled || found
		byService[r.Service+", for "+r.Lock] += nanoseconds(seconds)
		for _, v := range r.Waits.Values {
			byHolder.add(r.Service, attribute.NewSet(v.Attrs...), v.Value)
		}
	}
	services := ranked(byService, Nanoseconds, 0)
	if isSampled && len(services) == 0 {
		services = []Row{row("no wait was seen", Nanoseconds, 0)}
	}
	return []Table{
		ranking("process.waits", "Time that threads waited, as estimated by sampling", "Service", "Wait", services),
		ranking("process.holders", "Functions that held the lock meanwhile", "Function", "Wait", byHolder.rows()),
	}
}

// A holder is a function that held a lock.
type holder struct{ service, function, file string }

// A holderPart is where in a holder the time went. Either field may be empty.
type holderPart struct{ line, innermost string }

// holderWaits has the seconds of waiting that each part of each holder caused.
type holderWaits map[holder]map[holderPart]float64

// add skips the waits that have no single holder.
func (w holderWaits) add(service string, attrs attribute.Set, seconds float64) {
	get := func(key attribute.Key) string {
		if value, found := attrs.Value(key); found {
			return value.String()
		}
		return ""
	}
	h := holder{service, get(schema.Function), get(schema.File)}
	if h.function == "" || h.function == schema.Overflow {
		return
	}
	if w[h] == nil {
		w[h] = make(map[holderPart]float64)
	}
	w[h][holderPart{get(schema.Line), get(schema.HolderFunc)}] += seconds
}

// rows has a row for each holder, which names its worst line and the worst function that ran there.
func (w holderWaits) rows() []Row {
	totals := make(map[string]int64)
	for h, parts := range w {
		var total float64
		byLine, byInnermost := make(map[string]float64), make(map[string]float64)
		for part, seconds := range parts {
			total += seconds
			if part.line != "" {
				byLine[part.line] += seconds
			}
		}
		line := largest(byLine)
		for part, seconds := range parts {
			if part.line == line {
				byInnermost[part.innermost] += seconds
			}
		}
		totals[h.describe(holderPart{line, largest(byInnermost)})] += nanoseconds(total)
	}
	return ranked(totals, Nanoseconds, 0)
}

// largest returns the key of the largest value, or "" if there is none.
func largest(values map[string]float64) (key string) {
	for _, k := range slices.Sorted(maps.Keys(values)) {
		if values[k] > values[key] {
			key = k
		}
	}
	return key
}

// describe gives the file's base name, since the function's name has its module, and a long row would be truncated.
func (h holder) describe(worst holderPart) string {
	name := h.function
	if h.file != "" {
		name += " at " + strings.TrimSuffix(path.Base(h.file)+":"+worst.line, ":")
	}
	if worst.innermost != "" {
		name += " (running " + worst.innermost + ")"
	}
	return name + ", in " + h.service
}

func nanoseconds(seconds float64) int64 { return int64(seconds * 1e9) }
