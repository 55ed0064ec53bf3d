package files

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/files/lines"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/files/tail"
)

// Read reads files, directories and streams once, to their ends. A file that is named twice is read once.
func (r *Reader) Read(ctx context.Context, paths []string) {
	seen := make(map[tail.ID]bool)
	for _, path := range unique(paths) {
		if r.isStream(path) {
			r.readStream(ctx, path)
		} else if !r.readPath(ctx, path, seen) && ctx.Err() == nil {
			r.note("%s holds no files", path)
		}
	}
}

// readPath reports whether it found anything other than directories.
func (r *Reader) readPath(ctx context.Context, path string, seen map[tail.ID]bool) (found bool) {
	for entry, err := range tail.Walk(path) {
		switch {
		case ctx.Err() != nil:
			return found
		case !entry.Named && errors.Is(err, fs.ErrNotExist): // a dangling link, or a file just deleted
			r.skipFile(entry.Path, err)
		case err != nil:
			r.fail(err)
		case entry.Info.IsDir():
			continue
		case !seen[entry.ID()]:
			seen[entry.ID()] = true
			r.readFile(ctx, entry)
		}
		found = true
	}
	return found
}

func (r *Reader) readFile(ctx context.Context, entry tail.Entry) {
	handle, err := os.Open(entry.Path)
	if err != nil {
		r.fail(err)
		return
	}
	defer handle.Close()
	input := &wholeInput{Reader: handle}
	if size := entry.Info.Size(); size > 0 { // some file systems report no size
		input.Reader = io.NewSectionReader(handle, 0, size)
		input.backlog = &tail.Backlog{File: handle, Size: size, ModTime: entry.Info.ModTime()}
	}
	r.newSession(entry.Path, entry.Named).readWhole(ctx, input)
}

// isStream reports whether a path is standard input, a pipe or a device.
func (r *Reader) isStream(path string) bool {
	if path == Stdin && r.Stdin != nil {
		return true
	}
	info, err := os.Stat(path)
	return err == nil && !info.IsDir() && !info.Mode().IsRegular()
}

// readStream reads a stream until it ends, or ctx does.
func (r *Reader) readStream(ctx context.Context, path string) {
	// A read from a terminal or a pipe cannot be interrupted, so it runs in a goroutine that can be abandoned.
	received, sent := io.Pipe()
	defer received.Close()
	go func() { sent.CloseWithError(r.copyStream(sent, path)) }()
	stop := context.AfterFunc(ctx, func() { sent.Close() })
	defer stop()
	name := path
	if path == Stdin {
		name = "stdin"
	}
	r.newSession(name, true).readWhole(context.WithoutCancel(ctx), &wholeInput{Reader: received, stopped: ctx})
}

func (r *Reader) copyStream(to io.Writer, path string) error {
	from := r.Stdin
	if path != Stdin || from == nil {
		handle, err := os.Open(path)
		if err != nil {
			return err
		}
		defer handle.Close()
		from = handle
	}
	_, err := io.Copy(to, from)
	return err
}

func (s *session) readWhole(ctx context.Context, input *wholeInput) {
	s.reportEnd(s.read(ctx, input, lines.Position{}))
	s.Close()
	s.release()
}

// A wholeInput is a [source] that is read to its end in one pass.
type wholeInput struct {
	io.Reader
	backlog *tail.Backlog   // nil for a stream
	stopped context.Context // for a stream: ends when we stop reading it
}

func (w *wholeInput) Backlog() *tail.Backlog { return w.backlog }
func (w *wholeInput) Interrupted() bool      { return w.stopped != nil && w.stopped.Err() != nil }
func (*wholeInput) Existed() bool            { return false }
func (*wholeInput) EndEarly()                {}

func (w *wholeInput) Size() int64 {
	if w.backlog == nil {
		return 0
	}
	return w.backlog.Size
}
