package vernier_test

import (
	"bytes"
	"errors"
	"fmt"
	"log"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/files/lines"
	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
	"github.com/otelstatsgo/otelstats-go/sampler/vernier"
)

const tiny = `{"meta": {"product": "Ruby/Vernier", "startTime": 1700000000000, "categories": [{"name": "Default"}]},
"threads": [{"name": "worker", "pid": 7, "registerTime": 5000, "stringArray": ["f", "f.rb"],
  "funcTable": {"name": [0], "fileName": [1]}, "frameTable": {"func": [0], "line": [3]},
  "stackTable": {"frame": [0, 0], "category": [0, 0], "prefix": [null, 0]},
  "samples": {"stack": [1], "time": [5001], "weight": [4]},
  "markers": {"startTime": [5010], "endTime": [5110], "data": [{"type": "THREAD_STALLED"}]}}]}`

func ExampleRead() {
	profile, err := vernier.Read(strings.NewReader(tiny))
	if err != nil {
		log.Fatal(err)
	}
	for _, thread := range profile.Threads {
		for _, stall := range thread.Stalls {
			fmt.Println(thread.Name, "waited", stall.Duration, "from", stall.Start.Sub(profile.Start))
		}
	}
	// Output: worker waited 100ms from 10ms
}

func wantIntervals(t *testing.T, what string, all []vernier.Interval, want fixture.Intervals) {
	t.Helper()
	var total, longest float64
	for _, i := range all {
		total, longest = total+float64(i.Duration), max(longest, float64(i.Duration))
	}
	fixture.Equal(t, what, int64(len(all)), want.Count)
	fixture.Near(t, what+", total", total, float64(want.TotalNS), 100)
	fixture.Near(t, what+", longest", longest, float64(want.MaxNS), 2)
}

func wantSites(t *testing.T, got []vernier.Site, want []fixture.Site) {
	t.Helper()
	// The expected values are by the innermost Ruby frame. In Vernier's own gem, that has this line for its caller.
	caller := fixture.Site{Site: "<main> retained_leak.rb:15"}
	for len(want) > 0 && strings.Contains(want[len(want)-1].Site, " gem:") {
		last := want[len(want)-1]
		want, caller.Rows, caller.Weight = want[:len(want)-1], caller.Rows+last.Rows, caller.Weight+last.Weight
	}
	if caller.Rows > 0 {
		want = append(want, caller)
	}
	byName := make(map[string]fixture.Site)
	for _, s := range got {
		name := fmt.Sprintf("%s %s:%d", s.Function, s.File, s.Line)
		byName[name] = fixture.Site{Site: name, Rows: s.Rows, Weight: s.Weight}
	}
	for i, s := range want {
		fixture.Equal(t, "site", byName[s.Site], s)
		fixture.Equal(t, "weight in this place", got[i].Weight, s.Weight)
	}
}

func TestRealProfiles(t *testing.T) {
	for _, want := range fixture.Profiles(t) {
		t.Run(want.Name, func(t *testing.T) {
			p, err := vernier.Read(bytes.NewReader(fixture.Read(t, want.Path)))
			fixture.Check(t, err)
			fixture.Equal(t, "pid, mode, GC runs and threads", []any{p.PID, p.Retained, p.GCRuns, len(p.Threads)}, []any{want.PID, want.Mode == "retained", want.GCRuns, len(want.Threads)})
			fixture.Near(t, "start", float64(p.Start.UnixMicro())/1000, want.StartMS, 0.05)
			var stalls []vernier.Interval
			for i, thread := range p.Threads {
				w := want.Threads[i]
				stalls = append(stalls, thread.Stalls...)
				fixture.Equal(t, "name", thread.Name, w.Name)
				wantSites(t, thread.Samples, w.Sites)
				wantSites(t, thread.Allocations, w.Allocations)
				if !p.Retained {
					fixture.Equal(t, "states", []int64{thread.Running, thread.Idle, thread.Stalled}, []int64{w.States["running"], w.States["idle"], w.States["stalled"]})
				}
			}
			wantIntervals(t, "stalls", stalls, want.Stalls)
			wantIntervals(t, "GC pauses", p.GCPauses, want.GCPauses)
		})
	}
}

func TestBadProfiles(t *testing.T) {
	for _, c := range [][3]string{
		{`[null, 0]`, `[1, 0]`, "has a loop"},
		{`[null, 0]`, `[null, 2]`, "stackTable.prefix has the index 2"},
		{`"stack": [1]`, `"stack": [2]`, "out of range"},
		{`"fileName": [1]`, `"fileName": [9]`, "funcTable.fileName"},
		{`"category": [0, 0]`, `"category": [0, 5]`, "stackTable.category"},
		{`"weight": [4]`, `"weight": [-4]`, "weight"},
		{`[5110]`, `[1]`, "invalid interval"},
		{`"line": [3]`, `"line": []`, "differ in length"},
		{`Ruby/Vernier`, `Firefox`, "not a Vernier profile"},
		{`}}]}`, `}}`, "the JSON is truncated"},
		{`"pid": 7`, `"x": ` + strings.Repeat("[", 1e6), "exceeded max depth"},
	} {
		_, err := vernier.Read(strings.NewReader(strings.Replace(tiny, c[0], c[1], 1)))
		fixture.Contains(t, fmt.Sprint(err), c[2])
	}
}

