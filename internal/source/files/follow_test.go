package files

import (
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
	"github.com/otelstatsgo/otelstats-go/jitmetrics/juliatrace"
)

// A rig is a Follower of a folder that does not exist yet.
type rig struct {
	*Follower
	Discard
	t        *testing.T
	folder   string
	seen     []string // the signatures
	problems []string
}

func newRig(t *testing.T, name string) *rig {
	r := &rig{t: t, folder: filepath.Join(t.TempDir(), "later")}
	reader := &Reader{Sink: r, Note: func(error) {}, Problem: func(_ string, err error) { r.problems = append(r.problems, fmt.Sprint(err)) }}
	r.Follower = reader.NewFollower(filepath.Join(r.folder, name))
	t.Cleanup(func() { r.Close(t.Context()) })
	return r
}

type recorder struct{ *rig }

func (r *rig) Trace(*Input) Trace { return recorder{r} }
func (recorder) Close()           {}
func (r recorder) Statement(s juliatrace.Statement) {
	r.seen = append(r.seen, strings.TrimSuffix(strings.TrimPrefix(s.Signature, "Tuple{"), "}"))
}

func (r *rig) path(name string) string { return filepath.Join(r.folder, name) }

func (r *rig) add(name string, data []byte) {
	r.t.Helper()
	fixture.Check(r.t, os.MkdirAll(r.folder, 0o700))
	f, err := os.OpenFile(r.path(name), os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	fixture.Check(r.t, err)
	_, err = f.Write(data)
	fixture.Check(r.t, err)
	fixture.Check(r.t, f.Close())
}

func (r *rig) rename(from, to string) {
	if runtime.GOOS == "windows" {
		r.t.Skip("an open file cannot be renamed")
	}
	fixture.Check(r.t, os.Rename(r.path(from), r.path(to)))
}

func (r *rig) poll() Tally {
	r.Poll(r.t.Context())
	return r.reader.Tally()
}

func (r *rig) want(signatures string) {
	r.t.Helper()
	r.poll()
	fixture.Equal(r.t, "statements", strings.Join(r.seen, ""), signatures)
	fixture.Equal(r.t, "problems", r.problems, nil)
}

func statements(signatures string) (out []byte) {
	for _, s := range signatures {
		out = fmt.Appendf(out, "#=    1.0 ms =# precompile(Tuple{%c})\n", s)
	}
	return out
}

func dumpFile(n int) string { return fmt.Sprintf("%040x.txt", n) }

func dump(t *testing.T) []byte { return fixture.Read(t, fixture.Path(t, "cpython/a-small/py_stats/*")) }

func TestHalfWrittenFilesCountOnceWhole(t *testing.T) {
	profile := fixture.Read(t, fixture.Path(t, "ruby/old_v1_0_1*leak.json"))
	for name, data := range map[string][]byte{
		dumpFile(1):    dump(t),
		"dump.gz":      fixture.Gzip(dump(t)),
		"utf16.log":    fixture.UTF16(append([]byte("\ufeff"), dump(t)...), binary.LittleEndian),
		"pystats.json": fixture.Read(t, fixture.Path(t, "cpython/g-json/pystats.json")),
		"profile.json": append([]byte("{\n"), strings.TrimSpace(string(profile[1:]))...),
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, "")
			r.poll()
			if name == "pystats.json" {
				data = []byte(strings.TrimSpace(string(data)))
			}
			for step := 0; len(data) > 0; step = 2*step + 1 {
				if tally := r.poll(); tally != (Tally{}) {
					t.Fatalf("with %d bytes to come: %+v, %v", len(data), tally, r.problems)
				}
				n := min(step, len(data)-1, 20_011)
				if len(data) == 1 {
					n = 1
				}
				r.add(name, data[:n])
				data, step = data[n:], n
			}
			r.poll()
			r.Close(t.Context())
			if tally := r.reader.Tally(); tally.Dumps+tally.Profiles != 1 || tally.Problems != 0 {
				t.Errorf("got %+v, %v", tally, r.problems)
			}
		})
	}
}

func TestAbandonedFilesAreNamedOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, "")
		r.add(dumpFile(1), dump(t)[:4096])
		r.add(dumpFile(2), nil)
		r.add(dumpFile(3), dump(t))
		r.add("cut.gz", fixture.Gzip(dump(t))[:500])
		r.add("cut.json", []byte(`{"JIT code size": 1`))
		r.add("quiet.log", []byte("nothing compiled yet\n"))
		fixture.Equal(t, "at first", r.poll().Problems, 0)
		for range 2 {
			time.Sleep(2 * writerPatience)
			tally := r.poll()
			fixture.Equal(t, "dumps and problems", []int{tally.Dumps, tally.Problems}, []int{1, 4})
		}
	})
}

func TestGrowingTraceByteByByte(t *testing.T) {
	r := newRig(t, "trace")
	for _, b := range append(statements("ab"), "noise\n"+string(statements("c"))...) {
		r.poll()
		r.add("trace", []byte{b})
	}
	r.want("abc")
}

