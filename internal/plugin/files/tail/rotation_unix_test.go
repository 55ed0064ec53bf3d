//go:build unix

package tail

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
)

func TestRotationStepByStep(t *testing.T) {
	for name, followed := range map[string]string{"a file": "trace", "its directory": ""} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, followed)
			r.add("trace", logLines("a"))
			r.want("a")
			r.add("trace", logLines("b"))
			r.rename("trace", "moved")
			r.want("ab")
			r.add("trace", logLines("c"))
			r.want("abc")
			r.add("moved", logLines("d")) // its writer has not noticed
			r.want("abcd")

			gzipped := fixture.Gzip(logLines("abd"))
			r.add("moved.gz", gzipped[:30])
			r.want("abcd")
			r.add("moved.gz", gzipped[30:])
			r.want("abcd") // the original is still there
			fixture.Check(t, os.Remove(r.path("moved")))
			r.want("abcd")

			r.add("copy", logLines("c"))
			r.want("abcd")
			r.add("trace", logLines("e")) // between the copy and the truncation
			r.want("abcde")
			fixture.Write(t, r.path("trace"), logLines("f"))
			r.want("abcdef")
			r.stop()
			fixture.Equal(t, "at the end", strings.Join(r.seen, ""), "abcdef")
		})
	}
}

func TestEachCopyMayOverwriteTheLast(t *testing.T) {
	for name, hasOldCopy := range map[string]bool{"from the start": false, "after a restart": true} {
		t.Run(name, func(t *testing.T) {
			r, want := newRig(t, ""), ""
			if hasOldCopy {
				r.add("trace.1", logLines("z"))
				r.want("z")
				want = "z"
			}
			for _, line := range []string{"a", "b", "c", "d"} {
				r.add("trace", logLines(line))
				want += line
				r.want(want)
				fixture.Write(t, r.path("trace.1"), logLines(line))
				fixture.Check(t, os.Truncate(r.path("trace"), 0))
				r.want(want)
			}
			r.stop()
			fixture.Equal(t, "at the end", strings.Join(r.seen, ""), want)
		})
	}
}

func TestRealLogrotate(t *testing.T) {
	if _, err := exec.LookPath("logrotate"); err != nil {
		fixture.Missing(t, "logrotate is not installed")
	}
	for _, directives := range []string{
		"create", "create,compress", "create,compress,delaycompress", "create,compress,olddir old",
		"create,compress,extension .log", "create,compress,dateext,dateformat -ROUND-%s",
		"copytruncate", "copytruncate,compress", "copytruncate,compress,delaycompress",
		"copytruncate,olddir old", "copytruncate,extension .log",
	} {
		for _, followed := range []string{"", "app.log"} {
			if followed != "" && strings.Contains(directives, "olddir") && strings.Contains(directives, "copytruncate") {
				continue // TestTruncationWithNoCopyIsReported has that
			}
			t.Run(directives+"/"+followed, func(t *testing.T) {
				r, work := newRig(t, followed), t.TempDir()
				fixture.Check(t, os.MkdirAll(r.path("old"), 0o700))
				var written []string
				write := func() {
					for range 3 {
						written = append(written, fmt.Sprint("F", len(written)))
						r.add("app.log", []byte(linePrefix+written[len(written)-1]+"\n"))
					}
				}
				for round := range 4 {
					write()
					r.poll()
					write() // only the rotated file has these by the next poll
					config := r.path("app.log") + " {\nrotate 9\n" + strings.NewReplacer(",", "\n", "ROUND", fmt.Sprint(round)).Replace(directives) + "\n}\n"
					rotate := exec.Command("logrotate", "-f", "-s", filepath.Join(work, "state"), fixture.Write(t, filepath.Join(work, "config"), []byte(config)))
					if out, err := rotate.CombinedOutput(); err != nil {
						t.Fatalf("%v\n%s", err, out)
					}
					if round%2 == 0 {
						r.poll()
					}
				}
				r.stop()
				slices.Sort(r.seen)
				slices.Sort(written)
				fixture.Equal(t, "lines", r.seen, written)
				fixture.Equal(t, "problems", r.problems, nil)
			})
		}
	}
}

func TestTruncationWithNoCopyIsReported(t *testing.T) {
	for _, followed := range []string{"trace", ""} {
		r := newRig(t, followed)
		r.add("trace", logLines("a"))
		r.want("a")
		fixture.Check(t, os.Truncate(r.path("trace"), 0))
		r.stop()
		fixture.Contains(t, fmt.Sprint(r.notes), "was truncated, and no copy was found")
	}
}

func TestWriterThatKeepsItsOffsetLeavesAHole(t *testing.T) {
	for _, hole := range []int64{1, 513, 1 << 20} {
		r := newRig(t, "")
		r.add("trace", logLines("a"))
		r.want("a")
		fixture.Check(t, os.Truncate(r.path("trace"), 0))
		fixture.Check(t, os.Truncate(r.path("trace"), hole))
		r.want("a")
		r.add("trace", logLines("bc"))
		r.want("abc")
	}
}

