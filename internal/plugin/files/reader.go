package files

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/files/lines"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/metrics"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/text"
	"github.com/otelstatsgo/otelstats-go/jitmetrics/juliatrace"
)

// Stdin is the path that stands for [Reader.Stdin].
const Stdin = "-"

// maxReported is how many problems are logged for each file, and how many notes of each kind in total.
const maxReported = 10

// A Reader reads inputs into its Sink. Only [Reader.Follow] calls the Sink from several goroutines.
type Reader struct {
	Sink Sink
	// Format, if not empty, is the format of all inputs. It is one of [FormatNames].
	Format string
	// Stdin, if not nil, is read for the path "-".
	Stdin io.Reader
	// Problem is called for each file or item that could not be read, with its error.type.
	// After the first few in a file, err is nil.
	Problem func(kind string, err error)
	// Note is called with warnings.
	Note func(error)
	// Quiet omits the notes about what a valid input lacks, or what may be normal for its writer.
	Quiet bool

	forks forkDetector

	mu    sync.Mutex
	tally Tally
	notes map[string]int // by format string
}

// NewReader returns a Reader that reports its problems and notes to losses.
func NewReader(sink Sink, losses *metrics.Losses) *Reader {
	problem := func(kind string, err error) { losses.Error("files", kind, err) }
	return &Reader{Sink: sink, Note: losses.Warn, Problem: problem}
}

// Tally returns what has been read so far.
func (r *Reader) Tally() Tally {
	r.mu.Lock()
	defer r.mu.Unlock()
	t := r.tally
	t.Items = maps.Clone(t.Items)
	return t
}

// formats returns the formats that an input may have.
func (r *Reader) formats() []*format {
	return slices.DeleteFunc(allFormats(), func(f *format) bool { return r.Format != "" && f.name != r.Format })
}

// count updates the tally.
func (r *Reader) count(update func(*Tally)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	update(&r.tally)
}

// fail counts and reports a file or item that could not be read.
func (r *Reader) fail(err error) { r.Problem(r.countProblem(err), err) }

// countProblem counts a file or item that could not be read, and returns its error.type.
func (r *Reader) countProblem(err error) (kind string) {
	r.count(func(t *Tally) {
		t.Problems++
		if errors.Is(err, juliatrace.ErrTorn) {
			t.Torn++
		}
	})
	_, isPathError := errors.AsType[*fs.PathError](err)
	switch {
	case errors.Is(err, lines.ErrLimit):
		return "too_large"
	case errors.Is(err, errUnknownFormat):
		return "unknown_format"
	case isPathError:
		return "unreadable"
	}
	return "malformed"
}

// skipFile counts and reports an unrelated file in a directory.
func (r *Reader) skipFile(path string, cause error) {
	r.count(func(t *Tally) { t.Skipped++ })
	r.note("skipped %s: %w", path, cause)
}

// note logs a warning, unless its format has been logged maxReported times.
func (r *Reader) note(format string, args ...any) {
	r.mu.Lock()
	if r.notes == nil {
		r.notes = make(map[string]int)
	}
	r.notes[format]++
	n := r.notes[format]
	r.mu.Unlock()
	if n == maxReported {
		format += " (further warnings like this are omitted)"
	}
	if n <= maxReported {
		r.Note(fmt.Errorf(format, args...))
	}
}

// hint is a note that [Reader.Quiet] omits.
func (r *Reader) hint(format string, args ...any) {
	if !r.Quiet {
		r.note(format, args...)
	}
}

// A Tally counts what has been read.
type Tally struct {
	Files    int            // in a supported format
	Items    map[string]int // by the name of their format
	Skipped  int            // unrelated files in directories
	Problems int            // files or items that could not be read
	Torn     int            // the problems that are Julia statements
}

func (t *Tally) addItems(f *format, n int) {
	if t.Items == nil {
		t.Items = make(map[string]int)
	}
	t.Items[f.name] += n
}

// String lists what was read and what was not.
func (t Tally) String() string {
	var items []string
	for _, f := range distinctFormats() {
		if n := t.Items[f.name]; n > 0 {
			items = append(items, text.Count(n, f.item))
		}
	}
	out := "read " + text.Count(t.Files, "file")
	if len(items) > 0 {
		out += ": " + strings.Join(items, ", ")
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