func TestLiveStreamThatBeginsWithJSON(t *testing.T) {
	r := newRig(t, "")
	pr, pw := io.Pipe()
	r.reader.Stdin = pr
	var reading sync.WaitGroup
	reading.Go(func() { r.reader.Read(t.Context(), []string{Stdin}) })
	_, err := pw.Write(append([]byte(`{"level":"info"}`+"\n"), statements("a")...))
	fixture.Check(t, err)
	fixture.Eventually(t, "the statement", func() bool { return r.reader.Tally().Statements == 1 })
	pw.Close()
	reading.Wait()
}

func TestTruncation(t *testing.T) {
	r := newRig(t, "trace")
	r.add("trace", statements("ab"))
	r.want("ab")
	fixture.Check(t, os.Truncate(r.path("trace"), 0))
	r.want("ab")
	r.add("trace", statements("c"))
	r.want("abc")
	fixture.Write(t, r.path("trace"), statements("def")) // truncated and grown again, between two polls
	r.want("abcdef")
}

func TestRotation(t *testing.T) {
	for name, followed := range map[string]string{"a file": "trace", "its folder": ""} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, followed)
			r.add("trace", statements("a"))
			r.want("a")
			r.add("trace", statements("b"))
			r.rename("trace", "trace.1")
			r.want("ab")
			r.add("trace", statements("c"))
			r.want("abc")
			r.add("trace.1", statements("d")) // its writer has not noticed
			r.want("abcd")
			r.add("trace.1.gz", fixture.Gzip(statements("abd")))
			fixture.Check(t, os.Remove(r.path("trace.1")))
			r.want("abcd")
			r.add("trace-20261225", statements("c")) // copytruncate
			fixture.Write(t, r.path("trace"), statements("e"))
			r.want("abcde")
			fixture.Check(t, os.Remove(r.path("trace-20261225")))
			r.add("trace-2", statements("fg")) // no copy, though it may get the identity of one
			r.want(map[string]string{"trace": "abcde", "": "abcdefg"}[followed])
		})
	}
}

func TestDumpsThatComeAndGo(t *testing.T) {
	r := newRig(t, "")
	for i := range 20 {
		r.add(dumpFile(i), dump(t)) // most file systems give it the identity of the one before
		fixture.Check(t, os.Chtimes(r.path(dumpFile(i)), time.Time{}, time.Now().Add(time.Duration(i)*time.Second)))
		fixture.Equal(t, "dumps", r.poll().Dumps, i+1)
		r.rename(dumpFile(i), dumpFile(1000+i))
		fixture.Equal(t, "after a rename", r.poll().Dumps, i+1)
		fixture.Check(t, os.Remove(r.path(dumpFile(1000+i))))
	}
	r.poll()
	fixture.Equal(t, "files remembered and open", []int{len(r.tails), r.open}, []int{0, 0})
}

func TestSkipExisting(t *testing.T) {
	r := newRig(t, "")
	r.SkipExisting = true
	r.add("trace", statements("ab")[:50])
	r.add(dumpFile(1), dump(t))
	r.add(dumpFile(2), dump(t)[:4096])
	r.add("old.gz", fixture.Gzip(dump(t)))
	fixture.Equal(t, "at first", r.poll(), Tally{})
	r.add("trace", statements("ab")[50:])
	r.add(dumpFile(2), dump(t)[4096:])
	r.add(dumpFile(3), dump(t))
	r.want("b")
	fixture.Equal(t, "dumps", r.poll().Dumps, 2)
}

func TestOldFileIsLeftUntilItIsRewritten(t *testing.T) {
	r := newRig(t, "trace")
	r.add("trace", statements("ab"))
	fixture.Check(t, os.Chtimes(r.path("trace"), time.Time{}, time.Now().Add(-time.Hour)))
	r.Since = time.Now().Add(-time.Minute)
	r.want("")
	fixture.Write(t, r.path("trace"), statements("abc"))
	r.want("abc")
}

func TestManyFilesStayWithinTheOpenLimit(t *testing.T) {
	r := newRig(t, "")
	for round := range 2 {
		for i := range maxOpen + 10 {
			r.add(fmt.Sprint("trace", i), statements("a"))
		}
		fixture.Equal(t, "statements", r.poll().Statements, (round+1)*(maxOpen+10))
		fixture.Equal(t, "open", r.open, maxOpen)
	}
}

func TestStoppingInsideAnItemIsNoFailure(t *testing.T) {
	r := newRig(t, "")
	r.add("trace", statements("ab")[:60])
	r.add(dumpFile(1), dump(t)[:4096])
	r.add(dumpFile(2), nil)
	r.Close(t.Context())
	fixture.Equal(t, "tally", r.reader.Tally(), Tally{Files: 1, Statements: 1})
}