func TestThreadWithNoStackKeepsItsTicks(t *testing.T) {
	const stacks = `"stackTable": {"frame": [0, 0], "category": [0, 0], "prefix": [null, 0]}`
	for _, c := range [][2]string{
		{`"frame": [0, 0]`, `"frame": [null, null]`},
		{`"stack": [1]`, `"stack": [null]`},
		{stacks, `"stackTable": {"frame": [], "category": [], "prefix": []}`},
		{stacks, `"stackTable": null`},
	} {
		p, err := vernier.Read(strings.NewReader(strings.Replace(tiny, c[0], c[1], 1)))
		fixture.Check(t, err)
		fixture.Equal(t, c[1], p.Threads[0].Samples, []vernier.Site{{Rows: 1, Weight: 4}})
		fixture.Equal(t, "stalls", len(p.Threads[0].Stalls), 1)
	}
}

func TestASiteIsTheFirstApplicationFrame(t *testing.T) {
	const profile = `{"meta": {"product": "Ruby/Vernier", "startTime": 1, "categories": [{"name": "Default"}]},
	"threads": [{"stringArray": ["outer", %q, "inner", %q, "leaf", "<cfunc>"],
	"funcTable": {"name": [0, 2, 4], "fileName": [1, 3, 5]}, "frameTable": {"func": [0, 1, 2], "line": [1, 2, null]},
	"stackTable": {"frame": [0, 1, 2], "category": [0, 0, 0], "prefix": [null, 0, 1]}, "samples": {"stack": [2]}}]}`
	for _, c := range []struct{ outer, inner, want string }{
		{"app.rb", "rubylib:json/common.rb", "outer"},
		{"app.rb", "gem:oj-3.16.0:lib/oj.rb", "outer"},
		{"app.rb", "/usr/lib/ruby/3.1.0/json/common.rb", "outer"},
		{"app.rb", "vendor/bundle/ruby/3.4.0/bundler/gems/oj-1a2b/lib/oj.rb", "outer"},
		{"app.rb", "/srv/shop/lib/cart.rb", "inner"},
		{"gem:puma-6.4.0:lib/puma.rb", "rubylib:monitor.rb", "inner"},
		{"<internal:kernel>", "<cfunc>", "leaf"},
	} {
		p, err := vernier.Read(strings.NewReader(fmt.Sprintf(profile, c.outer, c.inner)))
		fixture.Check(t, err)
		fixture.Equal(t, c.inner+" below "+c.outer, p.Threads[0].Samples[0].Function, c.want)
	}
}

func TestDenseColumnsTakeASmallMultipleOfTheirText(t *testing.T) {
	const rows = 100_000
	column := func(value string) string { return "[" + strings.Repeat(value+",", rows-1) + value + "]" }
	for name, replacements := range map[string][]string{
		"samples": {`[1], "time`, column("1") + `, "time`, "[4]", column("4")},
		"stacks":  {"[0, 0]", column("0"), "[null, 0]", column("-1")},
		"markers": {"[5010]", column("0"), "[5110]", column("0"), `[{"type": "THREAD_STALLED"}]`, column("{}")},
	} {
		text := strings.NewReplacer(replacements...).Replace(tiny)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := vernier.Read(strings.NewReader(text))
		runtime.ReadMemStats(&after)
		fixture.Check(t, err)
		if allocated := after.TotalAlloc - before.TotalAlloc; allocated > 5*uint64(len(text)) {
			t.Errorf("%s: allocated %d bytes for %d of text", name, allocated, len(text))
		}
	}
}

func FuzzRead(f *testing.F) {
	f.Add([]byte(tiny))
	f.Fuzz(func(t *testing.T, data []byte) {
		p, err := vernier.Read(bytes.NewReader(data))
		if err != nil {
			return
		}
		for _, thread := range p.Threads {
			for _, i := range append(thread.Stalls, thread.Life) {
				if i.Duration < 0 {
					t.Errorf("got %+v", i)
				}
			}
		}
	})
}

func TestInputOverTheLimitsIsRejected(t *testing.T) {
	if info, _ := debug.ReadBuildInfo(); slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		t.Skip("the race detector makes this slow, and it has only one goroutine")
	}
	for _, c := range []struct {
		start, filler string
		count         int
	}{
		{`{"meta":{"x":"`, "x", 2*lines.MaxLine + 2},
		{`{"meta":{"categories":[`, "{},", 1 << 9},
		{`{"threads":[`, "{},", 1<<17 + 1},
		{`{"threads":[{"stringArray":[`, `"",`, 1<<20 + 1},
	} {
		_, err := vernier.Read(strings.NewReader(c.start + strings.Repeat(c.filler, c.count)))
		if !errors.Is(err, lines.ErrLimit) {
			t.Errorf("%s gave %v", c.start, err)
		}
	}
}
