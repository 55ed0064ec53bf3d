package runtimes

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/otelstatsgo/otelstats-go/e2e/internal/harness"
	"github.com/otelstatsgo/otelstats-go/e2e/internal/monitor"
	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
	"github.com/otelstatsgo/otelstats-go/internal/test/otlptest"
)

// runTool runs one of the JDK's tools, and returns the numbers in the pattern's groups, summed over its matches.
func runTool(t *testing.T, pattern string, command ...string) []float64 {
	t.Helper()
	out, err := exec.Command(command[0], command[1:]...).CombinedOutput()
	matches := regexp.MustCompile(pattern).FindAllStringSubmatch(string(out), -1)
	if err != nil || matches == nil {
		t.Fatalf("%v: %v\n%s", command, err, out)
	}
	sums := make([]float64, len(matches[0])-1)
	for _, match := range matches {
		for i, group := range match[1:] {
			n, err := strconv.ParseFloat(group, 64)
			fixture.Check(t, err)
			sums[i] += n
		}
	}
	return sums
}

func TestJVM(t *testing.T) {
	otelstats := fixture.Build(t, "cmd/otelstats")
	for _, jdk := range []string{"jdk17", "jdk25"} {
		for mode, flags := range map[string][]string{
			"healthy": nil, "full": harness.FillsItsCache,
			"interpreted": {"-Xint"}, "at level 0": {"-XX:TieredStopAtLevel=0"}, "without a compiler": {"-XX:-UseCompiler"},
		} {
			if jdk == "jdk17" && mode == "full" { // See FillsItsCache.
				continue
			}
			isOff := mode != "healthy" && mode != "full"
			t.Run(jdk+" "+mode, func(t *testing.T) {
				command := append([]string{harness.RuntimePath(t, jdk+"/bin/java")}, flags...)
				g := monitor.Start(t, otelstats, append(command, "../testdata/Hot.java")...)
				attr, _ := g.Ready()
				pid := strings.TrimPrefix(attr, "process.pid=")
				ours := func(metric string) float64 { return g.Value(metric, attr, "jit.name=jvm", "jit.source=hotspot") }

				// The compilers continue for a while after the loop, so the two values are compared until they agree.
				const heaps = 3
				var cache []float64
				fixture.Eventually(t, "the values of jcmd", func() bool {
					cache = runTool(t, `(?m)^Code(?:Heap '.*'|Cache): size=(\d+)Kb,? used=(\d+)Kb max_used`, harness.RuntimePath(t, jdk+"/bin/jcmd"), pid, "Compiler.codecache")
					kilobytes := g.Fresh("jit.memory.usage", attr, "jit.source=hotspot") / 1024
					return kilobytes >= cache[1] && kilobytes < cache[1]+heaps // jcmd rounds each down
				})
				fixture.Equal(t, "limit", ours("jit.memory.limit"), cache[0]*1024)
				fixture.Equal(t, "nearly full", ours("jit.memory.usage") > 0.9*ours("jit.memory.limit"), mode == "full")
				fixture.Equal(t, "enabled", ours("jit.enabled"), map[bool]float64{true: 1}[!isOff])
				if isOff {
					fixture.Equal(t, "full", ours("jit.full"), otlptest.Absent)
					fixture.Equal(t, "compilations", ours("jit.compilations"), otlptest.Absent)
				} else {
					fixture.Equal(t, "full", ours("jit.full") == 1, mode == "full")
					var counts []float64
					fixture.Eventually(t, "the values of jstat", func() bool {
						counts = runTool(t, `(?m)^ *(\d+) +(\d+) +\d+ +([\d.]+) `, harness.RuntimePath(t, jdk+"/bin/jstat"), "-compiler", pid)
						return g.Fresh("jit.compilations", attr) == counts[0]
					})
					fixture.Equal(t, "failures", ours("jit.compile.failures"), counts[1])
					fixture.Near(t, "compile time", ours("jit.compile.time"), counts[2], 0.006)
				}
				fixture.Contains(t, g.Finish(), "code cache limit")
			})
		}
	}
}

// Without ptrace access, a JVM's limit comes from its mappings. A root path without the mem file simulates that.
func TestJVMLimitFromMappings(t *testing.T) {
	otelstats := fixture.Build(t, "cmd/otelstats")
	for _, jdk := range []string{"jdk17", "jdk25"} {
		g := monitor.Start(t, otelstats, harness.RuntimePath(t, jdk+"/bin/java"), "../testdata/Hot.java")
		pid := g.ReadyWords()[0]
		limit := g.Fresh("jit.memory.limit")
		root := t.TempDir()
		fixture.Check(t, os.MkdirAll(filepath.Join(root, "proc", pid), 0o700))
		for _, name := range []string{"stat", "maps", "cmdline", "root"} {
			fixture.Check(t, os.Symlink(filepath.Join("/proc", pid, name), filepath.Join(root, "proc", pid, name)))
		}
		fixture.Check(t, os.Symlink("java", filepath.Join(root, "proc", pid, "exe")))
		got := monitor.StartCollector(t, "grpc")
		harness.Background(t, otelstats, "attach", "--all", "--root-path", root, "--interval", "100ms")
		fixture.Eventually(t, "the limit", func() bool { return got.Value("jit.memory.limit") == limit })
		fixture.Equal(t, "usage", got.Value("jit.memory.usage", "jit.source=hotspot"), otlptest.Absent)
		g.Finish()
	}
}

