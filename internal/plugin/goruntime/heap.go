package goruntime

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"runtime"
	runtimemetrics "runtime/metrics"
	"runtime/pprof"
	"sync"

	"github.com/google/pprof/profile"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/callsite"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/emit"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/metrics"
)

// heapSites belongs to the process, as the profile does, so that each plugin keeps the same series.
var heapSites = emit.NewAllocSource("heap_profile")

// firstHeapRate returns the sampling rate as the process's first plugin found it.
var firstHeapRate = sync.OnceValue(heapRate)

// heapRate returns the sampling rate. A program sets that with no lock, so the read is hidden from the race detector.
//
//go:norace
func heapRate() int { return runtime.MemProfileRate }

// HeapSites returns a source for the heap profile, which is as of the last garbage collection but one.
//
// The profile does not record the rate at which each sample was taken. Once that rate has changed, no estimate can
// be trusted, so the source reports one error and no more values.
func HeapSites(losses *metrics.Losses) metrics.Source {
	reporter := heapSites.NewReporter()
	heap := &heapProfile{rate: firstHeapRate()}
	return func(ps *metrics.Points) {
		if heap == nil {
			return
		}
		allocated, retained, err := heap.read()
		switch {
		case errors.Is(err, errHeapRate):
			heap = nil
			losses.Error("heap_profile", "unsupported", fmt.Errorf("heap sites are no longer reported: %w", err))
		case err != nil:
			losses.Error("heap_profile", "malformed", fmt.Errorf("reading the heap profile: %w", err))
		default:
			reporter.Allocated(ps, allocated)
			reporter.Retained(ps, retained)
		}
	}
}

var errHeapRate = errors.New("runtime.MemProfileRate must be positive, and constant from before the plugin starts")

// A heapProfile reads Go's heap profile by site.
type heapProfile struct {
	rate  int
	index siteIndex
}

func (h *heapProfile) read() (allocated, retained emit.AllocTotals, err error) {
	if rate := heapRate(); rate != h.rate {
		return nil, nil, fmt.Errorf("%w, but it changed from %d to %d", errHeapRate, h.rate, rate)
	}
	if h.rate <= 0 {
		return nil, nil, fmt.Errorf("%w, but it is %d", errHeapRate, h.rate)
	}
	records := readRecords(len(h.index.ofRecord), func(records []runtime.MemProfileRecord) (int, bool) {
		return runtime.MemProfile(records, true)
	})
	if err := h.resolve(records); err != nil {
		return nil, nil, err
	}

	sums := make([]struct{ allocated, retained emit.Amount }, len(h.index.sites))
	for i, site := range h.index.ofRecord {
		r := oldest(records, i)
		if r.AllocObjects == 0 {
			continue
		}
		weight := h.weight(r.AllocBytes / r.AllocObjects)
		addScaled(&sums[site].allocated, r.AllocObjects, r.AllocBytes, weight)
		addScaled(&sums[site].retained, r.InUseObjects(), r.InUseBytes(), weight)
	}
	allocated, retained = make(emit.AllocTotals), make(emit.AllocTotals)
	var estimate int64
	for i, sum := range sums {
		estimate += sum.allocated.Bytes
		if sum.allocated.Objects > 0 {
			allocated[h.index.sites[i]] = sum.allocated
		}
		if sum.retained.Objects > 0 {
			retained[h.index.sites[i]] = sum.retained
		}
	}
	return allocated, retained, h.checkEstimate(estimate)
}

// weight returns the number of objects of a size that one sample stands for, as runtime/pprof computes it.
func (h *heapProfile) weight(size int64) float64 {
	if h.rate == 1 || size == 0 {
		return 1
	}
	return 1 / (1 - math.Exp(-float64(size)/float64(h.rate)))
}

func addScaled(sum *emit.Amount, objects, bytes int64, weight float64) {
	sum.Objects += int64(float64(objects) * weight)
	sum.Bytes += int64(float64(bytes) * weight)
}

// checkEstimate compares the estimate of all allocated bytes with the runtime's exact count,
// which reveals a rate that was lowered and restored between two collections.
func (h *heapProfile) checkEstimate(estimate int64) error {
	sample := []runtimemetrics.Sample{{Name: "/gc/heap/allocs:bytes"}}
	runtimemetrics.Read(sample)
	exact := sample[0].Value.Uint64()
	// The margin is at least eight standard deviations, however many samples there are.
	if float64(estimate) > 1.25*float64(exact)+64*float64(h.rate) {
		return fmt.Errorf("%w, but the profile accounts for %d bytes where %d were allocated",
			errHeapRate, estimate, exact)
	}
	return nil
}

// resolve adds the sites of the new records to the index.
func (h *heapProfile) resolve(records []runtime.MemProfileRecord) error {
	var whole []*profile.Sample // read only if a stack is truncated before it reaches the main module
	for i := len(h.index.ofRecord); i < len(records); i++ {
		r := oldest(records, i)
		site := callsite.Allocator(r.Stack())
		if isTruncated := len(r.Stack()) == len(r.Stack0); isTruncated && !site.InProgram() {
			if whole == nil {
				var err error
				if whole, err = readWholeStacks(len(records)); err != nil {
					return err
				}
			}
			site = callsite.Allocator(stackOf(*oldest(whole, i)))
		}
		h.index.add(site)
	}
	return nil
}

// readWholeStacks returns a sample for each record, in the same order, and at least n of them.
// The pprof format is slow to write and parse, but [runtime.MemProfile] truncates each stack at 32 frames.
func readWholeStacks(n int) ([]*profile.Sample, error) {
	var encoded bytes.Buffer
	if err := pprof.Lookup("heap").WriteTo(&encoded, 0); err != nil {
		return nil, err
	}
	p, err := profile.ParseData(encoded.Bytes())
	if err != nil {
		return nil, err
	}
	if len(p.Sample) < n {
		return nil, fmt.Errorf("%d samples for %d records", len(p.Sample), n)
	}
	return p.Sample, nil
}

func stackOf(s *profile.Sample) []uintptr {
	stack := make([]uintptr, 0, len(s.Location))
	for _, location := range s.Location {
		stack = append(stack, uintptr(location.Address)+1) // from the call to its return address
	}
	return stack
}
