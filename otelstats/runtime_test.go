package otelstats_test

import (
	"bytes"
	"encoding/xml"
	"runtime"
	"runtime/debug"
	"runtime/pprof"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/pprof/profile"

	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
	"github.com/otelstatsgo/otelstats-go/internal/test/plugintest"
	"github.com/otelstatsgo/otelstats-go/otelstats"
)

const pkg = "github.com/otelstatsgo/otelstats-go/otelstats_test."

// holdUnwrapped keeps another goroutine waiting for a sync.Mutex, and returns for how long.
func holdUnwrapped() (waited time.Duration) {
	var mu sync.Mutex
	var waiter sync.WaitGroup
	mu.Lock()
	began := make(chan struct{})
	waiter.Go(func() {
		start := time.Now()
		close(began)
		mu.Lock()
		defer mu.Unlock()
		waited = time.Since(start)
	})
	<-began
	time.Sleep(200 * time.Millisecond)
	mu.Unlock()
	waiter.Wait()
	return waited
}

func TestMutexProfile(t *testing.T) {
	unprofiled := plugintest.Register(t)
	fixture.Equal(t, "the rate, unasked", runtime.SetMutexProfileFraction(-1), 0)
	fixture.Equal(t, "the process's total", len(unprofiled.Collect().Find("lock.process.wait.time")), 1)
	unprofiled.Finish("")

	sdk := plugintest.Register(t, otelstats.WithMutexProfile(1))
	site := func() float64 {
		return max(sdk.Collect().Value("lock.site.wait.time", "code.function.name="+pkg+"holdUnwrapped"), 0)
	}
	before, waited := site(), holdUnwrapped()
	fixture.Near(t, "the site's time", site()-before, waited.Seconds(), waited.Seconds()/4)
	sdk.Finish("")
	fixture.Equal(t, "the rate afterwards", runtime.SetMutexProfileFraction(-1), 0)
}

//go:noinline
func leakLate() (all [][]byte) {
	for range 2000 {
		all = append(all, make([]byte, 20_000))
	}
	return all
}

func TestHeapProfileAgreesWithPprof(t *testing.T) {
	sdk := plugintest.Register(t, otelstats.WithHeapProfile())
	sdk.Collect()
	leaked := leakLate()
	defer debug.SetGCPercent(debug.SetGCPercent(-1)) // keeps the profile still
	runtime.GC()
	var encoded bytes.Buffer
	fixture.Check(t, pprof.Lookup("heap").WriteTo(&encoded, 0))
	points := sdk.Collect()
	runtime.KeepAlive(leaked)

	parsed, err := profile.Parse(&encoded)
	fixture.Check(t, err)
	for index, metric := range map[string]string{
		"inuse_space": "alloc.site.retained", "inuse_objects": "alloc.site.object.count", "alloc_space": "alloc.site.allocated", "alloc_objects": "alloc.site.allocations",
	} {
		i, err := parsed.SampleIndexByName(index)
		fixture.Check(t, err)
		var want float64
		for _, s := range parsed.Sample {
			if s.Location[0].Line[0].Function.Name == pkg+"leakLate" {
				want += float64(s.Value[i])
			}
		}
		fixture.Equal(t, metric, points.Value(metric, "alloc.source=heap_profile", "code.function.name="+pkg+"leakLate"), want)
	}
}

type chain struct {
	Text string `xml:"t"`
	Next *chain `xml:"n"`
}

func TestHeapSiteIsFoundBelowADeepStack(t *testing.T) {
	sdk := plugintest.Register(t, otelstats.WithHeapProfile())
	const depth, size = 14, 8 << 20 // which makes over 32 frames of encoding/xml
	document := []byte(strings.Repeat("<n>", depth) + "<t>" + strings.Repeat("x", size) + "</t>" + strings.Repeat("</n>", depth))
	var kept chain
	fixture.Check(t, xml.Unmarshal(document, &kept))
	runtime.GC()
	runtime.GC()
	fixture.Near(t, "retained", sdk.Collect().Value("alloc.site.retained", "code.function.name="+pkg+t.Name()), size, size/10)
	runtime.KeepAlive(&kept)
}