func TestLogsThatBeginAlikeBothCount(t *testing.T) {
	t.Run("and then differ", func(t *testing.T) {
		r := newRig(t, "")
		r.add("worker.1", logLines("ab"))
		r.want("ab")
		r.add("worker.2", logLines("ab"))
		r.want("ab")
		r.add("worker.2", logLines("c"))
		r.want("ababc")
	})
	t.Run("and stay alike", func(t *testing.T) {
		r := newRig(t, "")
		r.add("worker.1", logLines("ab"))
		r.want("ab")
		r.add("worker.2", logLines("ab"))
		r.stop()
		fixture.Equal(t, "lines", strings.Join(r.seen, ""), "abab")
		fixture.Contains(t, fmt.Sprint(r.notes), "which is still there, so both are counted")
	})
	t.Run("after the first is deleted", func(t *testing.T) {
		r := newRig(t, "")
		r.add("run.1", logLines("abc"))
		r.want("abc")
		fixture.Check(t, os.Remove(r.path("run.1")))
		r.add("run.2", logLines("a"))
		r.poll()
		time.Sleep(20 * time.Millisecond) // for the file system's clock
		r.add("run.2", logLines("bc"))
		r.want("abcabc")
	})
}

func TestALogOfAnotherLengthIsNotACopyOfADeletedOne(t *testing.T) {
	for second, data := range map[string][]byte{"a": logLines("a"), "abc": fixture.Gzip(logLines("abc"))} {
		r := newRig(t, "")
		r.add("run.1", logLines("ab"))
		r.want("ab")
		r.add("run.2", data)
		fixture.Check(t, os.Remove(r.path("run.1")))
		r.want("ab" + second)
	}
}

func TestOlderSiblingIsNotACopy(t *testing.T) {
	r := newRig(t, "trace")
	r.add("other", logLines("abc"))
	fixture.Check(t, os.Chtimes(r.path("other"), time.Time{}, time.Now().Add(-time.Second)))
	r.add("trace", logLines("a"))
	r.want("a")
	fixture.Check(t, os.Truncate(r.path("trace"), 0))
	r.want("a")
}

func TestACopyMayBeNamedOrTouched(t *testing.T) {
	r := newRig(t, "")
	r.add("trace", logLines("a"))
	r.follower = r.follow(r.path("trace"), r.path("trace.1"))
	r.want("a")
	r.add("trace.1", logLines("ab"))
	fixture.Check(t, os.Truncate(r.path("trace"), 0))
	r.want("ab")
	r.add("trace", logLines("c"))
	r.want("abc")

	fixture.Check(t, os.Remove(r.path("trace.1")))
	r.add("trace.1", logLines("c"))
	fixture.Check(t, os.Remove(r.path("trace")))
	r.want("abc")
	fixture.Check(t, os.Chtimes(r.path("trace.1"), time.Time{}, time.Now().Add(time.Minute)))
	r.stop()
	fixture.Equal(t, "lines", strings.Join(r.seen, ""), "abc")
}

func TestRoundsThatAreAllAlike(t *testing.T) {
	r := newRig(t, "")
	for round := 1; round <= 8; round++ {
		r.add("log", logLines("a"))
		r.poll()
		for older := round - 1; older > 0; older-- {
			r.rename(fmt.Sprint("log.", older), fmt.Sprint("log.", older+1))
		}
		r.add("log.1", logLines("ab"))
		fixture.Check(t, os.Truncate(r.path("log"), 0))
		r.want(strings.Repeat("ab", round))
	}
}

func TestMovedLogsAreReadOrReported(t *testing.T) {
	const logs = 600
	var limit syscall.Rlimit
	fixture.Check(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit))
	defer syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit) //nolint:errcheck // it was allowed before
	for openFiles, lost := range map[uint64]int{4 * logs: 0, 4 * (logs - 5): 5} {
		fixture.Check(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: openFiles, Max: limit.Max}))
		r := newRig(t, "in")
		fixture.Check(t, os.MkdirAll(r.path("in"), 0o700))
		for i := range logs {
			r.add(fmt.Sprint("in/", i), logLines("a"))
		}
		r.poll()
		for i := range logs {
			r.rename(fmt.Sprint("in/", i), fmt.Sprint(i))
			r.add(fmt.Sprint(i), logLines("b"))
		}
		r.stop()
		fixture.Equal(t, "lines and problems", []int{len(r.seen), len(r.problems)}, []int{2*logs - lost, lost})
	}
}

