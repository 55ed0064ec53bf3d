package files

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/otelstatsgo/otelstats-go/internal/lines"
	"github.com/otelstatsgo/otelstats-go/jitmetrics/juliatrace"
	"github.com/otelstatsgo/otelstats-go/jitmetrics/perfmap"
	"github.com/otelstatsgo/otelstats-go/jitmetrics/pystats"
	"github.com/otelstatsgo/otelstats-go/sampler/vernier"
)

var errUnknown = errors.New("it is no pystats dump, Julia compile trace, Vernier profile or perf map")

// A session is the reading of one input, which may pause at [lines.ErrWait].
type session struct {
	Input
	reader *Reader
	file   file
	stream *lines.Stream

	detector lines.Detector
	format   lines.Format
	step     func() error // reads one item; nil until the format is known
	trace    Trace        // nil until the first statement

	muted       bool        // items are read, but go nowhere
	interrupted func() bool // the input ends because we stop, not because its writer did
	counted     bool        // in Tally.Files
	problems    int
	untimed     bool // the hint has been given
}

func (r *Reader) newSession(f file, source io.Reader) *session {
	return &session{Input: Input{Name: f.path}, reader: r, file: f, stream: lines.NewStream(source), interrupted: func() bool { return false }}
}

// detect finds the format, unless that is known.
func (s *session) detect() error {
	if s.step != nil {
		return nil
	}
	var err error
	switch s.format, err = s.detector.Detect(s.stream); s.format {
	case lines.PystatsText, lines.PystatsJSON:
		s.step = stepper(pystats.NewReader(s.stream).Next, s, s.dump)
	case lines.JuliaTrace:
		s.step = stepper(juliatrace.NewReader(s.stream).Next, s, s.statement)
	case lines.PerfMap:
		s.step = stepper(perfmap.NewReader(s.stream).Next, s, s.entry)
	case lines.Vernier:
		s.step = s.profile
	case lines.Unknown:
	}
	return err
}

func stepper[T any](next func() (T, error), s *session, use func(T)) func() error {
	return func() error {
		item, err := next()
		if err == nil && !s.muted {
			use(item)
		}
		return err
	}
}

// pump reads all that can be read now, and returns what stopped it: [io.EOF] if all is well.
func (s *session) pump(ctx context.Context) error {
	err := s.detect()
	for err == nil {
		if err = s.step(); err == nil {
			err = ctx.Err()
			continue
		}
		torn := errors.Is(err, juliatrace.ErrTorn)
		if errors.Is(err, lines.ErrOtherFormat) {
			s.step = nil
			err = s.detect()
		} else if torn || errors.Is(err, perfmap.ErrMalformed) || errors.Is(err, pystats.ErrBadDump) && s.format == lines.PystatsText {
			s.skip(err, torn)
			err = ctx.Err()
		}
	}
	return err
}

// skip reports one bad item among good ones.
func (s *session) skip(err error, torn bool) {
	if s.muted {
		return
	}
	if s.interrupted() {
		s.reader.note("%s was still being written: %w", s.Name, err)
		return
	}
	s.count(func(t *Tally) {
		if t.Problems++; torn {
			t.Torn++
		}
	})
	if s.problems++; s.problems == maxTold {
		err = fmt.Errorf("%w (further problems in this file are only counted)", err)
	}
	if s.problems <= maxTold {
		s.reader.Problem("malformed", fmt.Errorf("%s: %w", s.Name, err))
	} else {
		s.reader.Problem("malformed", nil)
	}
}

func (s *session) count(change func(*Tally)) {
	s.reader.count(func(t *Tally) {
		if change(t); !s.counted {
			s.counted = true
			t.Files++
		}
	})
}

// finish ends the session, which err has stopped.
func (s *session) finish(err error) {
	if s.trace != nil {
		s.trace.Close()
		s.trace = nil
	}
	foreign := errors.Is(err, vernier.ErrNotProfile)
	if s.format == lines.Unknown {
		foreign = errors.Is(err, io.EOF) || errors.Is(err, lines.ErrNotText) || errors.Is(err, lines.ErrLimit)
	}
	if foreign && errors.Is(err, io.EOF) {
		err = s.unrecognised()
	}
	switch {
	case s.muted, errors.Is(err, io.EOF), errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded):
	case foreign && !s.file.named && !s.file.namedLikeDump():
		s.reader.skipStray(s.Name, err)
	case s.interrupted() && (errors.Is(err, errUnknown) || errors.Is(err, errEmpty) || errors.Is(err, io.ErrUnexpectedEOF)):
		s.reader.hint("%s: nothing read so far: %w", s.Name, err)
	default:
		s.reader.fail(errorType(err), fmt.Errorf("%s: %w", s.Name, err))
	}
}

var errEmpty = errors.New("it is empty")

func (s *session) unrecognised() error {
	err := errUnknown
	if !s.stream.Used() {
		err = errEmpty
	}
	if s.file.namedLikeDump() {
		return fmt.Errorf("dump not counted: it is cut short or half-written: %w", err)
	}
	return err
}

// hint is a note about what an input lacks.
func (r *Reader) hint(format string, args ...any) {
	if !r.Quiet {
		r.note(format, args...)
	}
}
