package project

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.opentelemetry.io/otel/attribute"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/schema"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/version"
	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
)

// The page's prose is written by hand. The table under each of these headings comes from the schema.
func TestSignalReferenceIsCurrent(t *testing.T) {
	const path = "../../../docs/signals.md"
	fixture.Contains(t, readText(t, path), "`"+schema.Scope+"`")
	checkTables(t, path, signalRows())
}

func readText(t *testing.T, path string) string {
	return strings.ReplaceAll(string(fixture.Read(t, path)), "\r\n", "\n")
}

// checkTables compares the first table under each heading with the given rows. Headings are patterns.
func checkTables(t *testing.T, path string, tables map[string]string) {
	page := readText(t, path)
	for heading, rows := range tables {
		table := regexp.MustCompile(`(?m)^## ` + heading + `\n(?:(?:[^#|\n].*)?\n)*\|.*\n\|-.*\n((?:\|.*\n)*)`).FindStringSubmatchIndex(page)
		if table == nil {
			t.Fatalf("%s has no table under %q", path, heading)
		}
		page = page[:table[2]] + rows + page[table[3]:]
	}
	fixture.Golden(t, path, []byte(page))
}

// signalRows returns the rows of each table, by a pattern for its heading.
func signalRows() map[string]string {
	keys := func(keys []attribute.Key) (list string) {
		for _, key := range keys {
			list += ", `" + string(key) + "`"
		}
		return strings.TrimPrefix(list, ", ")
	}
	rows := make(map[string]string)
	for _, m := range schema.Metrics {
		const row = "| `%s` | %s | `%s` | %s | %s |\n"
		rows["Metrics"] += fmt.Sprintf(row, m.Name, m.Kind, m.Unit, m.Description, keys(m.Attributes))
	}
	for _, s := range schema.Spans {
		rows["Spans"] += fmt.Sprintf("| `%s` | %s | %s |\n", s.Name, s.Description, keys(s.Attributes))
	}
	for _, a := range schema.Attributes {
		rows["Attributes"] += fmt.Sprintf("| `%s` | %s |\n", a.Key, a.Description)
	}
	for _, a := range schema.ResourceAttributes {
		rows["The resource of .*"] += fmt.Sprintf("| `%s` | %s |\n", a.Key, a.Description)
	}
	return rows
}

var readme = filepath.FromSlash("../../../README.md")

func pages(t *testing.T) []string {
	docs, err := filepath.Glob("../../../docs/*.md")
	fixture.Check(t, err)
	top, err := filepath.Glob("../../../*.md")
	fixture.Check(t, err)
	return append(append(docs, top...), "../../../examples/collector/README.md", "../../../otelstatsreceiver/README.md")
}

func TestLinksLeadSomewhere(t *testing.T) {
	for _, page := range pages(t) {
		for _, m := range regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`).FindAllStringSubmatch(string(fixture.Read(t, page)), -1) {
			target := filepath.Join(filepath.Dir(page), m[1])
			if m[1] == "" {
				target = page
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s: %v", page, err)
			} else if m[2] != "" && !slices.Contains(anchors(t, target), m[2]) {
				t.Errorf("%s: %s has no anchor %q", page, target, m[2])
			}
		}
	}
}

// anchors returns those that GitHub gives a page's headings.
func anchors(t *testing.T, page string) (list []string) {
	punctuation := regexp.MustCompile(`[^\w -]`)
	for _, m := range regexp.MustCompile(`(?m)^#+ (.*)$`).FindAllStringSubmatch(readText(t, page), -1) {
		list = append(list, strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(m[1]), ""), " ", "-"))
	}
	return list
}

// snippetImports gives each snippet the packages that it names.
var snippetImports = map[string]string{
	"context": "context", "log": "log", "os": "os", "time": "time", "otel": "go.opentelemetry.io/otel",
	"trace": "go.opentelemetry.io/otel/trace", "sdkmetric": "go.opentelemetry.io/otel/sdk/metric",
	"otelstats": version.Module + "/otelstats", "lockwait": version.Module + "/lockwait",
	"jitmetrics": version.Module + "/jitmetrics", "sampler": version.Module + "/sampler",
	"otelwazero": version.Module + "/otelwazero", "wazero": "github.com/tetratelabs/wazero",
	"attribute": "go.opentelemetry.io/otel/attribute",
}

var goBlock = regexp.MustCompile("(?s)```go\r?\n(.*?)```")

// snippetFile completes a snippet, which is the body of a function unless a line starts with a declaration.
func snippetFile(snippet string) string {
	code, imports := regexp.MustCompile(`(?m)^import .*$`).ReplaceAllString(snippet, ""), ""
	if !regexp.MustCompile(`(?m)^(func|type) `).MatchString(code) {
		code = "func _(ctx context.Context, exporter sdkmetric.Exporter, tp trace.TracerProvider) {\n" + code + "}"
	}
	for name, path := range snippetImports {
		if regexp.MustCompile(`\b` + name + `\.[A-Z]`).MatchString(regexp.MustCompile(`//.*`).ReplaceAllString(code, "")) {
			imports += fmt.Sprintf("import %s %q\n", name, path)
		}
	}
	return "package p\n" + imports + code
}

func TestGoSnippetsCompile(t *testing.T) {
	dir, overlay := t.TempDir(), make(map[string]string)
	packages := make(map[string][]string) // by the directory of their module
	for _, page := range pages(t) {
		for _, m := range goBlock.FindAllStringSubmatch(string(fixture.Read(t, page)), -1) {
			if filepath.Base(page) == "recipes.md" || page == readme {
				continue // These are excerpts of programs, and have tests of their own.
			}
			module := fixture.Root()
			if strings.Contains(m[1], "otelwazero.") {
				module = filepath.Join(module, "otelwazero")
			}
			// An overlay makes each snippet a package of that module, so that one command builds them all.
			pkg := fmt.Sprintf("./snippets/%s%d", filepath.Base(page), len(overlay))
			source := fixture.Write(t, filepath.Join(dir, pkg, "snippet.go"), []byte(snippetFile(m[1])))
			overlay[filepath.Join(module, pkg, "snippet.go")] = source
			packages[module] = append(packages[module], pkg)
		}
	}
	if len(overlay) < 5 {
		t.Errorf("found only %d snippets", len(overlay))
	}
	for module, list := range packages {
		fixture.Run(t, module, append([]string{"go", "build", fixture.Overlay(t, overlay)}, list...)...)
	}
}

// The recipes need dependencies that the root module lacks, so they run in the module e2e.
func TestRecipesAreTested(t *testing.T) {
	tests := readText(t, "../../../e2e/collector/recipes_test.go")
	recipes := regexp.MustCompile("(?s)```(?:go|yaml)\n(.*?)```").FindAllStringSubmatch(readText(t, "../../../docs/recipes.md"), -1)
	if len(recipes) == 0 {
		t.Fatal("found no recipe")
	}
	for _, recipe := range recipes {
		if !strings.Contains(tests, recipe[1]) {
			t.Errorf("recipes_test.go lacks this recipe:\n%s", recipe[1])
		}
	}
}

func TestTheReadmeQuotesTheQuickstart(t *testing.T) {
	unindented := strings.ReplaceAll(readText(t, "../../../examples/quickstart/main.go"), "\n\t", "\n")
	fixture.Contains(t, unindented, goBlock.FindStringSubmatch(readText(t, readme))[1])
}
