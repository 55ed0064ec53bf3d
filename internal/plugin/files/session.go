package files

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/files/lines"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/files/sniff"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/files/tail"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/text"
	"github.com/otelstatsgo/otelstats-go/sampler/vernier"
)

var (
	errEmpty         = errors.New("it is empty")
	errUnknownFormat = errors.New("it is not a")
	// errDocumentRead ends the reading of an input that is one item.
	errDocumentRead = errors.New("document already read")
)

// A source provides a session's bytes. It is a [tail.Reader], which documents the methods, or a wholeInput.
type source interface {
	io.Reader
	Size() int64
	Backlog() *tail.Backlog
	Existed() bool
	EndEarly()
	Interrupted() bool
}

// A session reads one input.
type session struct {
	Input
	reader       *Reader
	named        bool // by the user, rather than found in a directory
	skipExisting bool

	source source       // nil between reads
	in     lines.Reader // has no buffer between reads
	items  Items        // nil until the first item

	// parsers are tried in order on each line. That of a format which matched the whole input is last.
	parsers []parser
	// itemStart is where the item that is being read began.
	itemStart lines.Position
	// parsed counts the valid and malformed items since reading last started from the top, and handled is the most
	// that it has reached. Reading that starts over skips the handled items.
	parsed, handled int

	recognized       bool // it has had an item, valid or malformed
	isLog            bool // it has more than standalone items
	inDockerRecord   bool // the current line is one, and no item came before it
	problems         int
	twoArgumentCalls int
	warnedUntimed    bool
}

type parser struct {
	*format
	parse func() error
}

func (r *Reader) newSession(path string, named bool) *session {
	s := &session{reader: r, named: named}
	s.Input = Input{Name: path, Backlog: func() *tail.Backlog {
		if s.source == nil {
			return nil
		}
		return s.source.Backlog()
	}}
	s.in.OnLongLine = func(err error) { s.skipItem(fmt.Errorf("%w, and is skipped", err)) }
	return s
}

// read reads from the given position until an error, which is [io.EOF] at the normal end.
func (s *session) read(ctx context.Context, from source, at lines.Position) error {
	s.source, s.itemStart = from, at
	s.in.Reset(from, at)
	defer s.warnOfTwoArgumentCalls()
	if at.Offset > 0 {
		return s.readLines(ctx)
	}

	s.parsed, s.parsers = 0, nil
	formats := s.reader.formats()
	matched, err := s.detect(formats)
	if err != nil {
		return err
	}
	if matched != nil && matched.document {
		return s.readDocument(matched)
	}
	for _, f := range formats {
		if f.match == nil || f == matched {
			s.parsers = append(s.parsers, parser{f, f.newParser(s, f)})
		}
	}
	return s.readLines(ctx)
}

// release drops the source and the buffer until the next read.
func (s *session) release() {
	s.in.Release()
	s.source = nil
}

// Close notifies the sink that the input has ended.
func (s *session) Close() {
	if s.items != nil {
		s.items.Close()
	}
}

// detect returns the format of the whole input, or nil if the input must be searched line by line.
func (s *session) detect(formats []*format) (matched *format, err error) {
	err = s.in.Sniff(func(start []byte, final bool) (decided bool) {
		h := head{path: s.Name, bytes: start, final: final, forced: s.reader.Format != ""}
		decided = true
		for _, f := range formats {
			if f.match == nil {
				continue
			}
			match := f.match(h)
			if match == sniff.Yes {
				matched = f
				return true
			}
			decided = decided && match == sniff.No
		}
		return decided
	})
	switch start := s.in.Buffered(); {
	case err != nil, matched != nil:
		return matched, err
	case len(start) == 0:
		return nil, errEmpty
	case bytes.IndexByte(start[:min(len(start), 64)], 0) >= 0:
		return nil, fmt.Errorf("%w, but a binary file; "+
			"only UTF-8, UTF-16 with a byte order mark, and gzip of those are read", s.unknownFormat())
	}
	return nil, nil
}

// unknownFormat returns the error for an input in none of the formats that were tried, and lists those.
func (s *session) unknownFormat() error {
	if s.reader.Format != "" {
		return fmt.Errorf("%w %s", errUnknownFormat, s.reader.formats()[0].noun)
	}
	return fmt.Errorf("%w %s", errUnknownFormat, SupportedFormats())
}

func (s *session) readDocument(f *format) error {
	if s.source.Size() > lines.MaxSize {
		return fmt.Errorf("%w: a %s may have %d GiB at most", lines.ErrLimit, f.noun, lines.MaxSize>>30)
	}
	s.source.EndEarly()
	if err := f.newParser(s, f)(); err != nil {
		return err
	}
	return errDocumentRead
}

