package compat

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/otelstatsgo/otelstats-go/e2e/internal/harness"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/version"
	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
)

// The toolchain's own tests run with a plugin, from a file that an overlay adds to each package.
func TestTheStandardTestsPass(t *testing.T) {
	otelstats := fixture.Build(t, "cmd/otelstats")
	source := filepath.Join(strings.TrimSpace(harness.RunIn(t, ".", "go", "env", "GOROOT")), "src")
	for pkg, tests := range map[string]string{
		"sync":             ".",
		"testing/synctest": ".",
		"runtime/pprof":    "^Test(PluginIsRunning|BlockProfile|MutexProfile|MutexBlockFullAggregation)$",
	} {
		plugin := fixture.Write(t, filepath.Join(t.TempDir(), "plugin_test.go"), fixture.PluginForTests(filepath.Base(pkg)+"_test"))
		flag := fixture.Overlay(t, map[string]string{filepath.Join(source, pkg, "plugin_test.go"): plugin})
		out := harness.RunIn(t, fixture.Root(), otelstats, "go", "test", flag, "-short", "-v", "-count=1", "-vet=off", "-run", tests, pkg)
		fixture.Contains(t, out, "PASS: TestPluginIsRunning")
	}
}

// The libraries' own tests run with the engine on, as it is under run.
func TestThePoolsTestsPass(t *testing.T) {
	otelstats := fixture.Build(t, "cmd/otelstats")
	test := func(dir string, args ...string) {
		command := []string{otelstats, "run", "--report", "--", otelstats, "go", "test"}
		out := harness.RunIn(t, dir, slices.Concat(command, []string{"-short", "-count=1", "-vet=off"}, args)...)
		fixture.Contains(t, out, "Locks, by the time")
		fixture.Equal(t, "a note", strings.Contains(out, "is not known"), false)
	}
	test(".", "database/sql")
	test(".", "-run=Transport|Client", "net/http")
	for _, module := range slices.Concat(harness.Libraries...) {
		test(copyOf(t, module), "-mod=mod", "./...")
	}
}

// copyOf downloads a module at a version, and returns a writable copy.
func copyOf(t *testing.T, module string) string {
	downloaded := harness.RunIn(t, t.TempDir(), "sh", "-c", `go mod download "$0" && go list -m -f '{{.Dir}}' "$0"`, module)
	lines, dir := strings.Split(strings.TrimSpace(downloaded), "\n"), filepath.Join(t.TempDir(), "copy")
	fixture.Check(t, os.CopyFS(dir, os.DirFS(lines[len(lines)-1])))
	return dir
}

// bbolt's own tests run from a copy of its module, with one file added that starts the plugin.
func TestBboltsTestsPass(t *testing.T) {
	otelstats, copied := fixture.Build(t, "cmd/otelstats"), copyOf(t, "go.etcd.io/bbolt@v1.5.0")
	fixture.Write(t, filepath.Join(copied, "plugin_test.go"), fixture.PluginForTests("bbolt_test"))
	t.Chdir(copied)
	harness.Run(t, "go", "mod", "edit", "-replace", version.Module+"="+fixture.Root())
	harness.Run(t, "go", "mod", "tidy")
	out, err := exec.Command(otelstats, "go", "test", "-short", "-v", "-vet=off", "-count=1", "-timeout=30m", ".").CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, out[max(len(out)-10_000, 0):])
	}
	fixture.Contains(t, string(out), "PASS: TestPluginIsRunning")
}
