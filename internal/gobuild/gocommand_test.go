package gobuild

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
)

func TestGoArgs(t *testing.T) {
	t.Setenv("GOFLAGS", "")
	const flag = "-toolexec='/a b/otelstats' toolexec"
	for args, want := range map[string]string{
		"build":                     "[build " + flag + "]",
		"run . -v":                  "[run " + flag + " . -v]",
		"-C sub test ./...":         "[-C sub test " + flag + " ./...]",
		"install -C=sub -v":         "[install -C=sub " + flag + " -v]",
		"run -v . -toolexec=x":      "[run " + flag + " -v . -toolexec=x]",
		"test . -args -toolexec=x":  "[test " + flag + " . -args -toolexec=x]",
		"run -tags a -toolexec=x .": "only one -toolexec",
		"vet":                       "needs build, install, run or test",
		"-C":                        "needs build, install, run or test",
		"build -toolexec=another .": "only one -toolexec",
	} {
		got, err := GoArgs(strings.Fields(args), "/a b/otelstats")
		fixture.Contains(t, fmt.Sprint(got, err), want)
	}
}

func TestToolexecInTheConfigurationFile(t *testing.T) {
	t.Setenv("GOFLAGS", "")
	t.Setenv("GOENV", fixture.Write(t, filepath.Join(t.TempDir(), "env"), []byte("GOFLAGS=-toolexec=another\n")))
	_, err := GoArgs([]string{"build"}, "otelstats")
	fixture.Contains(t, fmt.Sprint(err), "only one -toolexec")
}
