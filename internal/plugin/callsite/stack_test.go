package callsite_test

import (
	"runtime"
	"slices"
	"testing"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/callsite"
	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
)

func inlined(f func()) { f() }

//go:noinline
func deferring(f func(int)) {
	defer f(0)
}

//go:noinline
func recurse(depth int, f func()) {
	if depth == 0 {
		f()
		return
	}
	recurse(depth-1, f)
}

func TestCaptureAgreesWithTheRuntime(t *testing.T) {
	for _, depth := range []int{0, 10, 10_000} {
		var stack *callsite.Stack
		pcs := make([]uintptr, 100)
		recurse(depth, func() {
			inlined(func() {
				deferring(func(int) {
					stack = callsite.Capture()
					runtime.Callers(1, pcs)
				})
			})
		})
		var got, want []string
		for site := range stack.Frames() {
			got = append(got, site.Function)
		}
		for frames, more := runtime.CallersFrames(pcs), true; more; {
			var f runtime.Frame
			f, more = frames.Next()
			want = append(want, f.Function)
		}
		want = slices.DeleteFunc(want, func(function string) bool { return function == "runtime.goexit" || function == "" })
		if depth > len(pcs) {
			want = want[:max(len(got), 32)]
		}
		fixture.Equal(t, "functions", got, want)
	}
}

func TestAStackThatRecursIsTakenOnce(t *testing.T) {
	callsite.ForgetStacks()
	var stacks []*callsite.Stack
	for range 2 {
		stacks = append(stacks, callsite.Capture())
	}
	fixture.Equal(t, "the same stack", stacks[0] == stacks[1], true)
	other := callsite.Capture()
	fixture.Equal(t, "one caller, before it is resolved", other.SameCaller(stacks[0]), false)
	fixture.Equal(t, "the callers", []string{stacks[0].Caller().Name(), other.Caller().Name()}, []string{t.Name(), t.Name()})
	fixture.Equal(t, "one caller afterwards", other.SameCaller(stacks[1]), true)
}
