package monitor

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
	"github.com/otelstatsgo/otelstats-go/internal/test/otlptest"
)

// A Guest is a program under "otelstats run". It prints lines of "ready PID VALUE...".
type Guest struct {
	*Received
	t      *testing.T
	Cmd    *exec.Cmd
	stdin  io.WriteCloser
	stdout *bufio.Scanner
	stderr bytes.Buffer
}

// Start starts a Collector, and a command under "otelstats run". Further flags of run may precede the command.
func Start(t *testing.T, otelstats string, command ...string) *Guest {
	g := &Guest{Received: StartCollector(t, "grpc"), t: t}
	flags := []string{"run", "--report", "--interval", "100ms", "--exit-timeout", "10s"}
	g.Cmd = exec.CommandContext(t.Context(), otelstats, append(flags, command...)...)
	stdout, err := g.Cmd.StdoutPipe()
	fixture.Check(t, err)
	g.stdin, err = g.Cmd.StdinPipe()
	fixture.Check(t, err)
	g.stdout, g.Cmd.Stderr = bufio.NewScanner(stdout), &g.stderr
	fixture.Check(t, g.Cmd.Start())
	return g
}

// ReadyWords returns the words after "ready" in the next line that begins so.
func (g *Guest) ReadyWords() []string {
	g.t.Helper()
	for g.stdout.Scan() {
		if words, ok := strings.CutPrefix(g.stdout.Text(), "ready"); ok {
			return strings.Fields(words)
		}
	}
	g.t.Fatalf("it ended early: %s", g.Finish())
	return nil
}

// Ready returns the attribute of the next process that is ready, and its values.
func (g *Guest) Ready() (pid string, values []float64) {
	g.t.Helper()
	words := g.ReadyWords()
	for _, word := range words[1:] {
		n, err := strconv.ParseFloat(word, 64)
		fixture.Check(g.t, err)
		values = append(values, n)
	}
	return "process.pid=" + words[0], values
}

// Resource returns that of an export which began after this call.
func (g *Guest) Resource() otlptest.Attrs {
	g.Fresh("jit.process.count")
	history := g.History("jit.process.count")
	return history[len(history)-1].Resource
}

// Proceed sends the line that the program waits for.
func (g *Guest) Proceed() {
	_, err := io.WriteString(g.stdin, "\n")
	fixture.Check(g.t, err)
}

// Fresh returns a metric's value from a collection that began after this call.
func (g *Guest) Fresh(name string, pairs ...string) float64 {
	g.t.Helper()
	after := time.Now().Add(400 * time.Millisecond) // the probe's record may be 250 ms old
	fixture.Eventually(g.t, fmt.Sprint(name, pairs), func() bool {
		history := g.History(name, pairs...)
		return len(history) > 0 && history[len(history)-1].Time.After(after)
	})
	return g.Value(name, pairs...)
}

// Finish ends the program's input, and returns what was written to stderr.
func (g *Guest) Finish() string {
	g.t.Helper()
	g.stdin.Close()
	if err := g.Cmd.Wait(); err != nil {
		g.t.Errorf("%v\n%s", err, &g.stderr)
	}
	return g.stderr.String()
}
