package files

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"sync"

	"github.com/otelstatsgo/otelstats-go/internal/lines"
	"github.com/otelstatsgo/otelstats-go/internal/telemetry/collect"
	"github.com/otelstatsgo/otelstats-go/internal/text"
)

// Stdin is the path that stands for [Reader.Stdin].
const Stdin = "-"

// maxTold is how many problems are named for each file, and how many notes of each kind in all.
const maxTold = 10

// A Reader reads inputs into its Sink. Only [Reader.Follow] calls the Sink from several goroutines.
type Reader struct {
	Sink Sink
	// Stdin, if not nil, is read for the path "-".
	Stdin io.Reader
	// Problem is told of what could not be read, with its error.type.
	// Past the first few in a file, err is nil.
	Problem func(kind string, err error)
	// Note is told of what the user should know, though nothing is lost.
	Note func(error)
	// Quiet leaves out the notes about what a complete input lacks.
	Quiet bool

	mu    sync.Mutex
	tally Tally
	notes map[string]int // by format string
	forks forkDetector
}

// NewReader returns a Reader that tells its problems and notes to losses, under the given otelstats.source.
func NewReader(sink Sink, losses *collect.Ledger, source string) *Reader {
	return &Reader{Sink: sink, Note: losses.Warn, Problem: func(kind string, err error) { losses.Error(source, kind, err) }}
}

// Tally returns what has been read so far.
func (r *Reader) Tally() Tally {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.tally
}

func (r *Reader) count(change func(*Tally)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change(&r.tally)
}

func (r *Reader) fail(kind string, err error) {
	r.count(func(t *Tally) { t.Problems++ })
	r.Problem(kind, err)
}

func (r *Reader) skipStray(path string, cause error) {
	r.count(func(t *Tally) { t.Skipped++ })
	r.note("skipped %s: %w", path, cause)
}

// note tells the user something, unless it has been said of many files already.
func (r *Reader) note(format string, args ...any) {
	r.mu.Lock()
	if r.notes == nil {
		r.notes = make(map[string]int)
	}
	r.notes[format]++
	n := r.notes[format]
	r.mu.Unlock()
	if n == maxTold {
		format += " (further notes like this are left out)"
	}
	if n <= maxTold {
		r.Note(fmt.Errorf(format, args...))
	}
}

// Read reads files, folders and streams once, to their ends. A file that is named twice is read once.
func (r *Reader) Read(ctx context.Context, paths []string) {
	seen := make(map[fileID]bool)
	for _, path := range unique(paths) {
		found := false
		for f, err := range r.walk(path) {
			switch {
			case ctx.Err() != nil:
				return
			case !f.named && errors.Is(err, fs.ErrNotExist): // a dangling link, or a file just deleted
				r.skipStray(f.path, err)
			case err != nil:
				r.fail("unreadable", err)
			case f.stream():
				r.readStream(ctx, f)
			case !seen[f.id()]:
				seen[f.id()] = true
				r.readFile(ctx, f)
			}
			found = true
		}
		if !found {
			r.note("%s holds no files", path)
		}
	}
}

func (r *Reader) readFile(ctx context.Context, f file) {
	handle, err := os.Open(f.path)
	if err != nil {
		r.fail("unreadable", err)
		return
	}
	defer handle.Close()
	var s *session
	if size := f.info.Size(); size > 0 {
		s = r.newSession(f, io.NewSectionReader(handle, 0, size))
		s.Backlog, s.ModTime = io.NewSectionReader(handle, 0, size), f.info.ModTime()
	} else { // some file systems give no size
		s = r.newSession(f, handle)
	}
	s.finish(s.pump(ctx))
}

// readStream reads stdin or a pipe until it ends, or ctx does.
func (r *Reader) readStream(ctx context.Context, f file) {
	pr, pw := io.Pipe()
	defer pr.Close()
	go func() { // a read from a terminal or pipe cannot be interrupted, so it is left behind
		source := r.Stdin
		if f.info != nil {
			handle, err := os.Open(f.path)
			if err != nil {
				pw.CloseWithError(err)
				return
			}
			defer handle.Close()
			source = handle
		}
		_, err := io.Copy(pw, source)
		pw.CloseWithError(err)
	}()
	stop := context.AfterFunc(ctx, func() { pw.Close() })
	defer stop()
	s := r.newSession(f, pr)
	s.interrupted = func() bool { return ctx.Err() != nil }
	s.finish(s.pump(context.WithoutCancel(ctx)))
}

// errorType returns the error.type for a file that could not be read to its end.
func errorType(err error) string {
	var path *os.PathError
	switch {
	case errors.Is(err, lines.ErrLimit):
		return "too_large"
	case errors.Is(err, lines.ErrNotText), errors.Is(err, lines.ErrEncoding), errors.Is(err, errUnknown):
		return "unknown_format"
	case errors.As(err, &path):
		return "unreadable"
	}
	return "malformed"
}

// String lists what was read and what was not.
func (t Tally) String() string {
	out, separator := "read "+text.Count(t.Files, "file"), ": "
	for _, part := range []struct {
		n    int
		noun string
	}{{t.Dumps, "pystats dump"}, {t.Statements, "Julia statement"}, {t.Entries, "perf map line"}, {t.Profiles, "Vernier profile"}} {
		if part.n > 0 {
			out, separator = out+separator+text.Count(part.n, part.noun), ", "
		}
	}
	if t.Skipped > 0 {
		out += "; skipped " + text.Count(t.Skipped, "other file")
	}
	if t.Torn > 0 {
		out += "; " + text.Count(t.Torn, "torn statement")
	}
	if t.Problems > t.Torn {
		out += "; " + text.Count(t.Problems-t.Torn, "problem")
	}
	return out
}
