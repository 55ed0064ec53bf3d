package compat

import (
	"go/ast"
	"go/parser"
	"go/token"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/otelstatsgo/otelstats-go/e2e/internal/harness"
	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
)

// timeEverything is added to the runtime's tests. Its request never ends, and every goroutine descends from it.
const timeEverything = `package runtime

func init() { otelstatsScheduler{}.Begin(new(otelstatsAccount), true) }

func IsTimed() bool { return getg().otelstatsClock != nil }
`

const checkTimed = `package runtime_test

import (
	"runtime"
	"testing"
)

func TestGoroutinesAreTimed(t *testing.T) {
	if !runtime.IsTimed() {
		t.Fatal("this goroutine has no clock")
	}
}
`

func runtimeSource(t *testing.T, toolchain string) string {
	return filepath.Join(strings.TrimSpace(fixture.Run(t, ".", "env", toolchain, "go", "env", "GOROOT")), "src", "runtime")
}

func TestTheRuntimesTestsPassWithEveryGoroutineTimed(t *testing.T) {
	otelstats := fixture.Build(t, "cmd/otelstats")
	for _, toolchain := range []string{"GOTOOLCHAIN=local", harness.NextGo} {
		t.Run(toolchain, func(t *testing.T) {
			// An overlay cannot add files to a toolchain in the module cache, but it can through a link.
			root, dir := filepath.Join(t.TempDir(), "go"), t.TempDir()
			harness.Run(t, "ln", "-s", filepath.Join(runtimeSource(t, toolchain), "..", ".."), root)
			source := filepath.Join(root, "src", "runtime")
			overlay := fixture.Overlay(t, map[string]string{
				source + "/timed_test.go":   fixture.Write(t, dir+"/timed_test.go", []byte(timeEverything)),
				source + "/istimed_test.go": fixture.Write(t, dir+"/istimed_test.go", []byte(checkTimed)),
			})
			skipped := append(testsThatBuild(t, source), "TestSizeof") // which finds the fields that g has gained
			out, err := harness.Try(dir, "GOTOOLCHAIN=local", "GOROOT="+root, "sh", "-c", `PATH=$GOROOT/bin:$PATH exec "$@"`, "sh",
				otelstats, "go", "test", overlay, "-short", "-v", "-count=1", "-vet=off", "-timeout=30m",
				"-skip=^("+strings.Join(skipped, "|")+")$", "runtime")
			if err != nil {
				t.Fatalf("%v\n%s", err, out)
			}
			fixture.Contains(t, out, "PASS: TestGoroutinesAreTimed")
			t.Logf("%d tests have passed", strings.Count(out, "\n--- PASS: "))
		})
	}
}

// testsThatBuild returns the tests that run the go command, directly or not. Their programs are not instrumented.
func testsThatBuild(t *testing.T, source string) []string {
	files, err := filepath.Glob(filepath.Join(source, "*_test.go"))
	fixture.Check(t, err)
	mentions := make(map[string][]string) // the functions in which a name occurs
	for _, path := range files {
		// The file may be in a newer Go than this test, and then the parser returns what it can.
		file, _ := parser.ParseFile(token.NewFileSet(), path, fixture.Read(t, path), parser.SkipObjectResolution|parser.AllErrors)
		for _, declaration := range file.Decls {
			if function, ok := declaration.(*ast.FuncDecl); ok && function.Recv == nil {
				for node := range ast.Preorder(function) {
					if name, ok := node.(*ast.Ident); ok {
						mentions[name.Name] = append(mentions[name.Name], function.Name.Name)
					}
				}
			}
		}
	}
	builds := make(map[string]bool)
	for next := []string{"GoToolPath", "GoTool", "MustHaveGoBuild", "MustHaveGoRun"}; len(next) > 0; next = next[1:] {
		if !builds[next[0]] {
			builds[next[0]], next = true, append(next, mentions[next[0]]...)
		}
	}
	return slices.Collect(maps.Keys(builds))
}

func TestAnUnknownSchedulerDisablesOnlyRequestTime(t *testing.T) {
	otelstats, dir := fixture.Build(t, "cmd/otelstats"), harness.NewHost(t, "bare")
	original := filepath.Join(runtimeSource(t, "GOTOOLCHAIN=local"), "coro.go")
	text := strings.Replace(string(fixture.Read(t, original)), "gogo(&gnext.sched)", "gogo(&(gnext.sched))", 1)
	changed := fixture.Write(t, filepath.Join(t.TempDir(), "coro.go"), []byte(text))
	notes := harness.RunIn(t, dir, otelstats, "go", "build", fixture.Overlay(t, map[string]string{original: changed}), "-o", "host")
	fixture.Equal(t, "lines from otelstats", strings.Count(notes, "otelstats: "), 1)
	fixture.Contains(t, notes, "spans have no request time attributes")
	fixture.Contains(t, harness.RunIn(t, dir, otelstats, "run", "--report", "--", "./host"), "main.cache.mu")
}
