//go:build unix

package tail

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
)

// A rig follows a directory, or one file in it. It begins at its first poll.
type rig struct {
	t           *testing.T
	dir         string
	followed    string
	checkpoints *Checkpoints
	follower    *Follower

	seen            []string // the lines, without their prefix
	problems, notes []string
}

func newRig(t *testing.T, name string) *rig {
	r := &rig{t: t, dir: t.TempDir()}
	r.followed = r.path(name)
	t.Cleanup(r.stop)
	return r
}

func (r *rig) follow(paths ...string) *Follower {
	note := func(format string, args ...any) { r.notes = append(r.notes, fmt.Sprintf(format, args...)) }
	return NewFollower(Config{
		Paths:       paths,
		Checkpoints: r.checkpoints,
		NewHandler:  func(_ string, _ bool, handled int) Handler { return &lineHandler{rig: r, skip: handled} },
		IsOriginal:  func(string) bool { return false },
		Note:        note,
		Hint:        note,
		Fail:        func(err error) { r.problems = append(r.problems, err.Error()) },
	})
}

func (r *rig) poll() {
	if r.follower == nil {
		r.follower = r.follow(r.followed)
	}
	r.follower.Poll(r.t.Context())
}

func (r *rig) stop() {
	if r.follower != nil {
		r.follower.Close(context.Background())
		r.follower = nil
	}
}

func (r *rig) want(lines string) {
	r.t.Helper()
	r.poll()
	fixture.Equal(r.t, "lines", strings.Join(r.seen, ""), lines)
	fixture.Equal(r.t, "problems", r.problems, nil)
}

func (r *rig) path(name string) string { return filepath.Join(r.dir, name) }

func (r *rig) add(name string, data []byte) {
	r.t.Helper()
	f, err := os.OpenFile(r.path(name), os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	fixture.Check(r.t, err)
	_, err = f.Write(data)
	fixture.Check(r.t, errors.Join(err, f.Close()))
}

func (r *rig) rename(from, to string) {
	r.t.Helper()
	fixture.Check(r.t, os.Rename(r.path(from), r.path(to)))
}

// linePrefix makes all logs begin alike, as real ones do.
const linePrefix = "2027-01-01T00:00:00Z compiled "

// logLines returns a line for each letter.
func logLines(letters string) (out []byte) {
	for _, letter := range letters {
		out = fmt.Appendf(out, "%s%c\n", linePrefix, letter)
	}
	return out
}

// A lineHandler is a Handler whose items are whole lines.
type lineHandler struct {
	rig         *rig
	skip, lines int
	offset      int64 // after the last of them
}

func (h *lineHandler) Read(r *Reader) {
	for in := bufio.NewReader(r); ; {
		line, err := in.ReadString('\n')
		if err != nil {
			return
		}
		h.offset += int64(len(line))
		if h.lines++; h.lines > h.skip {
			h.rig.seen = append(h.rig.seen, strings.TrimSpace(strings.TrimPrefix(line, linePrefix)))
		}
	}
}

func (h *lineHandler) Progress(int64) (int64, Status) {
	if h.lines == 0 {
		return 0, NoItems
	}
	return h.offset, Active
}

func (h *lineHandler) Handled() int { return max(h.lines, h.skip) }
func (*lineHandler) Close()         {}
