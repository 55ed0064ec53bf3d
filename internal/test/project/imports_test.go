package project

import (
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
	"github.com/otelstatsgo/otelstats-go/internal/version"
)

func runIn(t *testing.T, folder string, command ...string) string {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Dir, cmd.Stderr = folder, &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%v: %v\n%s%s", command, err, out, &stderr)
	}
	return string(out)
}

func dependencies(t *testing.T, packages string, flags ...string) []string {
	t.Helper()
	return strings.Fields(runIn(t, fixture.Root(), slices.Concat([]string{"go", "list", "-deps"}, flags, strings.Fields(packages))...))
}

func TestImportRules(t *testing.T) {
	const ours = version.Module + "/"
	var (
		command = []string{"cobra", ours + "internal/cli$", ours + "internal/child$", ours + "internal/report$", ours + "internal/source/process$", ours + "internal/source/runtimes"}
		tests   = []string{"^testing$", ours + "internal/test/"}
		heavy   = append([]string{"otel/sdk", "otel/exporters", "grpc", "protobuf", ours + "otelstats$"}, command...)
		readers = "./jitmetrics/pystats ./jitmetrics/juliatrace ./jitmetrics/perfmap ./jitmetrics/procmaps ./sampler/vernier"
	)
	everything := dependencies(t, "./...")
	for packages, patterns := range map[string][]string{
		readers:                          append([]string{"opentelemetry"}, heavy...),
		"./jitmetrics ./lockwait":        append([]string{"google/pprof"}, heavy...),
		"./sampler":                      heavy,
		"./otelstats":                    slices.Concat(command, tests),
		"./cmd/otelstats":                tests,
		"./internal/lines":               {ours + "jitmetrics/", ours + "sampler/", ours + "internal/source/"},
		"./internal/source/tail":         {ours + "jitmetrics/", ours + "sampler/", "opentelemetry"},
		"./internal/telemetry/...":       {ours + "internal/source/", ours + "internal/agent$", ours + "internal/cli$"},
		"./internal/source/...":          {ours + "internal/report$", ours + "internal/agent$", ours + "internal/cli$"},
		"./internal/source/runtimes/...": {ours + "internal/source/process$"},
		"./internal/agent":               {"cobra", "otel/exporters", ours + "internal/report$", ours + "internal/cli$"},
		"./internal/agent/shutdown":      {"opentelemetry"},
	} {
		linked := dependencies(t, packages)
		for _, pattern := range patterns {
			forbidden := regexp.MustCompile(pattern).MatchString
			if !slices.ContainsFunc(everything, forbidden) {
				t.Errorf("%s matches no package, so it forbids nothing", pattern)
			}
			if i := slices.IndexFunc(linked, forbidden); i >= 0 {
				t.Errorf("%s must not link %s", packages, linked[i])
			}
		}
	}
}

func imports(t *testing.T, module, packages string) []string {
	t.Helper()
	return strings.Fields(runIn(t, filepath.Join(fixture.Root(), module), "go", "list", `-f={{join .Imports " "}}`, packages))
}

func TestTheReceiverImportsOnlyTheAgent(t *testing.T) {
	isOthers := func(path string) bool { return !strings.HasPrefix(path, version.Module+"/internal/") }
	internal := slices.DeleteFunc(imports(t, "otelstatsreceiver", "./..."), isOthers)
	fixture.Equal(t, "imports", internal, []string{version.Module + "/internal/agent"})
}

func TestProcessNamesNoRuntime(t *testing.T) {
	for _, path := range imports(t, ".", "./internal/source/process") {
		if _, name, isBelow := strings.Cut(path, "/source/runtimes/"); isBelow && name != "catalog" {
			t.Errorf("it imports %s", path)
		}
	}
}

// A hooked build compiles the wait engine into programs that have nothing else.
func TestWaitEngineNeedsOnlyTheStandardLibrary(t *testing.T) {
	const format = "-f={{if not .Standard}}{{.ImportPath}}{{end}}"
	for _, path := range dependencies(t, "./internal/wait/...", format) {
		if !strings.HasPrefix(path, version.Module+"/internal/wait") {
			t.Errorf("the engine links %s", path)
		}
	}
}

func TestRootModuleIsInstallable(t *testing.T) {
	if found := regexp.MustCompile(`(?m)^replace|go-deadlock|wazero|io/collector`).Find(fixture.Read(t, "../../../go.mod")); found != nil {
		t.Errorf("go.mod has %s", found)
	}
}
