package main

import (
	"bytes"
	"io"
	"strings"
	"testing"

	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
	"github.com/otelstatsgo/otelstats-go/internal/test/otlptest"
)

type result struct {
	status         int
	stdout, stderr string
}

func invoke(stdin io.Reader, args ...string) result {
	var stdout, stderr bytes.Buffer
	status := execute(args, stdin, &stdout, &stderr)
	return result{status, stdout.String(), stderr.String()}
}

// want runs the command, and checks its exit status and its messages.
func want(t *testing.T, status int, args []string, messages ...string) result {
	t.Helper()
	r := invoke(strings.NewReader(""), args...)
	if r.status != status {
		t.Errorf("%v: got status %d, want %d\n%s", args, r.status, status, r.stderr)
	}
	fixture.Contains(t, r.stderr, messages...)
	return r
}

func TestWrongUsage(t *testing.T) {
	otlptest.Start(t, otlptest.Config{})
	for args, message := range map[string]string{
		"expor x":                           "Did you mean this? export",
		"export":                            "export needs a file",
		"export --protocol smoke x":         "must be grpc or http/protobuf",
		"export --endpoint ftp://x x":       "neither an http or https URL",
		"export --skip-existing x":          "needs --follow",
		"export --allocation-interval -1 x": "must not be negative",
		"report --format pdf x":             "one of text, markdown, json",
		"report --top 0 x":                  "from 1 to 1000",
		"report --base - -":                 "both sides",
		"attach me":                         `invalid process ID "me"`,
		"attach --interval 0s 1":            "at least 10ms",
		"attach":                            "needs a process ID, --all or --match",
		"attach --all 1":                    "only one of the three",
		"attach --all --match x":            "only one of the three",
		"attach --match (":                  "--match: error parsing regexp",
		"attach --match=":                   "the pattern is empty",
		"run":                               "needs a command",
		"run --nonsense true":               "unknown flag",
	} {
		want(t, exitUsage, strings.Fields(args), message, "--help")
	}
}

func TestHelpVersionAndCompletion(t *testing.T) {
	for _, command := range []string{"export", "report", "run", "attach"} {
		fixture.Contains(t, want(t, exitOK, []string{command, "--help"}).stdout, "Examples:\n", "otelstats "+command+" ")
	}
	fixture.Contains(t, want(t, exitUsage, nil).stdout, "Available Commands")
	fixture.Contains(t, want(t, exitOK, []string{"--version"}).stdout, "otelstats version ")
	fixture.Contains(t, want(t, exitOK, []string{"completion", "bash"}).stdout, "__start_otelstats")
	fixture.Contains(t, want(t, exitOK, []string{"__complete", "report", "--format", ""}).stdout, "markdown")
}
