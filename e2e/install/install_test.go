package install

import (
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/version"
	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
	"github.com/otelstatsgo/otelstats-go/internal/test/otlptest"
)

const userProgram = `package main

import (
	"context"
	"log"

	"` + version.Module + `/jitmetrics"
	"` + version.Module + `/otelstats"
)

func main() {
	stats, err := otelstats.Start(context.Background())
	if err != nil {
		log.Fatal(err)
	}
	jitmetrics.NewRecorder("theirs").Compiled(jitmetrics.Size{Code: 7})
	if err := stats.Shutdown(context.Background()); err != nil {
		log.Fatal(err)
	}
}
`

const wazeroProgram = `package main

import (
	"context"
	"log"

	"github.com/tetratelabs/wazero"

	"` + version.Module + `/otelstats"
	"` + version.Module + `/otelwazero"
)

func main() {
	ctx := context.Background()
	stats, err := otelstats.Start(ctx)
	if err != nil {
		log.Fatal(err)
	}
	if _, err := otelwazero.Wrap(wazero.NewRuntime(ctx)).CompileModule(ctx, []byte("\x00asm\x01\x00\x00\x00")); err != nil {
		log.Fatal(err)
	}
	if err := stats.Shutdown(ctx); err != nil {
		log.Fatal(err)
	}
}
`

// runProgram runs source as a new module, which gets its requirements by a command. It returns what that exported.
func runProgram(t *testing.T, source string, get ...string) *otlptest.Server {
	module, server := t.TempDir(), otlptest.Start(t, otlptest.Config{})
	fixture.Write(t, filepath.Join(module, "main.go"), []byte(source))
	for _, command := range [][]string{{"go", "mod", "init", "theirs"}, get, {"go", "mod", "tidy"}, {"go", "run", "."}} {
		fixture.Run(t, module, command...)
	}
	return server
}

// pinIfShallow pins the latest commit if the clone lacks the commit of the root module that a nested module requires.
func pinIfShallow(t *testing.T, clone string) {
	for _, module := range []string{"otelstatsreceiver", "otelwazero"} {
		pinned := regexp.MustCompile(`otelstats-go v0.0.0-\d+-(\w+)`).FindSubmatch(fixture.Read(t, filepath.Join(clone, module, "go.mod")))
		if pinned == nil || exec.Command("git", "-C", clone, "cat-file", "-e", string(pinned[1])).Run() != nil {
			t.Log("the history lacks the pinned commit, so the latest is pinned in its place")
			fixture.Run(t, clone, "make", "pin")
			fixture.Run(t, clone, "git", "-c", "user.name=test", "-c", "user.email=test@localhost", "commit", "--quiet", "--all", "--message", "Pin")
		}
	}
}

// buildsAgent builds the Collector from its manifest alone, in an empty directory. Git is configured to fetch from the clone.
func buildsAgent(t *testing.T, clone string) {
	dir := t.TempDir()
	fixture.Run(t, dir, "go", "run", "go.opentelemetry.io/collector/cmd/builder@v0.165.0", "--config", filepath.Join(clone, "deploy/manifest.yaml"))
	t.Setenv("GATEWAY", "127.0.0.1:1") // which is never dialled
	fixture.Run(t, dir, "agent/otelstats-agent", "validate", "--config", filepath.Join(clone, "deploy/agent.yaml"))
}

// TestInstall uses the last commit, as a stranger would get it.
func TestInstall(t *testing.T) {
	work := t.TempDir()
	clone, platform := filepath.Join(work, "clone"), runtime.GOOS+"-"+runtime.GOARCH
	fixture.Run(t, work, "git", "clone", "--quiet", "file://"+fixture.Root(), clone)
	fixture.Run(t, clone, "make", "dist", "VERSION=v0.0.0-test", "PLATFORMS="+strings.Replace(platform, "-", "/", 1))
	for _, archive := range []string{platform, "source"} {
		fixture.Run(t, work, "tar", "-xzf", filepath.Join(clone, "dist", "otelstats-v0.0.0-test-"+archive+".tar.gz"))
	}
	exports := func(t *testing.T, program string) {
		server := otlptest.Start(t, otlptest.Config{})
		fixture.Run(t, work, program, "export", fixture.Path(t, "cpython/a-small/py_stats"))
		fixture.Equal(t, "bytes", server.Value("jit.memory.allocated"), 36864)
	}
	imports := func(t *testing.T, get ...string) {
		fixture.Equal(t, "bytes", runProgram(t, userProgram, get...).Value("jit.memory.allocated"), 7)
	}
	t.Setenv("GOBIN", filepath.Join(work, "bin"))
	installed := filepath.Join(work, "bin", "otelstats")

	t.Run("binary archive", func(t *testing.T) {
		program := filepath.Join(work, "otelstats-v0.0.0-test-"+platform, "otelstats")
		fixture.Contains(t, fixture.Run(t, work, program, "--version"), "v0.0.0-test")
		exports(t, program)
	})
	t.Run("source archive", func(t *testing.T) {
		source := filepath.Join(work, "otelstats-v0.0.0-test")
		fixture.Run(t, source, "go", "install", "./cmd/otelstats")
		exports(t, installed)
		imports(t, "go", "mod", "edit", "-replace", version.Module+"="+source)
	})
	t.Run("git URL", func(t *testing.T) {
		// Git fetches the module's URL from the clone, and may use no other kind of URL.
		fixture.Run(t, clone, "git", "checkout", "--quiet", "-B", "main")
		for name, value := range map[string]string{
			"GOPRIVATE": version.Module, "GONOPROXY": version.Module, "GIT_ALLOW_PROTOCOL": "file",
			"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "url.file://" + clone + ".insteadOf", "GIT_CONFIG_VALUE_0": "https://" + version.Module,
		} {
			t.Setenv(name, value)
		}
		pinIfShallow(t, clone)
		commit := strings.TrimSpace(fixture.Run(t, clone, "git", "rev-parse", "HEAD"))
		fixture.Run(t, work, "go", "install", version.Module+"/cmd/otelstats@"+commit)
		fixture.Contains(t, fixture.Run(t, work, installed, "--version"), "version v")
		exports(t, installed)
		imports(t, "go", "get", version.Module+"@"+commit)
		server := runProgram(t, wazeroProgram, "go", "get", version.Module+"/otelwazero@"+commit)
		fixture.Equal(t, "compilations", server.Value("jit.compilations", "jit.name=wazero"), 1)
		buildsAgent(t, clone)
	})
}
