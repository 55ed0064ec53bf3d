package goroutine

import (
	"runtime"
	"strings"
	"testing"

	"github.com/otelstatsgo/otelstats-go/internal/telemetry/callsite"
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

func functions(stack []uintptr) (names []string) {
	for f := range callsite.Frames(stack) {
		if f.Name() != "Capture" {
			names = append(names, f.Function)
		}
	}
	return names
}

func TestCaptureAgreesWithTheRuntime(t *testing.T) {
	for _, depth := range []int{0, 10, 10_000} {
		var stack Stack
		want := make([]uintptr, 2*len(stack.pcs))
		recurse(depth, func() {
			inlined(func() {
				deferring(func(int) {
					stack.Capture()
					runtime.Callers(1, want)
				})
			})
		})
		got, all := strings.Join(functions(stack.PCs()), "\n"), strings.Join(functions(want), "\n")
		if isWhole := depth < len(stack.pcs); isWhole && got != all || !strings.HasPrefix(all, got) || !isWhole && stack.depth != len(stack.pcs) {
			t.Errorf("at depth %d, got\n%s\nwant\n%s", depth, got, all)
		}
	}
}

func TestLabelsCanBeRead(t *testing.T) {
	var own bool
	AsOwn(func() { _, own = Current() })
	if _, after := Current(); !Supported() || !own || after {
		t.Errorf("supported %v, own %v, own afterwards %v", Supported(), own, after)
	}
}
