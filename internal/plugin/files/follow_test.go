package files

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/files/lines"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/files/tail"
	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
	"github.com/otelstatsgo/otelstats-go/jitmetrics/juliatrace"
	"github.com/otelstatsgo/otelstats-go/jitmetrics/perfmap"
	"github.com/otelstatsgo/otelstats-go/jitmetrics/pystats"
	"github.com/otelstatsgo/otelstats-go/sampler/vernier"
)

// A rig follows a directory, or one file in it. It begins at its first poll.
type rig struct {
	FollowOptions
	t        *testing.T
	dir      string
	followed string
	reader   *Reader
	follower *tail.Follower

	seen            []string // the signatures
	problems, notes []string
}

func newRig(t *testing.T, name string) *rig {
	r := &rig{t: t, dir: filepath.Join(t.TempDir(), "later")}
	r.followed = r.path(name)
	r.reader = &Reader{
		Sink:    r,
		Note:    func(err error) { r.notes = append(r.notes, err.Error()) },
		Problem: func(_ string, err error) { r.problems = append(r.problems, fmt.Sprint(err)) },
	}
	t.Cleanup(r.stop)
	return r
}

func (r *rig) Open(*Input) Items { return r }
func (*rig) Close()              {}

func (*rig) Dump(*pystats.Stats)      {}
func (*rig) Profile(*vernier.Profile) {}

func (r *rig) Code(runtime string, entry *perfmap.Entry) {
	r.seen = append(r.seen, runtime+" "+entry.Name)
}

func (r *rig) Statement(s *juliatrace.Statement) {
	r.seen = append(r.seen, strings.TrimSuffix(strings.TrimPrefix(s.Signature, "Tuple{"), "}"))
}

func (r *rig) stop() {
	if r.follower != nil {
		r.follower.Close(context.Background())
		r.follower = nil
	}
}

func (r *rig) path(name string) string { return filepath.Join(r.dir, name) }

func (r *rig) add(name string, data []byte) {
	r.t.Helper()
	fixture.Check(r.t, os.MkdirAll(r.dir, 0o700))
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
	if r.follower == nil {
		r.follower = r.reader.NewFollower([]string{r.followed}, r.FollowOptions)
	}
	r.follower.Poll(r.t.Context())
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
				if tally := r.poll(); tally.Files+tally.Problems != 0 {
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
			r.stop()
			if tally := r.reader.Tally(); tally.Items["pystats"]+tally.Items["vernier"] != 1 || tally.Problems != 0 {
				t.Errorf("got %+v, %v", tally, r.problems)
			}
		})
	}
}

func TestAbandonedFilesAreReportedOnce(t *testing.T) {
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
			time.Sleep(2 * tail.StallTimeout)
			tally := r.poll()
			fixture.Equal(t, "dumps and problems", []int{tally.Items["pystats"], tally.Problems}, []int{1, 4})
		}
	})
}

func TestGrowingTraceByteByByte(t *testing.T) {
	trace := append(statements("ab"), "noise\n"+string(statements("c"))...)
	for name, data := range fixture.Variants(trace) {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, "trace")
			for _, b := range data {
				r.poll()
				r.add("trace", []byte{b})
			}
			r.want("abc")
		})
	}
}

func TestLiveStreamThatBeginsWithJSON(t *testing.T) {
	r := newRig(t, "")
	pr, pw := io.Pipe()
	r.reader.Stdin = pr
	var reading sync.WaitGroup
	reading.Go(func() { r.reader.Read(t.Context(), []string{Stdin}) })
	_, err := pw.Write(append([]byte(`{"level":"info"}`+"\n"), statements("a")...))
	fixture.Check(t, err)
	fixture.Eventually(t, "the statement", func() bool { return r.reader.Tally().Items["julia"] == 1 })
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

func TestDumpsThatComeAndGo(t *testing.T) {
	r := newRig(t, "")
	for i := range 20 {
		r.add(dumpFile(i), dump(t)) // most file systems give it the identity of the one before
		fixture.Check(t, os.Chtimes(r.path(dumpFile(i)), time.Time{}, time.Now().Add(time.Duration(i)*time.Second)))
		fixture.Equal(t, "dumps", r.poll().Items["pystats"], i+1)
		r.rename(dumpFile(i), dumpFile(1000+i))
		fixture.Equal(t, "after a rename", r.poll().Items["pystats"], i+1)
		fixture.Check(t, os.Remove(r.path(dumpFile(1000+i))))
	}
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
	fixture.Equal(t, "dumps", r.poll().Items["pystats"], 2)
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

func TestLineNumbersAndLongLinesAcrossPolls(t *testing.T) {
	r := newRig(t, "trace")
	r.add("trace", statements("a"))
	for range 3 {
		r.poll()
		r.add("trace", []byte(strings.Repeat("50%\r", lines.MaxLine/8)))
	}
	r.add("trace", append([]byte("\n"), statements("b")...))
	r.poll()
	r.add("trace", []byte("#= 1.0 ms =# precompile(Tuple{cut\n"))
	r.poll()
	fixture.Equal(t, "statements", r.seen, []string{"a", "b"})
	fixture.Contains(t, strings.Join(r.problems, "\n"), "line 2: too large", "line 4: torn")
}

func heapInUse() int64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc + stats.StackInuse)
}

