//go:build !otelstats_injected

package goroutine

import (
	"context"
	"reflect"
	"runtime/pprof"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"
)

// The runtime promises to keep this function for outside callers. The public ways to
// read a goroutine's labels take microseconds, and this one takes nanoseconds.
//
//go:linkname currentLabelsPointer runtime/pprof.runtime_getProfLabel
func currentLabelsPointer() unsafe.Pointer

// labels is an immutable set of profiler labels. Its layout belongs to package pprof and has changed
// before, so we never read it. Instead it acts as a context that holds the set, for pprof to read.
type labels struct {
	set unsafe.Pointer
}

func (labels) Deadline() (time.Time, bool) { return time.Time{}, false }
func (labels) Done() <-chan struct{}       { return nil }
func (labels) Err() error                  { return nil }
func (l labels) Value(any) any             { return reflect.NewAt(format.Load().setType, l.set).Interface() }

// currentLabels returns the calling goroutine's labels.
func currentLabels() labels {
	return labels{currentLabelsPointer()}
}

// labelsIn returns the labels that ctx holds.
func labelsIn(ctx context.Context) labels {
	set := ctx.Value(format.Load().contextKey)
	if set == nil {
		return labels{}
	}
	return labels{reflect.ValueOf(set).UnsafePointer()}
}

// A labelFormat is how package pprof keeps labels in a context.
type labelFormat struct {
	contextKey any
	setType    reflect.Type
}

// format is nil until the self-test has passed.
var format atomic.Pointer[labelFormat]

// labelsWork learns the format, and checks that the runtime hands back the very set that it was given.
var labelsWork = sync.OnceValue(func() bool {
	spy := new(keySpy)
	pprof.Label(spy, labelKey)
	set := reflect.ValueOf(ownLabels.Value(spy.key))
	if set.Kind() != reflect.Pointer {
		return false
	}
	readBack := make(chan unsafe.Pointer)
	go func() {
		pprof.SetGoroutineLabels(ownLabels)
		readBack <- currentLabelsPointer()
	}()
	if <-readBack != set.UnsafePointer() {
		return false
	}
	findGoroutineID()
	format.Store(&labelFormat{contextKey: spy.key, setType: set.Type().Elem()})
	return true
})

// A keySpy is a context that notes the key which it is asked for.
type keySpy struct {
	context.Context
	key any
}

func (s *keySpy) Value(key any) any {
	s.key = key
	return nil
}