func TestCheckpoints(t *testing.T) {
	r := newRig(t, "")
	r.checkpoints = new(Checkpoints)
	restart := func(want string) {
		t.Helper()
		r.want(want)
		r.stop()
	}
	r.add("log", logLines("ab"))
	restart("ab")
	restart("ab")
	r.add("log", logLines("c"))
	r.rename("log", "renamed")
	restart("abc")
	fixture.Write(t, r.path("renamed"), logLines("defg"))
	r.want("abcdefg")

	r.add("copy.gz", fixture.Gzip(logLines("defg")))
	fixture.Check(t, os.Remove(r.path("renamed")))
	restart("abcdefg")
	restart("abcdefg")

	fixture.Check(t, os.Remove(r.path("copy.gz")))
	restart("abcdefg")
	fixture.Equal(t, "checkpoints of deleted files", len(r.checkpoints.saved), 0)
}

func TestARewriteWithTheSameBeginningCountsOnce(t *testing.T) {
	for _, followed := range []string{"trace", ""} {
		r := newRig(t, followed)
		r.checkpoints = new(Checkpoints)
		rewrite := func(letters string) {
			r.add(".new", logLines(letters))
			r.rename(".new", "trace")
		}
		r.add("trace", logLines("ab"))
		r.want("ab")
		rewrite("abc")
		r.want("abc")
		rewrite("abc")
		r.add("trace", logLines("d"))
		r.want("abcd")

		r.stop()
		rewrite("abcd")
		r.want("abcd")
		r.stop()
		rewrite("abcde")
		r.want("abcde")

		rewrite("aBcde")
		r.want("abcdeaBcde")
		fixture.Contains(t, fmt.Sprint(r.notes), "lines that both files have count twice")
	}
}

func TestLogRotatedBeforeItsFirstReadIsReported(t *testing.T) {
	const warning = "before it was first read"
	for _, c := range []struct {
		sibling   string
		isEmpty   bool // at the poll before; otherwise it is missing
		isRotated bool
	}{
		{"app.log.1", false, true},
		{"app.log.1", true, true},
		{"app.log-20270102.gz", true, true},
		{"app.1.log", false, true},
		{"app-2027-01-02T03-04-05.000.log", false, true},
		{"app.err", true, false},
		{"app-error.log", true, false},
		{"app2.log", false, false},
		{"app.logger", false, false},
	} {
		r := newRig(t, "app.log")
		if c.isEmpty {
			r.add("app.log", nil)
		}
		r.want("")
		r.add(c.sibling, logLines("a"))
		fixture.Check(t, os.Chtimes(r.path(c.sibling), time.Time{}, time.Now())) // the file system's clock lags
		r.add("app.log", logLines("b"))
		r.want("b")
		fixture.Equal(t, fmt.Sprint(c), strings.Contains(fmt.Sprint(r.notes), warning), c.isRotated)
	}

	r := newRig(t, "app.log")
	r.add("app.log.2", logLines("z"))
	r.add("app.log", logLines("a"))
	r.want("a")
	fixture.Equal(t, "notes about an old rotation", r.notes, nil)

	r = newRig(t, "app.log")
	r.add("app.log", logLines("a"))
	r.follower = r.follow(r.followed)
	r.rename("app.log", "moved")
	r.want("")
	fixture.Contains(t, fmt.Sprint(r.notes), warning)
}

func TestLogMovedAwayWhileEmptyIsStillRead(t *testing.T) {
	r := newRig(t, "in")
	fixture.Check(t, os.Mkdir(r.path("in"), 0o700))
	r.want("")
	r.add("in/app.log", nil)
	r.want("")
	r.add("in/app.log", logLines("a"))
	r.rename("in/app.log", "moved")
	r.want("a")
}

func TestVisibleTemporaryCopyIsReported(t *testing.T) {
	for temporary, warning := range map[string]string{
		"abc": "begins with all of", "aB": "which had already been read; lines that both files have count twice",
	} {
		r := newRig(t, "")
		r.add("app.log", logLines("ab"))
		r.want("ab")
		r.add("sed1234", logLines(temporary))
		r.poll()
		r.rename("sed1234", "app.log")
		r.add("app.log", logLines("d"))
		r.stop()
		fixture.Equal(t, "lines", strings.Join(r.seen, ""), "ab"+temporary+"d")
		fixture.Contains(t, fmt.Sprint(r.notes), warning)
	}
}

func TestANamedLogThatRotatesTwiceIsReported(t *testing.T) {
	for name, rotate := range map[string]func(r *rig, to string){
		"rename": func(r *rig, to string) { r.rename("trace", to) },
		"copy": func(r *rig, to string) {
			r.add(to, fixture.Read(t, r.path("trace")))
			fixture.Check(t, os.Truncate(r.path("trace"), 0))
		},
	} {
		r := newRig(t, "trace")
		r.add("trace", logLines("a"))
		r.want("a")
		rotate(r, "trace.2")
		r.add("trace", logLines("b"))
		rotate(r, "trace.1")
		r.add("trace", logLines("c"))
		r.want("ac")
		fixture.Contains(t, name+fmt.Sprint(r.notes), "lines are missed if it is rotated twice")
	}
}
