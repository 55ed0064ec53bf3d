package wiring

import (
	"fmt"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"unsafe"
	"weak"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/callsite"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/wait"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/waitotel"
)

// These hold the providers that the SDK has created. Only an instrumented build is notified of them.
var (
	knownMeters  = candidates[metric.MeterProvider]{global: otel.GetMeterProvider}
	knownTracers = candidates[trace.TracerProvider]{global: otel.GetTracerProvider}
)

// addProvider records a provider, given the stack that has created it.
func addProvider(provider any, stack []uintptr) {
	switch provider := provider.(type) {
	case metric.MeterProvider:
		knownMeters.add(provider, isProgramsOwn(stack))
	case trace.TracerProvider:
		knownTracers.add(provider, isProgramsOwn(stack))
	}
}

// isProgramsOwn reports whether the main module has created a provider, itself or through a part of OpenTelemetry such
// as otelconf. One that a dependency has created is private to it, and may export to a third party.
func isProgramsOwn(stack []uintptr) bool {
	for frames, more := runtime.CallersFrames(stack), len(stack) > 0; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		site := callsite.Site{Function: frame.Function, File: frame.File}
		if site.InProgram() {
			return true
		}
		if !site.IsMachinery() && !strings.HasPrefix(site.Function, "go.opentelemetry.io/") {
			return false
		}
	}
	return false
}

// candidates holds the providers of one signal that can stand in for a global one. They are pointers of one type.
type candidates[P any] struct {
	global func() P

	fallback           atomic.Pointer[P] // the oldest of the program's own that still runs; stored under mu
	sawOwn, sawPrivate atomic.Bool

	mu sync.Mutex
	// spare has the program's other providers, the oldest first. It does not keep them
	// alive, since a program may create one for each tenant or job, and never shut it down.
	spare []weak.Pointer[byte]
}

// choose returns the global provider if that has been set, or else the fallback if there is one.
// Otherwise it returns the placeholder, which forwards to the global provider once that is set.
func (c *candidates[P]) choose() P {
	global := c.global()
	if fallback := c.fallback.Load(); fallback != nil && waitotel.IsPlaceholder(global) {
		return *fallback
	}
	return global
}

func (c *candidates[P]) sawAny() bool {
	return c.sawOwn.Load() || c.sawPrivate.Load() || !waitotel.IsPlaceholder(c.global())
}

func (c *candidates[P]) add(provider P, isOwn bool) {
	if !isOwn {
		c.sawPrivate.Store(true)
		return
	}
	c.sawOwn.Store(true)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.fallback.CompareAndSwap(nil, &provider) {
		return
	}
	if len(c.spare) == cap(c.spare) { // The slice is pruned only when it would grow, which amortizes the scan.
		c.spare = slices.DeleteFunc(c.spare, func(p weak.Pointer[byte]) bool { return p.Value() == nil })
		c.spare = slices.Grow(c.spare, len(c.spare))
	}
	c.spare = append(c.spare, weak.Make(addressOf(provider)))
}

// remove forgets a provider that has been shut down, and reports whether it was the fallback.
func (c *candidates[P]) remove(provider any) (wasFallback bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if fallback := c.fallback.Load(); fallback == nil || any(*fallback) != provider {
		if i := slices.Index(c.spare, weak.Make(addressOf(provider))); i >= 0 {
			c.spare = slices.Delete(c.spare, i, i+1)
		}
		return false
	}
	var next *P
	for ; next == nil && len(c.spare) > 0; c.spare = c.spare[1:] {
		if address := c.spare[0].Value(); address != nil {
			next = new(reflect.NewAt(reflect.TypeOf(provider).Elem(), unsafe.Pointer(address)).Interface().(P))
		}
	}
	c.fallback.Store(next)
	return true
}

// addressOf stands in for the SDK's types, which this package cannot name: a program may lack either.
func addressOf(provider any) *byte { return (*byte)(reflect.ValueOf(provider).UnsafePointer()) }

// A providerCheck is a [wait.Sink] that warns, at the first wait, if that has no provider to go to.
// It cannot be done at the start, since the global providers may be set later.
type providerCheck struct {
	session *Session
	once    sync.Once
}

func (c *providerCheck) Take(*wait.Batch)            { c.once.Do(c.check) }
func (c *providerCheck) Stuck([]wait.StuckLock, int) { c.once.Do(c.check) }

// check is silent for a program that uses just one of the two signals.
func (c *providerCheck) check() {
	noMeters, noTracers := !c.session.hasMeters(), waitotel.IsPlaceholder(c.session.TracerProvider())
	var lost, remedy string
	switch {
	case noMeters && noTracers:
		lost, remedy = "lock waits", "tracer provider or meter provider"
	case noMeters && knownMeters.sawPrivate.Load() && c.session.config.Meters == nil:
		lost, remedy = "lock metrics", "meter provider"
	case noTracers && knownTracers.sawPrivate.Load():
		lost, remedy = "stuck traces and lock waits outside a span", "tracer provider"
	default:
		return
	}
	c.session.config.Losses.Warn(fmt.Errorf("%s have no provider to go to, and never go to a dependency's; "+
		"set the global %s, or pass one to otelstats.Register, or call otelstats.Start", lost, remedy))
}
