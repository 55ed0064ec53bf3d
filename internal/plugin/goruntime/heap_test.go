package goruntime

import (
	"encoding/xml"
	"errors"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"

	"go.opentelemetry.io/otel/attribute"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/metrics"
	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
)

const large = 8 << 20 // so that the profile is sure to sample it

type cart struct{ _ [1024]byte }

//go:noinline
func cloneCarts(carts []cart) any { return slices.Clone(carts) }

//go:noinline
func callDependency(values []int64) any { return attribute.Int64SliceValue(values) }

type chain struct {
	Text string `xml:"t"`
	Next *chain `xml:"n"`
}

//go:noinline
func decodeFirst(document []byte) (c chain, err error) {
	err = xml.Unmarshal(document, &c)
	return c, err
}

//go:noinline
func decodeSecond(document []byte) (c chain, err error) {
	err = xml.Unmarshal(document, &c)
	return c, err
}

func TestHeapSiteIsInTheMainModule(t *testing.T) {
	heap := heapProfile{rate: heapRate()}
	_, _, err := heap.read() // later reads meet both known and new records
	fixture.Check(t, err)

	const depth = 14 // so that the two decoders' stacks differ only after 32 frames of encoding/xml
	document := []byte(strings.Repeat("<n>", depth) + "<t>" + strings.Repeat("x", large) + "</t>" + strings.Repeat("</n>", depth))
	first, err := decodeFirst(document)
	fixture.Check(t, err)
	second, err := decodeSecond(document)
	fixture.Check(t, err)
	kept := []any{first, second, cloneCarts(make([]cart, large/1024)), callDependency(make([]int64, large/8))}
	runtime.GC()
	runtime.GC()
	_, retained, err := heap.read()
	fixture.Check(t, err)
	byName := make(map[string]float64)
	for site, amount := range retained {
		byName[site.Name()] += float64(amount.Bytes)
	}
	for _, name := range []string{"cloneCarts", "callDependency", "decodeFirst", "decodeSecond"} {
		fixture.Near(t, name, byName[name], large, large/4)
	}
	runtime.KeepAlive(kept)
}

func TestHeapSitesEndWhenTheRateChanges(t *testing.T) {
	before := runtime.MemProfileRate
	defer func() { runtime.MemProfileRate = before }()
	kept := cloneCarts(make([]cart, large/1024))
	runtime.GC()
	for _, rate := range []int{0, before * 2} {
		var messages []string
		source := HeapSites(&metrics.Losses{Handle: func(err error) { messages = append(messages, err.Error()) }})
		hasPoints := func() bool {
			var points metrics.Points
			source(&points)
			return len(slices.Collect(points.All())) > 0
		}
		fixture.Equal(t, "points at first", hasPoints(), true)
		runtime.MemProfileRate = rate
		fixture.Equal(t, "points after the change", hasPoints(), false)
		runtime.MemProfileRate = before
		fixture.Equal(t, "points once it is restored", hasPoints(), false)
		fixture.Equal(t, "messages", len(messages), 1)
		fixture.Contains(t, messages[0], "runtime.MemProfileRate", "changed from")
	}
	runtime.KeepAlive(kept)
}

func TestSamplesTakenAtALowerRateAreNoticed(t *testing.T) {
	if os.Getenv("LOWER_HEAP_RATE") == "" { // the samples would stay in this process's profile
		t.Setenv("LOWER_HEAP_RATE", "1")
		fixture.Contains(t, fixture.Run(t, ".", os.Args[0], "-test.run=^"+t.Name()+"$"), "PASS")
		return
	}
	heap := heapProfile{rate: heapRate()}
	runtime.MemProfileRate = 4096
	for range 10_000 {
		cloneCarts(make([]cart, 1))
	}
	runtime.MemProfileRate = heap.rate
	runtime.GC()
	if _, _, err := heap.read(); !errors.Is(err, errHeapRate) {
		t.Errorf("got %v", err)
	}
}
