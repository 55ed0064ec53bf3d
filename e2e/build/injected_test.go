package build

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/otelstatsgo/otelstats-go/e2e/internal/harness"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/version"
	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
	"github.com/otelstatsgo/otelstats-go/internal/test/otlptest"
)

func sdkAt(release string) []string {
	return []string{"go.opentelemetry.io/otel/sdk@" + release, "go.opentelemetry.io/otel/sdk/metric@" + release}
}

// tracedLines is what testdata/traced prints under tracedSettings, besides other lines.
var tracedLines = []string{
	"goroutines before a tracer provider: 2\n", // main, and the engine's for the meter provider
	"our label is in the profile: false\n",
	`second: lock.wait main.store.mu under "child" [main.(*store).compact]`,
	`second: child under "" [waited]`,
	`first: lock.wait main.store.mu under "labelled" [main.(*store).compact]`,
	`first: lock.wait main.store.mu under "pooled" [compact link=compact main.(*store).compact]`,
	`first: lock.wait main.store.mu under "" [main.(*store).compact]`,
	`first: lock.stuck main.forgotten under "lock.stuck" [link= stuck]`,
	"lock.wait.duration main.store.mu 4\n",
	"lock.holder.wait.time\n", "lock.waiter.count\n", "otelstats.hooked 1\n",
}

const tracedSettings = "OTELSTATS_STUCK_THRESHOLD=800ms"

func TestInjectionIntoAnyRelease(t *testing.T) {
	otelstats := fixture.Build(t, "cmd/otelstats")
	for _, release := range []string{"v1.20.0", "v1.34.0", "v1.48.0"} {
		dir := harness.NewHost(t, "traced", sdkAt(release)...)
		goMod := fixture.Read(t, filepath.Join(dir, "go.mod"))
		for _, toolchain := range []string{"GOTOOLCHAIN=local", harness.NextGo} {
			t.Run(release+"/"+toolchain, func(t *testing.T) {
				printed := harness.RunIn(t, dir, toolchain, "GOPROXY=off", otelstats, "go", "build", "-o", "host", ".")
				fixture.Equal(t, "the build's notes", printed, "")
				fixture.Contains(t, harness.RunIn(t, dir, tracedSettings, "./host"), tracedLines...)
				fixture.Equal(t, "go.mod", string(fixture.Read(t, filepath.Join(dir, "go.mod"))), string(goMod))
			})
		}
	}
}

func TestATracedProgram(t *testing.T) {
	otelstats, dir := fixture.Build(t, "cmd/otelstats"), harness.NewHost(t, "traced", sdkAt("v1.48.0")...)
	harness.RunIn(t, dir, otelstats, "go", "build", "-o", "host", ".")

	t.Run("settings", func(t *testing.T) {
		out := harness.RunIn(t, dir, "OTELSTATS_SPAN_THRESHOLD=soon", "OTELSTATS_SPAN_LIMIT=0", "./host")
		fixture.Equal(t, "complaints", strings.Count(out, "OTELSTATS_SPAN_THRESHOLD"), 1)
		fixture.Equal(t, "spans", strings.Count(out, ": lock.wait "), 0)
		fixture.Contains(t, out, "lock.wait.duration main.store.mu 4\n")
		fixture.Equal(t, "switched off", strings.Count(harness.RunIn(t, dir, "OTELSTATS_ENABLED=false", "./host"), "lock."), 0)
	})
	t.Run("run exports nothing twice", func(t *testing.T) {
		server := otlptest.Start(t, otlptest.Config{})
		out := harness.RunIn(t, dir, otelstats, "run", "--report", "--endpoint", server.URL, "--", "./host")
		fixture.Contains(t, out, "lock.wait.duration main.store.mu 4\n", "  main.(*store).compact host/")
		fixture.Equal(t, "series from run", len(server.Series("lock.wait.duration")), 0)
	})
	t.Run("vendored and covered", func(t *testing.T) {
		harness.RunIn(t, dir, "go", "mod", "vendor")
		defer os.RemoveAll(filepath.Join(dir, "vendor"))
		build := []string{otelstats, "go", "build", "-cover", "-coverpkg=go.opentelemetry.io/...", "-o", "covered", "."}
		fixture.Equal(t, "the build's notes", harness.RunIn(t, dir, build...), "")
		fixture.Contains(t, harness.RunIn(t, dir, tracedSettings, "GOCOVERDIR="+t.TempDir(), "./covered"), tracedLines...)

		// An unknown SDK disables only its own patch, with one warning.
		tracer := filepath.Join(dir, "vendor/go.opentelemetry.io/otel/sdk/trace/tracer.go")
		original := string(fixture.Read(t, tracer))
		for name, changed := range map[string]string{
			"a rule does not match":      strings.ReplaceAll(original, "newSpan(", "makeSpan("),
			"the patch does not compile": original + "\nfunc otelstatsAnnounce() {}\n",
		} {
			fixture.Write(t, tracer, []byte(changed))
			printed := harness.RunIn(t, dir, otelstats, "go", "build", "-o", "partial", ".")
			fixture.Equal(t, "notes if "+name, strings.Count(printed, "otelstats: "), 1)
			fixture.Contains(t, printed, "go.opentelemetry.io/otel/sdk/trace is not known")
			fixture.Contains(t, harness.RunIn(t, dir, "./partial"), "lock.wait.duration main.store.mu 4\n")
		}
	})
	t.Run("an older OpenTelemetry", func(t *testing.T) {
		old := harness.NewHost(t, "traced", sdkAt("v1.19.0")...)
		fixture.Contains(t, harness.RunIn(t, old, otelstats, "go", "build", "-o", "host", "."), "v1.20 and later")
		fixture.Contains(t, harness.RunIn(t, old, otelstats, "run", "--report", "--", "./host"), "main.(*store).compact host/")
	})
}

