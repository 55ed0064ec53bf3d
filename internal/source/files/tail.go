package files

import (
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"io"
	"io/fs"
	"math"
	"os"
	"time"

	"github.com/otelstatsgo/otelstats-go/internal/lines"
)

// A tail is one followed file. It is also the reader of its own session.
type tail struct {
	file              // as of the latest look
	session *session  // nil before the first read, and once there is no more to read
	handle  *os.File  // nil while closed
	backlog bool      // what it holds now was there when following began
	done    bool      // it was a whole document, or is beyond reading
	size    int64     // at the latest read
	modTime time.Time // likewise
	active  time.Time // when it last changed

	original         *tail  // that it may be a rotated copy of, until that is decided
	copied           bool   // it is one, and is not read
	head, formerHead []byte // its start, now and before it was last truncated

	offset, limit int64
	ended         bool   // reading stops for good at the limit or the end
	seam          []byte // the last bytes before offset
}

// Read returns [lines.ErrWait] at the end of a file that may still grow.
func (t *tail) Read(p []byte) (int, error) {
	const seamLen = 64
	var n int
	if t.handle != nil {
		var err error
		if n, err = t.handle.ReadAt(p[:min(int64(len(p)), t.limit-t.offset)], t.offset); n == 0 && err != nil && !errors.Is(err, io.EOF) {
			return 0, err
		}
	}
	if n == 0 && t.ended {
		return 0, io.EOF
	} else if n == 0 {
		return 0, lines.ErrWait
	}
	if t.offset == int64(len(t.head)) && !t.namedLikeDump() {
		t.head = append(t.head, p[:min(n, headLen-len(t.head))]...)
	}
	t.offset += int64(n)
	t.seam = append(t.seam[max(len(t.seam)+min(n, seamLen)-seamLen, 0):], p[max(n-seamLen, 0):n]...)
	return n, nil
}

func (t *tail) changed(info fs.FileInfo) bool {
	return info.Size() != t.size || !info.ModTime().Equal(t.modTime)
}

// unfinished reports whether the file is a dump or a document that is not yet whole.
func (t *tail) unfinished() bool {
	return !t.done && !t.copied && t.original == nil && (t.session == nil || !t.session.counted && t.namedLikeDump())
}

// overdue reports whether there is no more point in waiting for the rest of an unfinished file.
func (t *tail) overdue(f *Follower) bool { return f.closing || time.Since(t.active) > writerPatience }

// rewritten reports whether the bytes last read are no longer there.
// The size alone would miss a file that was truncated and has grown again.
func (t *tail) rewritten() bool {
	now := make([]byte, len(t.seam))
	n, _ := t.handle.ReadAt(now, t.offset-int64(len(now)))
	return !bytes.Equal(now[:n], t.seam)
}

// advance reads what is new in the open file.
func (t *tail) advance(ctx context.Context, f *Follower, info fs.FileInfo) {
	const undecided = 2 * lines.HeadSize // with less than this, the start of a document looks like a log
	if t.changed(info) {
		t.size, t.modTime, t.active = info.Size(), info.ModTime(), time.Now()
	}
	switch {
	case t.rewritten():
		t.end(ctx, false)
		t.done, t.head, t.formerHead = false, nil, t.head
	case t.done:
		return
	case t.session != nil && t.session.format == lines.Unknown && t.offset < undecided:
		t.session = nil
	}
	if t.session == nil && !t.begin(f) {
		return
	}
	s := t.session
	t.ended = t.ended || t.namedLikeDump() && t.overdue(f)
	err := s.detect()
	if s.format == lines.PystatsJSON || s.format == lines.Vernier {
		t.ended = true // the JSON decoder cannot pause, so it starts over if the document is cut
	}
	if err == nil {
		err = s.pump(ctx)
	}
	switch {
	case errors.Is(err, lines.ErrWait):
		s.Backlog, s.muted, t.limit = nil, false, math.MaxInt64
	case errors.Is(err, io.ErrUnexpectedEOF) && !s.counted && !t.overdue(f):
		t.session, t.offset, t.seam = nil, 0, nil
	default:
		s.finish(err)
		t.session, t.done = nil, true
	}
	t.backlog = false
}

// begin starts a session at the start of the file, unless that is gzip and not yet whole.
func (t *tail) begin(f *Follower) bool {
	t.offset, t.seam, t.limit, t.ended = 0, nil, math.MaxInt64, false
	if z, err := gzip.NewReader(io.NewSectionReader(t.handle, 0, t.size)); err == nil {
		if _, err := io.CopyN(io.Discard, z, lines.MaxSize); errors.Is(err, io.ErrUnexpectedEOF) && !t.overdue(f) {
			t.backlog = false
			return false
		}
		t.ended = true
	} else if t.size < 512 && errors.Is(err, io.ErrUnexpectedEOF) && t.startsLikeGzip() && !t.overdue(f) {
		return false
	}
	t.session = f.reader.newSession(t.file, t)
	t.session.interrupted = func() bool { return f.closing }
	if t.backlog || t.ended {
		t.limit, t.session.muted = t.size, t.backlog && f.SkipExisting
		t.session.Backlog, t.session.ModTime = io.NewSectionReader(t.handle, 0, t.size), t.modTime
	}
	return true
}

func (t *tail) startsLikeGzip() bool {
	var first [1]byte
	_, err := t.handle.ReadAt(first[:], 0)
	return err == nil && first[0] == 0x1f
}

// end finishes the session. If more is true, it first reads what the file still holds.
func (t *tail) end(ctx context.Context, more bool) {
	if s := t.session; s != nil {
		if t.ended = true; !more {
			t.limit = t.offset
		}
		if err := s.pump(ctx); s.format != lines.Unknown || t.size > 0 && more {
			s.finish(err)
		}
		t.session = nil
	}
}
