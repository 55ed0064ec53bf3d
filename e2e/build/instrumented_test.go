package build

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/otelstatsgo/otelstats-go/e2e/internal/harness"
	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
)

const trueNames = " true [main.global main.inCallback store.table.mu]\n"

func TestInstrumentedBuilds(t *testing.T) {
	otelstats, dir := fixture.Build(t, "cmd/otelstats"), harness.NewProgram(t)
	expect := func(name, want string, command ...string) {
		t.Run(name, func(t *testing.T) { fixture.Contains(t, harness.RunIn(t, dir, command...), want) })
	}
	expect("run", trueNames, otelstats, "go", "run", ".")
	expect("uninstrumented after instrumented", "unstamped false []\n", "go", "run", ".")
	expect("toolexec after uninstrumented", trueNames, "go", "run", "-toolexec="+otelstats+" toolexec", ".")
	expect("ldflags", "stamped"+trueNames, otelstats, "go", "run", "-ldflags=-s -w -X main.stamp=stamped", ".")
	expect("trimpath for the compiler", trueNames, otelstats, "go", "run", "-gcflags=example.com/...='-trimpath="+dir+"'", ".")
	expect("cover", trueNames, "GOCOVERDIR="+t.TempDir(), otelstats, "go", "run", "-cover", "-coverpkg=example.com/...", ".")

	expect("the plugin takes over", "injected true 1 0\nregistered true 1 1\nshut down true 1 1\n", otelstats, "go", "run", "./takeover")

	t.Run("no silent failure", func(t *testing.T) {
		fixture.Equal(t, "in an uninstrumented build", strings.Count(harness.RunIn(t, dir, "go", "run", "./unheard"), "no lock is measured"), 1)
		printed := harness.RunIn(t, dir, otelstats, "go", "run", "./unheard")
		fixture.Equal(t, "in an instrumented build", strings.Count(printed, "otelstats: "), 1)
		fixture.Contains(t, printed, "no provider to go to")
	})
	t.Run("a second build compiles nothing", func(t *testing.T) {
		bin := t.TempDir()
		harness.RunIn(t, dir, "GOBIN="+bin, otelstats, "go", "install", ".")
		fixture.Contains(t, harness.RunIn(t, dir, filepath.Join(bin, "program")), trueNames)
		if commands := harness.RunIn(t, dir, "GOBIN="+bin, otelstats, "go", "install", "-x", "."); strings.Contains(commands, "toolexec") {
			t.Errorf("it ran:\n%s", commands)
		}
	})
	t.Run("a renamed lock", func(t *testing.T) {
		store := filepath.Join(dir, "store", "store.go")
		original := fixture.Read(t, store)
		defer fixture.Write(t, store, original)
		fixture.Write(t, store, []byte(strings.ReplaceAll(string(original), "table", "shelf")))
		fixture.Contains(t, harness.RunIn(t, dir, otelstats, "go", "run", "."), "store.shelf.mu")
	})
	t.Run("workspace", func(t *testing.T) {
		defer os.Remove(filepath.Join(dir, "go.work"))
		harness.RunIn(t, dir, "go", "work", "init", ".", "store")
		fixture.Contains(t, harness.RunIn(t, dir, otelstats, "go", "run", "."), trueNames)
	})
}

const tinyProgram = `package main

import "sync"

func main() {
	var mu sync.RWMutex
	mu.Unlock()
}
`

func TestWithoutThePlugin(t *testing.T) {
	otelstats, dir := fixture.Build(t, "cmd/otelstats"), t.TempDir()
	fixture.Write(t, filepath.Join(dir, "main.go"), []byte(tinyProgram))
	crash := func(flags ...string) string {
		out, _ := harness.Try(dir, append(append([]string{otelstats, "go", "run"}, flags...), "main.go")...)
		return out
	}
	t.Run("misuse and its line", func(t *testing.T) {
		goroot := strings.TrimSpace(harness.RunIn(t, dir, "go", "env", "GOROOT"))
		fixture.Contains(t, crash(), "fatal error: sync: Unlock of unlocked RWMutex", goroot+"/src/sync/rwmutex.go:212 ")
	})
	t.Run("still inlined", func(t *testing.T) {
		out := harness.RunIn(t, dir, otelstats, "go", "build", "-gcflags=sync=-m", "sync")
		fixture.Contains(t, out, "can inline (*Mutex).Lock\n", "can inline (*Mutex).Unlock\n", "can inline (*RWMutex).RLock\n", "can inline (*RWMutex).RUnlock\n")
	})
	t.Run("an unknown toolchain", func(t *testing.T) {
		original := filepath.Join(strings.TrimSpace(harness.RunIn(t, dir, "go", "env", "GOROOT")), "src", "sync", "rwmutex.go")
		text := strings.Replace(string(fixture.Read(t, original)), "rw.w.Lock()", "(&rw.w).Lock()", 1)
		changed := fixture.Write(t, filepath.Join(t.TempDir(), "rwmutex.go"), []byte(text))
		fixture.Contains(t, crash(fixture.Overlay(t, map[string]string{original: changed})), "cannot instrument this Go toolchain", "GOTOOLCHAIN=")
	})
}
