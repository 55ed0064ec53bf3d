package runtimes

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"runtime"
	"syscall"
	"time"

	"github.com/otelstatsgo/otelstats-go/internal/agent/peek"
)

// ErrNotRunning means that a process has yet to initialize its runtime, or is shutting it down. It is not reported.
var ErrNotRunning = errors.New("its runtime is not running")

// A Limitation is an error caused by what a process does, so that no other build or permission would help.
type Limitation string

func (l Limitation) Error() string { return string(l) }

// Unsupported is the error for a version, a build or a processor that otelstats cannot read.
type Unsupported string

func (u Unsupported) Error() string { return string(u) }

// architecture is a variable for tests.
var architecture = runtime.GOARCH

// A Search finds a runtime's structures in one process, and keeps them. It holds the one rule for failures:
// only an [Unsupported] build, a stripped file and a [Limitation] are final. Any other failure is retried,
// with a backoff that doubles up to a minute. The zero value is ready to use.
type Search[T any] struct {
	found        T
	isDone       bool
	err          error
	since, retry time.Time // of the first failure, and of the next attempt
}

// Get returns what has been found, or the latest failure. It calls find if an attempt is due.
// While the process is starting, an unknown layout counts as [ErrNotRunning].
func (s *Search[T]) Get(t *Target, find func(*Target, *peek.Memory) (T, error)) (T, error) {
	now := time.Now()
	if s.isDone || now.Before(s.retry) {
		return s.found, s.err
	}
	if architecture != "amd64" {
		return s.found, Unsupported("a runtime's memory is read only on x86-64")
	}
	var found T
	var findErr error
	memoryErr := t.WithMemory(func(m *peek.Memory) { found, findErr = find(t, m) })
	err := cmp.Or(findErr, memoryErr)
	_, isUnsupported := errors.AsType[Unsupported](err)
	_, isLimitation := errors.AsType[Limitation](err)
	switch {
	case err == nil:
		s.found, s.isDone = found, true
	case isUnsupported, isLimitation, errors.Is(err, peek.ErrStripped):
		s.isDone = true
	case errors.Is(err, ErrNotRunning), errors.Is(err, peek.ErrUnknownLayout) && t.IsStarting(SetUpTime):
		err = ErrNotRunning
	case s.since.IsZero():
		s.since = now
	default:
		s.retry = now.Add(min(now.Sub(s.since), time.Minute))
	}
	s.err = err
	return s.found, err
}

// Explain describes a failure to read something, with advice. It returns nil for nil and for [ErrNotRunning].
func Explain(what string, err error) error {
	advice := "a newer otelstats may know this build"
	_, isLimitation := errors.AsType[Limitation](err)
	_, isUnsupported := errors.AsType[Unsupported](err)
	_, isSystemError := errors.AsType[syscall.Errno](err)
	switch {
	case err == nil, errors.Is(err, ErrNotRunning):
		return nil
	case isLimitation:
		return fmt.Errorf("%s cannot be read, since %w", what, err)
	case isUnsupported:
		advice = "use a supported build or, for a later version, a newer otelstats"
	case errors.Is(err, fs.ErrPermission):
		advice = "run otelstats with CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH, " +
			"or as the same user where Yama's ptrace_scope is 0"
	case errors.Is(err, peek.ErrStripped):
		advice = "use a build that is not stripped"
	case errors.Is(err, peek.ErrReplaced):
		advice = "restart the process"
	case isSystemError:
		advice = "otelstats will try again"
	}
	return fmt.Errorf("%s cannot be read (%w); %s", what, err, advice)
}
