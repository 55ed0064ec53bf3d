package export

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/text"
)

// A Signal is one of the two kinds of telemetry.
type Signal string

// The signals, as the OTEL_* environment variables name them.
const (
	Metrics Signal = "metrics"
	Traces  Signal = "traces"
)

// item returns the noun for one item of the signal.
func (s Signal) item() string {
	if s == Metrics {
		return "metric point"
	}
	return "span"
}

// NoTimeout is a duration that no process outlives. Unlike the largest one, it can be added to the current time.
const NoTimeout = 100 * 365 * 24 * time.Hour

// A Destination describes where an exporter sends.
type Destination struct {
	// Name identifies it in messages.
	Name string
	// Host is the same for two signals that go to one server.
	Host string
	// Timeout limits one export with its retries, and SDKTimeout is the limit that the SDK's reader or batcher
	// sets around that. Either can be [NoTimeout].
	Timeout, SDKTimeout time.Duration
}

// A RejectedError is an exporter's error for a request that arrived, and of which some items were rejected.
type RejectedError struct {
	Items int64
	Err   error
}

func (e *RejectedError) Error() string { return e.Err.Error() }
func (e *RejectedError) Unwrap() error { return e.Err }

// The otelstats.source of a pipeline's losses, and their error.type.
const (
	lossSource = "exporter"

	exportFailed = "export_failed"
	rejected     = "rejected"
	queueFull    = "queue_full"
)

var errNotTried = errors.New("no time was left to try")

// A sender runs the exports of one signal, and counts what was accepted and what was lost.
// The SDK would report success for data that was dropped on the way.
type sender struct {
	Destination
	signal   Signal
	pipeline *Pipeline
	// sibling sends the other signal to the same host. It may be nil.
	sibling *sender
	// active ends once the sender has given up, with the cause. No export is tried after that.
	active context.Context
	giveUp context.CancelCauseFunc

	mu             sync.Mutex
	accepted, lost int64
	failures       int   // of exports, whether or not a later one made up for them
	cause          error // of the latest failure
	isFailing      bool  // The latest export failed.
	isAbandoned    bool  // The export in progress has already been counted as lost.
}

func newSender(p *Pipeline, signal Signal, to Destination) *sender {
	s := &sender{Destination: to, signal: signal, pipeline: p}
	s.active, s.giveUp = context.WithCancelCause(context.Background())
	return s
}

// send calls export for n items. If isCumulative is true, the next export holds the same information,
// so only a rejection loses any.
func (s *sender) send(ctx context.Context, n int64, isCumulative bool, export func(context.Context) error) error {
	isLast := s.pipeline.closing.Load()
	err := s.attempt(ctx, export)
	failed, errorType := int64(0), exportFailed
	if partial, ok := errors.AsType[*RejectedError](err); ok {
		failed, errorType = min(partial.Items, n), rejected
	} else if err != nil {
		failed = n
	}

	s.mu.Lock()
	if s.isAbandoned {
		s.mu.Unlock()
		return err
	}
	s.accepted += n - failed
	if !isCumulative || isLast || errorType == rejected {
		s.lost += failed
	}
	if failed > 0 {
		s.failures++
		if s.cause == nil || !errors.Is(err, errNotTried) {
			s.cause = err
		}
	}
	beginsOutage := err != nil && !s.isFailing
	s.isFailing = err != nil
	s.mu.Unlock()

	c := &s.pipeline.config
	if failed > 0 {
		c.Losses.Errors(lossSource, errorType).Add(1)
		if s.signal == Traces {
			c.Losses.Spans(lossSource, errorType).Add(failed)
		}
	}
	switch {
	case s.pipeline.closing.Load(), c.OneShot: // EndMetrics returns the losses.
	case c.Report != nil:
		c.Report(s.signal, err)
	case beginsOutage:
		c.Losses.Warn(s.describe(err))
	}
	return err
}

func (s *sender) describe(err error) error {
	return fmt.Errorf("exporting %ss to %s: %w", s.signal.item(), s.Name, err)
}

// attempt calls export under the sender's timeout. Of ctx it takes only the deadline,
// because the SDK cancels an export in progress when it shuts down.
func (s *sender) attempt(ctx context.Context, export func(context.Context) error) error {
	if s.active.Err() != nil {
		return context.Cause(s.active)
	}
	began := time.Now()
	deadline := began.Add(s.Timeout)
	if d, ok := ctx.Deadline(); ok && d.Before(deadline) {
		deadline = d
	}
	ctx, cancel := context.WithDeadline(context.Background(), deadline)
	defer cancel()
	defer context.AfterFunc(s.active, cancel)()
	if s.sibling != nil {
		// Once the host has let the other signal time out, the user is not kept waiting for a second whole timeout.
		stop := context.AfterFunc(s.sibling.active, func() {
			select {
			case <-ctx.Done():
			case <-time.After(s.Timeout / 5):
				cancel()
			}
		})
		defer stop()
	}
	err := export(ctx)
	isInTime := ctx.Err() == nil && time.Now().Before(deadline)
	if err == nil || isInTime {
		return err
	}
	err = &timeoutError{time.Since(began), err}
	if s.pipeline.config.OneShot {
		s.giveUp(err)
	}
	return err
}

// flush calls the provider's flush, and returns the cause if an export failed meanwhile.
func (s *sender) flush(ctx context.Context, flush func(context.Context) error) error {
	s.mu.Lock()
	before := s.failures
	s.mu.Unlock()
	err := flush(ctx)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.failures > before {
		err = s.cause
	}
	if err != nil {
		return s.describe(err)
	}
	return nil
}

// drop counts an item that was never sent.
func (s *sender) drop(cause error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.lost++
	if s.cause == nil {
		s.cause = cause
	}
}

// abandon gives up without waiting for the export in progress. Of the total number of items,
// it counts as lost those that are neither accepted nor lost yet, and returns their number.
func (s *sender) abandon(total int64, cause error) (unsent int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.giveUp(cause)
	s.isAbandoned = true
	if unsent = max(0, total-s.accepted-s.lost); unsent > 0 {
		s.lost, s.cause = s.lost+unsent, cause
	}
	return unsent
}

// result returns how many items were accepted, and an error if any were lost.
func (s *sender) result() (accepted int64, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.lost > 0 {
		err = fmt.Errorf("%s not delivered to %s: %w", text.Count(s.lost, s.signal.item()), s.Name, s.cause)
	}
	return s.accepted, err
}

// A timeoutError ends a series of retries.
type timeoutError struct {
	after time.Duration
	last  error
}

func (e *timeoutError) Unwrap() error { return e.last }

// Error keeps the error of the last attempt, and drops the layers that only mean that time ran out.
func (e *timeoutError) Error() string {
	message := fmt.Sprintf("gave up after %v", e.after.Round(100*time.Millisecond))
	last := e.last.Error()
	for _, layer := range []string{"context deadline exceeded", "context canceled", "exporter export timeout"} {
		if strings.HasSuffix(last, layer) {
			return message + " without an answer"
		}
		if _, rest, ok := strings.Cut(last, layer+": "); ok {
			last = rest
		}
	}
	return message + ": " + last
}
