package project

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/version"
	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
)

// layout lists the subdirectories that hold Go code. docs/architecture.md says what each is for.
var layout = map[string]string{
	".":               "benchmarks cmd e2e examples internal jitmetrics lockwait otelstats otelstatsreceiver otelwazero sampler",
	"cmd":             "otelstats",
	"examples":        "collector quickstart",
	"internal":        "agent gobuild plugin test",
	"internal/agent":  "child gowaits peek process report runtimes waitsampler",
	"internal/plugin": "callsite emit export files goruntime mappings metrics requesttime schema text version wait waitotel wiring",
}

func TestLayout(t *testing.T) {
	for parent, want := range layout {
		entries, err := os.ReadDir(filepath.Join(fixture.Root(), parent))
		fixture.Check(t, err)
		var got []string
		for _, entry := range entries {
			if entry.IsDir() && holdsGo(t, filepath.Join(fixture.Root(), parent, entry.Name())) {
				got = append(got, entry.Name())
			}
		}
		fixture.Equal(t, "the directories in "+parent, got, strings.Fields(want))
	}
}

// holdsGo reports whether there is Go code at or below dir, other than test data and build output.
func holdsGo(t *testing.T, dir string) (found bool) {
	fixture.Check(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		name := entry.Name()
		if entry.IsDir() && (name == "testdata" || name == "bin" || strings.HasPrefix(name, ".")) {
			return fs.SkipDir
		}
		found = found || filepath.Ext(path) == ".go"
		return nil
	}))
	return found
}

// Patterns match import paths, in which "./" stands for this module.
var (
	exporters = []string{"otel/exporters", "grpc", "protobuf"}
	command   = []string{"cobra", "^./internal/agent", "^./internal/gobuild"}
	tests     = []string{"^testing$", "^./internal/test/"}
	heavy     = slices.Concat(exporters, command, []string{"otel/sdk", "^./otelstats$"})
	formats   = []string{"^./jitmetrics/", "^./sampler/"}
)

var importRules = []struct {
	reason    string
	packages  string // as arguments of go list
	forbidden []string
}{
	// The three products.
	{"the plugin stands alone", "./internal/plugin/...", command},
	{"instrumentation does not know the agent", "./internal/gobuild/...", []string{"cobra", "^./internal/agent"}},
	{"the agent does not know instrumentation", "./internal/agent/...", []string{"cobra", "^./internal/gobuild"}},

	// What users link.
	{
		"the readers need no OpenTelemetry",
		"./jitmetrics/pystats ./jitmetrics/juliatrace ./jitmetrics/perfmap ./jitmetrics/procmaps ./sampler/vernier",
		slices.Concat(heavy, []string{"opentelemetry"}),
	},
	{"recording needs only the API", "./jitmetrics ./lockwait ./sampler", heavy},
	{"only sample buffers write profiles", "./jitmetrics ./lockwait", []string{"google/pprof"}},
	{"the library does not link the command", "./otelstats", command},
	{"no product links test code", "./otelstats ./cmd/otelstats", tests},
	{"the Collector has its own output", "./internal/agent", []string{"otel/exporters", "^./internal/agent/report$"}},

	// An instrumented test compiles all of its dependencies again.
	{
		"the engine's tests stay quick to build",
		"-test ./lockwait ./internal/plugin/wait/... ./internal/plugin/goruntime", exporters,
	},

	// Within a product.
	{
		"reading lines knows no format",
		"./internal/plugin/files/lines", slices.Concat(formats, []string{"^./internal/plugin/files$"}),
	},
	{"following knows no format", "./internal/plugin/files/tail", slices.Concat(formats, []string{"opentelemetry"})},
	{"runtimes do not know their caller", "./internal/agent/runtimes/...", []string{"^./internal/agent/process$"}},
	{"the order of shutdown is plain Go", "./internal/plugin/export/shutdown", []string{"opentelemetry"}},
}

// list runs "go list" in a module of the checkout. In the import paths that it returns, "./" stands for the root.
func list(t *testing.T, module string, args ...string) []string {
	t.Helper()
	out := fixture.Run(t, filepath.Join(fixture.Root(), module), append([]string{"go", "list"}, args...)...)
	return strings.Fields(strings.ReplaceAll(out, version.Module+"/", "./"))
}

func dependencies(t *testing.T, args string) []string {
	t.Helper()
	return list(t, ".", append([]string{"-deps"}, strings.Fields(args)...)...)
}

func imports(t *testing.T, module, packages string) []string {
	t.Helper()
	return list(t, module, `-f={{join .Imports " "}}`, packages)
}

func TestImportRules(t *testing.T) {
	everything := dependencies(t, "./...")
	for _, rule := range importRules {
		linked := dependencies(t, rule.packages)
		for _, pattern := range rule.forbidden {
			isForbidden := regexp.MustCompile(pattern).MatchString
			if !slices.ContainsFunc(everything, isForbidden) {
				t.Errorf("%s matches no package, so it forbids nothing", pattern)
			}
			if i := slices.IndexFunc(linked, isForbidden); i >= 0 {
				t.Errorf("%s must not link %s: %s", rule.packages, linked[i], rule.reason)
			}
		}
	}
}

func TestTheReceiverImportsOnlyTheAgent(t *testing.T) {
	isOthers := func(path string) bool { return !strings.HasPrefix(path, "./internal/") }
	internal := slices.DeleteFunc(imports(t, "otelstatsreceiver", "./..."), isOthers)
	fixture.Equal(t, "imports", slices.Compact(internal), []string{"./internal/agent"})
}

// A JIT host gets no SDK or exporter from otelwazero, which uses the public API as any other adapter would.
func TestOtelwazeroImportsOnlyJITMetrics(t *testing.T) {
	isOthers := func(path string) bool { return !strings.HasPrefix(path, "./") }
	fixture.Equal(t, "imports", slices.DeleteFunc(imports(t, "otelwazero", "./..."), isOthers), []string{"./jitmetrics"})
	isHeavy := regexp.MustCompile(strings.Join(heavy, "|")).MatchString
	for _, path := range list(t, "otelwazero", "-deps", "./...") {
		if isHeavy(path) {
			t.Errorf("it links %s", path)
		}
	}
}

func TestProcessNamesNoRuntime(t *testing.T) {
	for _, path := range imports(t, ".", "./internal/agent/process") {
		if _, name, isBelow := strings.Cut(path, "/agent/runtimes/"); isBelow && name != "catalog" {
			t.Errorf("it imports %s", path)
		}
	}
}

// An instrumented build compiles the wait engine into programs that have nothing else.
func TestWaitEngineNeedsOnlyTheStandardLibrary(t *testing.T) {
	const format = "-f={{if not .Standard}}{{.ImportPath}}{{end}}"
	for _, path := range list(t, ".", "-deps", format, "./internal/plugin/wait/...") {
		if !regexp.MustCompile(`^./internal/plugin/(wait|callsite)(/|$)`).MatchString(path) {
			t.Errorf("the engine links %s", path)
		}
	}
}

func TestRootModuleIsInstallable(t *testing.T) {
	if found := regexp.MustCompile(`(?m)^replace|go-deadlock|wazero|io/collector`).Find(fixture.Read(t, "../../../go.mod")); found != nil {
		t.Errorf("go.mod has %s", found)
	}
}