func TestJVMWithoutCounters(t *testing.T) {
	otelstats := fixture.Build(t, "cmd/otelstats")
	for _, jdk := range []string{"jdk17", "jdk25"} {
		for flags, want := range map[string][]float64{
			"-Xint": {0, otlptest.Absent}, "-XX:-UseCompiler": {0, otlptest.Absent}, "-XX:TieredStopAtLevel=0": {0, otlptest.Absent},
			"-Xmixed": {1, 0}, strings.Join(harness.FillsItsCache, " "): {1, 1},
		} {
			if jdk == "jdk17" && strings.HasPrefix(flags, "-Xcomp") { // See FillsItsCache.
				continue
			}
			command := append([]string{harness.RuntimePath(t, jdk+"/bin/java"), "-XX:-UsePerfData"}, strings.Fields(flags)...)
			g := monitor.Start(t, otelstats, append(command, "../testdata/Hot.java")...)
			g.Ready()
			fixture.Equal(t, jdk+" "+flags, []float64{g.Fresh("jit.enabled"), g.Value("jit.full")}, want)
			fixture.Equal(t, "messages", strings.Count(g.Finish(), "start it without that option"), 1)
		}
	}
}

func TestOlderJDKs(t *testing.T) {
	otelstats, classes := fixture.Build(t, "cmd/otelstats"), harness.Compiled(t, "jdk8", "Pools")
	for _, jdk := range []string{"jdk8", "jdk11"} {
		g := monitor.Start(t, otelstats, harness.RuntimePath(t, jdk+"/bin/java"), "-Xbatch", "-cp", classes, "Pools")
		pid, own := g.Ready()
		fixture.Near(t, jdk, g.Fresh("jit.memory.usage", pid, "jit.source=hotspot"), own[0], own[0]/10)
		fixture.Equal(t, "full", g.Value("jit.full"), 0)
		fixture.Equal(t, "runtime", g.Resource()["process.runtime.name"], "OpenJDK Runtime Environment")
		g.Finish()
	}
}

func TestJVMWithAReadOnlyTmp(t *testing.T) {
	g := monitor.Start(t, fixture.Build(t, "cmd/otelstats"), "unshare", "--map-root-user", "--mount",
		"sh", "-c", `mount -t tmpfs -o ro tmpfs /tmp && exec "$0" ../testdata/Hot.java`, harness.RuntimePath(t, "jdk25/bin/java"))
	maps := fixture.Read(t, "/proc/"+g.ReadyWords()[0]+"/maps")
	fixture.Equal(t, "has a counters file", strings.Contains(string(maps), "hsperfdata"), false)
	fixture.Equal(t, "has compilations", g.Fresh("jit.compilations") > 0, true)
	fixture.Contains(t, g.Resource()["process.runtime.version"], "25.")
	g.Finish()
}

func TestJVMThatKeepsFlushingItsCodeCache(t *testing.T) {
	g := monitor.Start(t, fixture.Build(t, "cmd/otelstats"), harness.Thrashing(t)...)
	g.Ready()
	fixture.Contains(t, g.Finish(), "keeps flushing its code cache")
}

func TestJVMWhoseCountersAreDamaged(t *testing.T) {
	g := monitor.Start(t, fixture.Build(t, "cmd/otelstats"), harness.RuntimePath(t, "jdk25/bin/java"), "../testdata/Hot.java")
	maps := fixture.Read(t, "/proc/"+g.ReadyWords()[0]+"/maps")
	path := regexp.MustCompile(`/.*hsperfdata_.*`).Find(maps)
	file, err := os.OpenFile(string(path), os.O_WRONLY, 0)
	fixture.Check(t, err)
	defer file.Close()

	fixture.Check(t, os.Remove(string(path)))
	fixture.Write(t, string(path), []byte("another's"))
	defer os.Remove(string(path))
	if g.Fresh("jit.compilations") == 0 {
		t.Error("the counters went with their file")
	}

	_, err = file.WriteString("garbage")
	fixture.Check(t, err)
	g.Fresh("otelstats.errors", "otelstats.source=hotspot")
	exports := len(g.History("jit.compilations"))
	g.Fresh("jit.memory.usage", "jit.source=hotspot")
	fixture.Equal(t, "exports of the counters", len(g.History("jit.compilations")), exports)
	fixture.Equal(t, "messages", strings.Count(g.Finish(), "has been overwritten"), 1)
}

func TestJVMNamesItself(t *testing.T) {
	t.Setenv("JAVA_TOOL_OPTIONS", `-Dotel.service.name=first -Dotel.resource.attributes="team=a b" -Dpassword=s3cret`)
	g := monitor.Start(t, fixture.Build(t, "cmd/otelstats"), harness.RuntimePath(t, "jdk25/bin/java"),
		"-Dotel.service.name=payments", "../testdata/Hot.java", "-Dotel.service.name=an argument")
	g.Ready()
	if resource := g.Resource(); !resource.Has("service.name=payments", "team=a b") || strings.Contains(fmt.Sprint(resource), "s3cret") {
		t.Errorf("the resource is %v", resource)
	}
	g.Finish()
}
