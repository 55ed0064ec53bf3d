package main

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/otelstatsgo/otelstats-go/internal/agent/report"
	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
	"github.com/otelstatsgo/otelstats-go/internal/test/otlptest"
)

// A lockReport is the output of run with a report in JSON.
type lockReport struct {
	report.Report
	printed string
	status  int
}

func readLockReport(t *testing.T, c *fixture.Command) lockReport {
	t.Helper()
	r := lockReport{status: c.Status(), printed: c.Printed()}
	start := max(strings.Index(r.printed, "{\n  \"compared\""), 0)
	fixture.Check(t, json.NewDecoder(strings.NewReader(r.printed[start:])).Decode(&r.Report))
	return r
}

// rows returns a table's rows, each as its count, texts and name.
func (r lockReport) rows(id string) (rows string) {
	for _, table := range r.Tables {
		for _, row := range table.Rows {
			if table.ID != id {
				continue
			}
			if row.Count != nil {
				rows += fmt.Sprint(*row.Count, " ")
			}
			for _, cell := range row.Cells {
				if cell.Text != "" {
					rows += cell.Text + " "
				}
			}
			rows += row.Name + "\n"
		}
	}
	return rows
}

func TestRunWithAnInstrumentedProgram(t *testing.T) {
	otelstats := fixture.Build(t, "cmd/otelstats")
	t.Setenv("CGO_ENABLED", "0") // With cgo, Go detects no deadlock.
	t.Setenv("GOTRACEBACK", "none")
	bare := fixture.BuildInstrumented(t, "cmd/otelstats/testdata/bare")
	traced := fixture.BuildInstrumented(t, "cmd/otelstats/testdata/traced")

	// start returns once run has been started. The program's standard input ends with the writer.
	start := func(t *testing.T, command ...string) (*fixture.Command, io.WriteCloser, *otlptest.Server) {
		server := otlptest.Start(t, otlptest.Config{})
		c := fixture.NewCommand(t, append([]string{
			otelstats, "run", "--report", "--report-format=json", "--endpoint", server.URL, "--interval=50ms",
			"--exit-timeout=30s", "--",
		}, command...)...)
		stdin, err := c.StdinPipe()
		fixture.Check(t, err)
		return c.Launch(), stdin, server
	}
	run := func(t *testing.T, command ...string) lockReport {
		c, _, _ := start(t, command...)
		return readLockReport(t, c)
	}
	awaitWaiter := func(t *testing.T, server *otlptest.Server) {
		fixture.Eventually(t, "a waiter", func() bool {
			points := server.Series("lock.waiter.count", "lock.name=main.stuck")
			return len(points) == 1 && points[0].Value == 1
		})
	}

	for scene, message := range map[string]string{
		"setuid": "admits only its own user and root", "remove": "was removed", "no room": "", "child": "",
	} {
		t.Run(scene, func(t *testing.T) {
			if scene == "setuid" && os.Geteuid() != 0 {
				t.Skip("only root can change its user")
			}
			r := run(t, bare, scene)
			fixture.Contains(t, r.rows("go.locks"), "2 main.early\n")
			fixture.Contains(t, r.printed, message)
			fixture.Equal(t, "waits that never ended", r.rows("go.unended"), "")
			fixture.Equal(t, "incomplete", strings.Contains(r.printed, "may be missing"), false)
		})
	}
	t.Run("exec", func(t *testing.T) {
		c, stdin, server := start(t, bare, "exec")
		awaitWaiter(t, server)
		fixture.Check(t, stdin.Close())
		fixture.Contains(t, readLockReport(t, c).rows("go.locks"), "2 main.early\n")
	})
	t.Run("children inherit no socket", func(t *testing.T) {
		fixture.Contains(t, run(t, bare, "descriptors").printed, "inherited sockets: 0\n")
	})
	t.Run("a closed connection", func(t *testing.T) {
		c, stdin, server := start(t, bare, "close")
		awaitWaiter(t, server)
		_, err := io.WriteString(stdin, "\n")
		fixture.Check(t, err)
		c.Await("has closed its connection", 1)
		fixture.Check(t, stdin.Close())
		fixture.Contains(t, readLockReport(t, c).printed, "stray bytes: 0\n", "may be missing")
		fixture.Equal(t, "errors", server.Value("otelstats.errors"), 1)
		for _, p := range server.History("lock.waiter.count", "lock.name=main.stuck") {
			fixture.Equal(t, "waiters", p.Value, 1)
		}
	})
	t.Run("a deadlock", func(t *testing.T) {
		r := run(t, bare, "deadlock")
		fixture.Equal(t, "status", r.status, 2)
		fixture.Contains(t, r.printed, "all goroutines are asleep")
		fixture.Contains(t, r.rows("go.unended"), "1 main.other waiter main.main bare/main.go:")
	})
	t.Run("a deadlock without a lock", func(t *testing.T) {
		r := run(t, traced, "block")
		fixture.Equal(t, "status", r.status, 2)
		fixture.Contains(t, r.printed, "all goroutines are asleep", "not channels")
	})
	t.Run("idle waiters need no timer", func(t *testing.T) {
		fixture.Contains(t, run(t, bare, "many waiters").printed, "all goroutines are asleep")
	})
	t.Run("nothing runs on after os.Exit", func(t *testing.T) {
		r := run(t, bare, "exit")
		fixture.Equal(t, "status", r.status, 3)
		fixture.Equal(t, "another goroutine ran", strings.Contains(r.printed, "ran after"), false)
	})
	t.Run("requests", func(t *testing.T) {
		c, _, server := start(t, traced)
		r := readLockReport(t, c)
		fixture.Contains(t, r.rows("go.holders"), "(pool) GET /slow ")
		fixture.Contains(t, r.rows("go.waiters"), "(pool) GET /fast ")
		fixture.Contains(t, r.printed, "Gave up")
		fixture.Contains(t, r.rows("go.endpoints"), "1 lock ", " GET /impatient\n")
		_, gaveUp := server.Total("lock.wait.duration", "lock.acquired=false")
		fixture.Equal(t, "waits that gave up", gaveUp, 1)
	})
	t.Run("go test", func(t *testing.T) {
		for range 2 { // The second result could come from the cache.
			r := run(t, otelstats, "go", "test", "-C", filepath.Join("testdata", "bare"), "-vet=off", ".")
			fixture.Contains(t, r.rows("go.locks"), ".early\n")
		}
	})
	t.Run("attach", func(t *testing.T) {
		program := fixture.NewCommand(t, bare, "linger")
		_, err := program.StdinPipe()
		fixture.Check(t, err)
		program.Launch().Await("ready", 1)
		attach := fixture.NewCommand(t, otelstats, "attach", "--report", strconv.Itoa(program.Process.Pid)).Launch()
		attach.Await("is an instrumented Go program", 1)
		fixture.Check(t, program.Process.Signal(syscall.SIGKILL))
		program.Status()
		attach.Status()
		fixture.Equal(t, "about JITs", strings.Contains(attach.Printed(), "no JIT memory"), false)
	})
}
