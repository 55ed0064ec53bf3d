package otelstats_test

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/otelstatsgo/otelstats-go/internal/test/enginetest"
	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
	"github.com/otelstatsgo/otelstats-go/internal/test/plugintest"
	"github.com/otelstatsgo/otelstats-go/otelstats"
)

// unreadCopy returns the path of a copy of a fixture, since the plugins of one process read a file only once.
func unreadCopy(t *testing.T, pattern string) string {
	return fixture.Write(t, filepath.Join(t.TempDir(), "copy"), fixture.Read(t, fixture.Path(t, pattern)))
}

func TestUnusedOptionsHaveNoEffect(t *testing.T) {
	build := fixture.Build
	if otelstats.Hooked() {
		build = fixture.BuildInstrumented
	}
	program := build(t, "otelstats/testdata/unused")
	fixture.Equal(t, "output", fixture.Run(t, ".", program), "MemProfileRate 0\n")

	// A binary holds the name of each function in it, initializers included.
	readers := regexp.MustCompile(`otelstats-go/(internal/plugin/files(/\w+)?|` +
		`jitmetrics/(pystats|juliatrace|perfmap)|sampler/vernier)\.[\w(][\w(*).]*`)
	fixture.Equal(t, "functions of the readers", readers.FindAllString(string(fixture.Read(t, program)), 10), nil)
	self, err := os.Executable()
	fixture.Check(t, err)
	if !readers.Match(fixture.Read(t, self)) {
		t.Error("the pattern finds no reader in a program that calls WithFiles")
	}
}

func TestASecondPluginContinuesTheFiles(t *testing.T) {
	const statement = "#= 1.0 ms =# precompile(Tuple{A})\n"
	enginetest.Warnings(t)
	dir := t.TempDir()
	dump := fixture.Read(t, fixture.Path(t, "cpython/a-small/py_stats/*"))
	// run returns the compilations of Julia and CPython, and the spans, that a new plugin and provider get.
	run := func() []float64 {
		sdk := plugintest.Register(t, otelstats.WithFiles(dir))
		spans := sdk.Finish("jit.compile")
		spans = slices.DeleteFunc(spans, func(s enginetest.Span) bool { return s.Name() != "jit.compile" })
		points := sdk.Collect()
		return []float64{
			points.Value("jit.compilations", "jit.name=julia"),
			points.Value("jit.compilations", "jit.source=pystats"),
			float64(len(spans)),
		}
	}
	fixture.Write(t, filepath.Join(dir, "first"), dump)
	fixture.Write(t, filepath.Join(dir, "trace"), []byte(strings.Repeat(statement, 2)+statement[:20]))
	fixture.Equal(t, "the first plugin", run(), []float64{2, 4, 2})
	fixture.Equal(t, "with nothing new", run(), []float64{0, 0, 0})
	fixture.Write(t, filepath.Join(dir, "second"), dump)
	fixture.Write(t, filepath.Join(dir, "trace"), []byte(strings.Repeat(statement, 5)))
	fixture.Equal(t, "with a new dump and a longer trace", run(), []float64{3, 4, 3})
}

func TestHistogramsOfDumpsOutlastShutdown(t *testing.T) {
	sdk := plugintest.Register(t, otelstats.WithFiles(unreadCopy(t, "cpython/a-small/py_stats/*")))
	fixture.Check(t, sdk.Shutdown(t.Context()))
	fixture.Equal(t, "sizes", sdk.Collect().Count("jit.trace.size", "jit.source=pystats"), 4)
	later := plugintest.Register(t)
	fixture.Equal(t, "sizes in a later provider", later.Collect().Count("jit.trace.size", "jit.source=pystats"), 0)
}