func TestLargeDirOfIdleFiles(t *testing.T) {
	const unrelated = 3000
	r := newRig(t, "")
	for i := range unrelated {
		r.add(fmt.Sprint("job", i), fmt.Appendf(nil, `{"job": %d, "status": "ok"}`, i))
	}
	before := heapInUse()
	r.poll()
	if each := (heapInUse() - before) / unrelated; each > 2000 {
		t.Errorf("an idle file takes %d bytes", each)
	}
	r.add("job999", append([]byte("\n"), statements("a")...))
	r.add("new.log", statements("b"))
	for range 2 * unrelated / 400 { // One poll covers only a part of such a directory.
		r.poll()
	}
	r.want("ab")
}

func TestFollowTakesItsBaselineAtOnce(t *testing.T) {
	r := newRig(t, "")
	r.add("old", statements("a"))
	following := r.reader.Follow([]string{r.dir}, FollowOptions{SkipExisting: true})
	r.add("old", statements("b"))
	r.add("new", statements("c"))
	fixture.Check(t, following.Stop(t.Context()))
	slices.Sort(r.seen)
	fixture.Equal(t, "statements", r.seen, []string{"b", "c"})
}

func TestProgressCountsEachItemOnce(t *testing.T) {
	trace := append(statements("ab"), "noise\n"+string(statements("cd"))...)
	variants := fixture.Variants(trace)
	variants["plain"] = trace
	for name, data := range variants {
		for cut := 0; cut <= len(data); cut += 3 {
			r := newRig(t, "")
			r.Progress = new(Progress)
			for _, part := range [][]byte{data[:cut], data[cut:], nil} {
				r.add("trace", part)
				r.poll()
				r.stop()
			}
			fixture.Equal(t, fmt.Sprint(name, " cut at ", cut), strings.Join(r.seen, ""), "abcd")
		}
	}
}

func TestAResumedPerfMapKeepsItsRuntime(t *testing.T) {
	r := newRig(t, "")
	r.Progress = new(Progress)
	for _, line := range []string{"7f0000000000 10 [JIT] first\n", "7f0000000010 10 second\n"} {
		r.add("perf-1.map", []byte(line))
		r.poll()
		r.stop()
	}
	fixture.Equal(t, "entries", r.seen, []string{"ruby [JIT] first", "ruby second"})
}

func TestSkipExistingReadsNewGzipMembers(t *testing.T) {
	r := newRig(t, "")
	r.SkipExisting = true
	r.add("trace.gz", fixture.Gzip(statements("a")))
	r.want("")
	r.add("trace.gz", fixture.Gzip(statements("b")))
	r.want("b")
}

func TestStoppingInsideAnItemIsNotAFailure(t *testing.T) {
	r := newRig(t, "")
	r.add("trace", statements("ab")[:60])
	r.add(dumpFile(1), dump(t)[:4096])
	r.add(dumpFile(2), nil)
	r.poll()
	r.stop()
	fixture.Equal(t, "tally", r.reader.Tally(), Tally{Files: 1, Items: map[string]int{"julia": 1}})
}

// The allocations stand for the work, since each entry of a directory's listing has some.
func TestFollowingManyNamedFilesTakesLinearWork(t *testing.T) {
	allocations := func(count int) float64 {
		dir, paths := t.TempDir(), make([]string, count)
		for i := range paths {
			paths[i] = fixture.Write(t, filepath.Join(dir, fmt.Sprint(i, ".log")), fmt.Appendln(nil, i, "is an ordinary line"))
		}
		return testing.AllocsPerRun(1, func() {
			r := &Reader{Quiet: true, Note: func(error) {}, Problem: func(string, error) {}}
			r.NewFollower(paths, FollowOptions{}).Close(t.Context())
		})
	}
	if few, many := allocations(50), allocations(400); many > 12*few {
		t.Errorf("8 times the files took %.1f times the allocations", many/few)
	}
}
