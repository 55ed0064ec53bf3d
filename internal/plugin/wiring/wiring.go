// Package wiring connects the wait engine and the process's metrics to OpenTelemetry providers.
//
// One [Session] runs at a time. An instrumented build starts one by itself, with [Inject], and the plugin takes over
// from that. Such a build compiles this package into programs that do not import it, so it uses only what the API
// of OpenTelemetry v1.20 has.
package wiring

import (
	"context"
	"sync"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/metrics"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/wait"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/wait/goroutine"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/wait/hook"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/wait/summary"
)

// process holds what outlives a Session.
var process = struct {
	publisher *metrics.Publisher
	totals    metrics.Set        // keeps the final counts of each Session, so that the next continues them
	limits    metrics.LockLimits // for the Sessions that are given no meter provider
	warned    sync.Map           // the messages about settings that have been reported

	mu          sync.Mutex
	session     *Session
	injected    *wait.Settings // of the Session that Inject has asked for, or nil
	isTakenOver bool
}{publisher: metrics.NewPublisher()}

func init() {
	hook.ListenToProviders(func(provider any, isRunning bool, stack []uintptr) {
		_, isOwn := goroutine.Current()
		if isOurs := isOwn && isRunning; isOurs || wait.InBubble() {
			return
		}
		goroutine.AsOwn(func() {
			switch {
			case provider == nil: // A global provider has been set.
				followProviders()
			case isRunning:
				addProvider(provider, stack)
				followProviders()
			case knownMeters.remove(provider) || knownTracers.remove(provider):
				go followProviders() // This provider's Shutdown must not wait for its successor.
			}
		})
	})
}

// ReadSettings reads the OTELSTATS_* environment variables. It reports each bad value once.
func ReadSettings(enabledByDefault bool) wait.Settings {
	return wait.ReadSettings(enabledByDefault, func(err error) {
		if _, isRepeated := process.warned.LoadOrStore(err.Error(), true); !isRepeated {
			new(metrics.Losses).Warn(err)
		}
	})
}

// Inject starts a Session with the default settings as soon as the program has a provider, or at once under
// "otelstats run". It does nothing if a plugin has been started while the program's packages were initialized.
func Inject(enabledByDefault bool) {
	settings := ReadSettings(enabledByDefault)
	process.mu.Lock()
	if settings.Enabled && !process.isTakenOver {
		process.injected = &settings
	}
	process.mu.Unlock()
	if summary.Asked() || knownMeters.sawAny() || knownTracers.sawAny() {
		goroutine.AsOwn(followProviders)
	}
}

// followProviders brings the Session up to date with the program's providers.
func followProviders() {
	process.mu.Lock()
	if process.session == nil && process.injected != nil {
		process.session = newSession(Config{
			Policy: process.injected.Policy, RequestTime: process.injected.RequestTime,
			Losses: new(metrics.Losses), isInjected: true,
		})
	}
	s := process.session
	process.mu.Unlock()
	if s != nil {
		s.followProviders()
	}
}

// TakeOver ends the Session that [Inject] has started, and keeps it from starting one.
// The providers get that Session's last spans, and the next Session gets its counts.
func TakeOver() {
	process.mu.Lock()
	s, wasInjected := process.session, process.injected != nil
	process.injected, process.isTakenOver = nil, true
	process.mu.Unlock()
	if s != nil && wasInjected {
		ctx, cancel := metrics.Share(context.Background())
		defer cancel()
		if err := s.Stop(ctx); err != nil {
			s.config.Losses.Warn(err)
		}
		s.Close(ctx)
	}
}

// Start returns a running Session, which the caller must stop and close before it starts another.
func Start(c Config) (*Session, error) {
	if c.Meters != nil {
		outlet, err := process.publisher.Open(c.Meters)
		if err != nil {
			return nil, err
		}
		c.limits = &outlet.Locks
	}
	TakeOver()
	process.mu.Lock()
	process.session = newSession(c)
	s := process.session
	process.mu.Unlock()
	followProviders()
	return s, nil
}
