package compat

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/otelstatsgo/otelstats-go/e2e/internal/harness"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/version"
	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
)

func needProgram(t *testing.T, name string) {
	if _, err := exec.LookPath(name); err != nil {
		fixture.Missing(t, "this needs %s", name)
	}
}

func TestBuildFlags(t *testing.T) {
	otelstats, dir := fixture.Build(t, "cmd/otelstats"), harness.NewHost(t, "bare")
	profile, err := filepath.Abs("../build/testdata/bare.pgo")
	fixture.Check(t, err)
	for _, c := range []struct{ setting, flags, runner string }{
		{"CGO_ENABLED=0", "-buildmode=pie -trimpath", "env"},
		{"GOTOOLCHAIN=local", "-cover -coverpkg=all", "env"},
		{"GOTOOLCHAIN=local", "-pgo=" + profile, "env"},
		{"GOTOOLCHAIN=local", "-ldflags=-linkmode=external", "env"},
		{"GOFLAGS='-gcflags=all=-N -l'", "", "env"},
		{harness.NextGo, "", "env"},
		{"GOARCH=386", "", "env"},
		{"GOARCH=arm64", "", "qemu-aarch64"},
		{"GOOS=windows", "", ""},
		{"GOOS=darwin", "", ""},
	} {
		t.Run(fmt.Sprint(c.setting, c.flags), func(t *testing.T) {
			build := append([]string{c.setting, otelstats, "go", "build", "-o", "host"}, strings.Fields(c.flags)...)
			fixture.Equal(t, "the build's notes", harness.RunIn(t, dir, build...), "")
			fixture.Contains(t, harness.RunIn(t, dir, "go", "version", "-m", "host"), "dep\t"+version.Module)
			if c.runner != "" {
				needProgram(t, c.runner)
				out := harness.RunIn(t, dir, "GOCOVERDIR="+t.TempDir(), otelstats, "run", "--report", "--", c.runner, "./host")
				fixture.Contains(t, out, "  main.cache.mu\n", "  main.(*cache).refresh ")
			}
		})
	}
}

// The program links the exporters, which each mode would compile again, so one build has three modes.
func TestVendoredAndTrimmedUnderTheNextGo(t *testing.T) {
	otelstats, dir := fixture.Build(t, "cmd/otelstats"), harness.NewProgram(t)
	harness.RunIn(t, dir, "go", "mod", "vendor")
	harness.RunIn(t, dir, harness.NextGo, otelstats, "go", "build", "-trimpath", "-o", "program", ".")
	fixture.Contains(t, harness.RunIn(t, dir, "./program"), " true [main.global main.inCallback store.table.mu]\n")
}

func TestAssemblyForARM64(t *testing.T) {
	needProgram(t, "qemu-aarch64")
	harness.RunIn(t, fixture.Root(), "GOARCH=arm64", "go", "test", "-vet=off", "-exec", "qemu-aarch64",
		"./internal/plugin/callsite", "./otelstats", "-run", "Stack|Goroutine")
}

func TestCoverageOfSync(t *testing.T) {
	const program = "package main\nimport \"sync\"\nfunc main() { new(sync.RWMutex).Unlock() }\n"
	otelstats, dir := fixture.Build(t, "cmd/otelstats"), t.TempDir()
	fixture.Write(t, filepath.Join(dir, "main.go"), []byte(program))
	out, _ := harness.Try(dir, otelstats, "go", "run", "-cover", "-coverpkg=sync,internal/sync", "main.go")
	fixture.Contains(t, out, "Unlock of unlocked RWMutex")
	out, _ = harness.Try(dir, otelstats, "go", "run", "-race", "-cover", "-coverpkg=all", "main.go")
	fixture.Contains(t, out, "off under -race", "Unlock of unlocked")
}

func TestLibraries(t *testing.T) {
	otelstats, dir := fixture.Build(t, "cmd/otelstats"), harness.NewHost(t, "modes")
	t.Run("plugin", func(t *testing.T) {
		harness.RunIn(t, dir, otelstats, "go", "build", "-buildmode=plugin", "-o", "plugin.so", "./plugin")
		harness.RunIn(t, dir, otelstats, "go", "build", "-o", "host", "./loader")
		report := harness.RunIn(t, dir, otelstats, "run", "--report", "--", "./host")
		fixture.Contains(t, report, "Waiters for the worst locks", "contend.go:15")
	})
	t.Run("c-shared", func(t *testing.T) {
		harness.RunIn(t, dir, otelstats, "go", "build", "-buildmode=c-shared", "-o", "library.so", "./library")
		harness.RunIn(t, dir, "cc", "-o", "caller", "c/caller.c", "./library.so")
		fixture.Contains(t, harness.RunIn(t, dir, otelstats, "run", "--report", "--", "./caller"), "  modes.shared\n")
	})
}
