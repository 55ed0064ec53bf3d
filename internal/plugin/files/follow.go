package files

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/files/lines"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/files/tail"
)

const pollInterval = 200 * time.Millisecond

// FollowOptions selects the items to skip. The zero value skips none.
type FollowOptions struct {
	// SkipExisting skips the items that are complete when following begins.
	SkipExisting bool
	// Since is as for [tail.Config].
	Since time.Time
	// Progress, if not nil, makes [Reader.Follow] skip the items that were read with the same Progress before.
	Progress *Progress
}

// Progress records how far files have been read. The zero value is ready for use.
type Progress = tail.Checkpoints

// NewFollower returns a follower of files and directories, which need not exist yet. The caller polls and closes it.
func (r *Reader) NewFollower(paths []string, o FollowOptions) *tail.Follower {
	return tail.NewFollower(tail.Config{
		Paths:       unique(paths),
		Since:       o.Since,
		Checkpoints: o.Progress,
		NewHandler: func(path string, named bool, handled int) tail.Handler {
			s := r.newSession(path, named)
			s.skipExisting, s.handled = o.SkipExisting, handled
			return &growingFile{session: s}
		},
		IsOriginal: isDumpName,
		Note:       r.note,
		Hint:       r.hint,
		Fail:       r.fail,
	})
}

// A Following reads files, directories and streams in the background.
type Following struct {
	reader  *Reader
	paths   []string // those that are not known to be streams
	streams sync.WaitGroup

	stop     context.CancelFunc // ends the streams, and starts the last poll
	abandon  context.CancelFunc // interrupts any poll too
	requests chan chan struct{} // each asks for a poll, and is closed after it
	polled   chan struct{}      // closed after the last poll
	complete bool               // the last poll was not abandoned
	done     chan struct{}
}

// Follow starts to read the paths. It records their sizes before it returns. The caller must stop the result.
func (r *Reader) Follow(paths []string, o FollowOptions) *Following {
	ctx, abandon := context.WithCancel(context.Background())
	running, stop := context.WithCancel(ctx)
	f := &Following{
		reader: r, paths: unique(paths), stop: stop, abandon: abandon,
		requests: make(chan chan struct{}), polled: make(chan struct{}), done: make(chan struct{}),
	}
	f.openStreams(running)
	for _, path := range f.paths {
		if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
			r.hint("%s does not exist yet; waiting for it", path)
		}
	}
	follower := r.NewFollower(f.paths, o)
	go func() {
		defer close(f.done)
		defer f.streams.Wait()
		if o.Progress != nil {
			o.Progress.Lock() // An abandoned Following may outlive its call to Stop.
			defer o.Progress.Unlock()
		}
		f.poll(ctx, running, follower)
		follower.Close(ctx)
		f.complete = ctx.Err() == nil
		close(f.polled)
	}()
	return f
}

// openStreams starts to read the paths that have turned out to be streams.
func (f *Following) openStreams(ctx context.Context) {
	f.paths = slices.DeleteFunc(f.paths, func(path string) bool {
		if !f.reader.isStream(path) {
			return false
		}
		f.streams.Go(func() { f.reader.readStream(ctx, path) })
		return true
	})
}

// poll polls under ctx at each tick and request, until running ends or all paths are streams.
func (f *Following) poll(ctx, running context.Context, follower *tail.Follower) {
	ticks := time.NewTicker(pollInterval)
	defer ticks.Stop()
	var request chan struct{}
	for len(f.paths) > 0 {
		follower.Poll(ctx)
		if request != nil && ctx.Err() == nil {
			close(request)
		}
		select {
		case request = <-f.requests:
		case <-ticks.C:
			request = nil
		case <-running.Done():
			return
		}
		f.openStreams(running)
	}
}

// Done is closed when following has stopped, or when all paths were streams and have ended.
func (f *Following) Done() <-chan struct{} { return f.done }

// CatchUp reads what is new. It reports false if ctx ended first, or reading was abandoned.
func (f *Following) CatchUp(ctx context.Context) bool {
	request := make(chan struct{})
	for requests := f.requests; ; requests = nil {
		select {
		case requests <- request:
		case <-request:
			return true
		case <-f.polled:
			return f.complete
		case <-ctx.Done():
			return false
		}
	}
}

// Stop reads what is left, unless ctx ends first.
func (f *Following) Stop(ctx context.Context) error {
	defer f.abandon()
	f.stop()
	select {
	case <-f.done:
		return nil
	case <-ctx.Done():
		return fmt.Errorf("the files were not read to their ends: %w", ctx.Err())
	}
}

// A growingFile is a session that is read incrementally. It implements [tail.Handler].
type growingFile struct {
	*session
	resumeAt  lines.Position // valid between reads
	truncated bool           // it is an incomplete document, which is read from its start when it changes
	finished  bool           // any further writes are ignored
}

func (g *growingFile) Read(r *tail.Reader) {
	if g.finished {
		return
	}
	g.truncated = false
	err := g.read(context.Background(), r, g.resumeAt) // r returns the poll's cancellation
	defer g.release()
	g.resumeAt = g.resumePosition(r.Offset())
	switch {
	case errors.Is(err, tail.ErrIdle), isCanceled(err):
	case errors.Is(err, io.ErrUnexpectedEOF) && !r.Final():
		g.truncated, g.resumeAt = true, lines.Position{}
	case errors.Is(err, io.EOF) && g.recognized:
		// A gzip file can still get another member.
	default:
		g.reportEnd(err)
		g.finished, g.resumeAt.Offset = true, r.Offset()
	}
}

// resumePosition returns where reading must resume, once the file has been read up to an offset.
//
// That is the start of the unfinished item, if the text is the file's own bytes. If the text was decoded, as from
// UTF-16, its positions do not map to offsets in the file, and reading must start over.
func (g *growingFile) resumePosition(offset int64) lines.Position {
	if decoded := g.in.Position().Offset + int64(len(g.in.Buffered())); decoded != offset {
		return lines.Position{}
	}
	return g.itemStart
}

func (g *growingFile) Handled() int { return g.handled }

func (g *growingFile) Progress(offset int64) (resumeAt int64, status tail.Status) {
	resumeAt = g.resumeAt.Offset
	if g.source != nil {
		resumeAt = g.resumePosition(offset).Offset
	}
	switch {
	case g.finished, g.recognized && !g.isLog:
		return resumeAt, tail.Complete
	case g.truncated, !g.recognized && isDumpName(g.Name):
		return resumeAt, tail.Unfinished
	case g.recognized:
		return resumeAt, tail.Active
	}
	return resumeAt, tail.NoItems
}