func (s *session) readLines(ctx context.Context) error {
	s.in.Shared = true
	var lineStart [64]byte
	var p *parser // that claimed the latest line
	for number := 0; ctx.Err() == nil; {
		s.itemStart = s.in.Position()
		line, err := s.in.Peek()
		if err != nil {
			return err
		}
		if s.in.Line() != number {
			number, p = s.in.Line(), nil
		}
		s.inDockerRecord = !s.recognized && isDockerRecord(line)
		n := copy(lineStart[:], line)
		if p, err = s.parse(p); p == nil {
			if isTwoArgumentCall(line) && s.countItem() {
				s.twoArgumentCalls++
			}
			s.isLog = true
			s.in.Skip()
			continue
		}
		if s.inDockerRecord {
			return errDockerLog
		}
		s.isLog = s.isLog || !p.standalone
		if last := len(s.parsers) - 1; p.match == nil && s.parsers[last].match != nil {
			// The input is a log with several formats after all, so its other lines are not errors.
			s.parsers = s.parsers[:last]
		}
		switch {
		case err == nil:
		case errors.Is(err, p.badItem):
			s.skipItem(explain(err, lineStart[:n]))
		case !errors.Is(err, lines.ErrNoItem):
			return err
		}
	}
	return ctx.Err()
}

// parse offers the next line to each parser, and returns the one that claims it, if any, with its result.
// A parser that has consumed a part of the line is first, since offering each rest to all would take quadratic time.
func (s *session) parse(first *parser) (*parser, error) {
	if first != nil {
		if err := first.parse(); err != lines.ErrUnclaimed { //nolint:errorlint // it is never wrapped
			return first, err
		}
	}
	for i := range s.parsers {
		if err := s.parsers[i].parse(); err != lines.ErrUnclaimed { //nolint:errorlint // likewise
			return &s.parsers[i], err
		}
	}
	return nil, nil
}

// countItem counts a valid or malformed item, and reports whether it is new, and so must be passed on.
func (s *session) countItem() (isNew bool) {
	s.parsed++
	if s.parsed <= s.handled {
		return false
	}
	s.handled = s.parsed
	return !s.skipExisting || !s.source.Existed()
}

// accept is called for each valid item, which stands for n in the tally. It reports whether to pass it to s.items.
func (s *session) accept(f *format, n int) bool {
	if s.inDockerRecord {
		return false
	}
	s.recognized = true
	if !s.countItem() {
		return false
	}
	if s.items == nil {
		s.items = s.reader.Sink.Open(&s.Input)
		s.reader.count(func(t *Tally) { t.Files++ })
	}
	s.reader.count(func(t *Tally) { t.addItems(f, n) })
	return true
}

// skipItem reports a malformed item, after which reading continues.
func (s *session) skipItem(err error) {
	s.recognized = s.recognized || !errors.Is(err, lines.ErrLimit)
	if !s.countItem() {
		return
	}
	if s.source.Interrupted() {
		s.handled-- // A later session may find the item complete.
		s.reader.note("%s was still being written: %w", s.Name, err)
		return
	}
	switch s.problems++; {
	case s.problems < maxReported:
		s.reader.fail(fmt.Errorf("%s: %w", s.Name, err))
	case s.problems == maxReported:
		s.reader.fail(fmt.Errorf("%s: %w (further problems in this file are only counted)", s.Name, err))
	default:
		s.reader.Problem(s.reader.countProblem(err), nil)
	}
}

func (s *session) warnOfTwoArgumentCalls() {
	if s.twoArgumentCalls > 0 {
		s.reader.note("%s has %s in the form precompile(f, (types)), "+
			"which Julia's --trace-compile does not write; those are not counted",
			s.Name, text.Count(s.twoArgumentCalls, "statement"))
		s.twoArgumentCalls = 0
	}
}

// reportEnd reports the error that ended the input, unless it is a normal end.
func (s *session) reportEnd(err error) {
	if errors.Is(err, io.EOF) && !s.recognized {
		err = s.unknownFormat()
	}
	unrelated := errors.Is(err, errUnknownFormat) || errors.Is(err, errEmpty) || errors.Is(err, vernier.ErrNotProfile)
	if unrelated && isDumpName(s.Name) {
		err = fmt.Errorf("dump not counted: it is truncated or half-written: %w", err)
	}
	switch {
	case errors.Is(err, io.EOF), errors.Is(err, errDocumentRead), isCanceled(err):
	case s.skipExisting && s.source.Existed():
	case unrelated && !s.named && !isDumpName(s.Name):
		s.reader.skipFile(s.Name, err)
	case s.source.Interrupted() && unrelated, s.source.Interrupted() && errors.Is(err, io.ErrUnexpectedEOF):
		s.reader.hint("%s: nothing read so far: %w", s.Name, err)
	default:
		s.reader.fail(fmt.Errorf("%s: %w", s.Name, err))
	}
}

func isCanceled(err error) bool {
	return errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded)
}