// bareLines are in the report on testdata/bare.
var bareLines = []string{
	"  main.cache.mu\n", "  main.(*cache).refresh host/main.go:17\n",
	"100.0%  main.cache.mu  main.(*cache).get host/main.go:20\n",
	"Waits that never ended\n", "  1  main.forgotten  waiter  ",
}

func TestABareProgram(t *testing.T) {
	otelstats, dir := fixture.Build(t, "cmd/otelstats"), harness.NewHost(t, "bare")
	harness.RunIn(t, dir, otelstats, "go", "build", "-o", "host", ".")

	for _, end := range []string{"return", "exit", "interrupt", "kill"} {
		t.Run("report after "+end, func(t *testing.T) {
			temp := t.TempDir()
			out, err := harness.Try(dir, "TMPDIR="+temp, otelstats, "run", "--report", "--", "./host", end)
			fixture.Contains(t, out, bareLines...)
			fixture.Equal(t, "failed", err != nil, end != "return")
			bySignal := end == "interrupt" || end == "kill"
			fixture.Equal(t, "a warning", strings.Contains(out, "may be missing"), bySignal)
			left, _ := os.ReadDir(temp)
			fixture.Equal(t, "files left", len(left), 0)
		})
	}
	t.Run("no goroutine or timer", func(t *testing.T) {
		out, _ := harness.Try(dir, "timeout", "10", "./host", "deadlock")
		fixture.Contains(t, out, "all goroutines are asleep")
	})
	t.Run("run exports", func(t *testing.T) {
		server := otlptest.Start(t, otlptest.Config{})
		before := time.Now().Unix()
		harness.RunIn(t, dir, otelstats, "run", "--endpoint", server.URL, "--", "./host")
		start := int64(server.Value("otelstats.start.time"))
		fixture.Equal(t, "the start is within the run", before <= start && start <= time.Now().Unix(), true)
		waited, count := server.Total("lock.wait.duration", "lock.name=main.cache.mu")
		fixture.Equal(t, "waits", count, 1)
		attributed := server.Value("lock.holder.wait.time", "code.function.name=main.(*cache).refresh")
		fixture.Near(t, "the holder's wait time", attributed, waited, 0.1)
		fixture.Equal(t, "hooked", server.Value("otelstats.hooked"), 1)
	})
	t.Run("an uninstrumented build", func(t *testing.T) {
		harness.RunIn(t, dir, "go", "build", "-o", "uninstrumented", ".")
		fixture.Contains(t, harness.RunIn(t, dir, otelstats, "run", "--report", "--", "./uninstrumented"), "uninstrumented Go program")
	})
	t.Run("build information", func(t *testing.T) {
		fixture.Contains(t, harness.RunIn(t, dir, "go", "version", "-m", "host"), "dep\t"+version.Module, "build\totelstats=")
	})
	t.Run("identical bytes", func(t *testing.T) {
		harness.RunIn(t, dir, otelstats, "go", "build", "-o", "again", ".")
		first, second := fixture.Read(t, filepath.Join(dir, "host")), fixture.Read(t, filepath.Join(dir, "again"))
		fixture.Equal(t, "equal", bytes.Equal(first, second), true)
	})
	t.Run("a test under run", func(t *testing.T) {
		const test = "package main\nimport \"testing\"\nfunc TestMain(*testing.M) { main() }\n"
		defer os.Remove(fixture.Write(t, filepath.Join(dir, "main_test.go"), []byte(test)))
		harness.RunIn(t, dir, otelstats, "go", "test", "-c", "-o", "host.test", ".")
		report := []string{otelstats, "run", "--report", "--", "./host.test"}
		fixture.Contains(t, harness.RunIn(t, dir, report...), "  main.cache.mu\n")
		fixture.Contains(t, harness.RunIn(t, dir, append([]string{"OTELSTATS_ENABLED=false"}, report...)...), "reported nothing")
	})
}

// Go 1.27 has generic methods, which the go/types of this command may not know.
func TestLockNamesInANewerGo(t *testing.T) {
	otelstats, dir := fixture.Build(t, "cmd/otelstats"), harness.NewHost(t, "generic")
	fixture.Write(t, filepath.Join(dir, "go.mod"), []byte("module example.com/host\ngo 1.27.0\n"))
	fixture.Equal(t, "the build's notes", harness.RunIn(t, dir, harness.NextGo, otelstats, "go", "build", "-o", "host", "."), "")
	report := harness.RunIn(t, dir, otelstats, "run", "--report", "--", "./host")
	fixture.Contains(t, report, "  dice.Cup.Mu\n", "  dice.Table.Mu\n", "  dice.Table.inner\n")
}
