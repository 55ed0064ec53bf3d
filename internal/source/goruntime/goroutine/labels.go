package goroutine

import (
	"context"
	"reflect"
	"runtime/pprof"
	"time"
	"unsafe"
)

// labelKey is the name of our profiler label.
const labelKey = "otelstats.span"

// The runtime promises to keep this function for outside callers. The public ways to
// read a goroutine's labels take microseconds, and this one takes nanoseconds.
//
//go:linkname currentLabelsPointer runtime/pprof.runtime_getProfLabel
func currentLabelsPointer() unsafe.Pointer

// labels is an immutable set of profiler labels. Its layout belongs to package pprof and has changed
// before, so we never look inside. Instead it acts as a context that holds the set, for pprof to read.
type labels struct {
	set unsafe.Pointer
}

func (labels) Deadline() (time.Time, bool) { return time.Time{}, false }
func (labels) Done() <-chan struct{}       { return nil }
func (labels) Err() error                  { return nil }
func (l labels) Value(any) any             { return reflect.NewAt(format.setType, l.set).Interface() }

// currentLabels returns the calling goroutine's labels.
func currentLabels() labels {
	return labels{currentLabelsPointer()}
}

// labelsIn returns the labels that ctx holds.
func labelsIn(ctx context.Context) labels {
	set := ctx.Value(format.contextKey)
	if set == nil {
		return labels{}
	}
	return labels{reflect.ValueOf(set).UnsafePointer()}
}

// ours returns the value of our label, or "".
func (l labels) ours() string {
	if l.set == nil || !Supported() {
		return ""
	}
	value, _ := pprof.Label(l, labelKey)
	return value
}

// A labelFormat is how package pprof keeps labels in a context.
type labelFormat struct {
	contextKey any
	setType    reflect.Type
}

// format is the zero value if the self-test has failed.
var format = selfTest()

// Supported reports whether this version of Go lets us read a goroutine's labels.
// If not, no goroutine has a span.
func Supported() bool {
	return format.setType != nil
}

// selfTest learns the format, and checks that the runtime hands back the very set that it was given.
func selfTest() labelFormat {
	spy := new(keySpy)
	pprof.Label(spy, labelKey)
	ctx := pprof.WithLabels(context.Background(), pprof.Labels(labelKey, "test"))
	set := reflect.ValueOf(ctx.Value(spy.key))
	if set.Kind() != reflect.Pointer {
		return labelFormat{}
	}
	readBack := make(chan unsafe.Pointer)
	go func() {
		pprof.SetGoroutineLabels(ctx)
		readBack <- currentLabelsPointer()
	}()
	if <-readBack != set.UnsafePointer() {
		return labelFormat{}
	}
	return labelFormat{contextKey: spy.key, setType: set.Type().Elem()}
}

// A keySpy is a context that notes the key which it is asked for.
type keySpy struct {
	context.Context
	key any
}

func (s *keySpy) Value(key any) any {
	s.key = key
	return nil
}
