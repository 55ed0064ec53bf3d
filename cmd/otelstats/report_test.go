package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode"

	"github.com/otelstatsgo/otelstats-go/internal/agent/report"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/files/lines"
	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
	"github.com/otelstatsgo/otelstats-go/internal/test/otlptest"
)

// tables is a JSON report's rows, by table.
type tables map[string][]report.Row

func reportOf(t *testing.T, args ...string) tables {
	t.Helper()
	var r report.Report
	fixture.Check(t, json.Unmarshal([]byte(want(t, exitOK, append([]string{"report", "--format", "json"}, args...)).stdout), &r))
	return byID(r)
}

func byID(r report.Report) tables {
	all := make(tables)
	for _, table := range r.Tables {
		all[table.ID] = table.Rows
	}
	return all
}

// absent is the value of a row that the report lacks.
const absent = -1

func (ts tables) value(id, name string) int64 {
	for _, row := range ts[id] {
		if row.Name == name {
			return *row.Value
		}
	}
	return absent
}

func TestReportFormats(t *testing.T) {
	base, head := fixture.Path(t, "cpython/a-small/py_stats"), fixture.Path(t, "cpython/b-heavy/py_stats")
	mixed := []string{"report", "--top", "2", base, fixture.Path(t, "julia/DERIVED_fork_threads.txt"), fixture.Path(t, "ruby/wall_gvl.json.gz"), fixture.Path(t, "perfmaps/zjit.map")}
	fixture.Golden(t, "testdata/mixed.txt", []byte(want(t, exitOK, mixed).stdout))
	for format, file := range map[string]string{"markdown": "compared.md", "json": "compared.json"} {
		fixture.Golden(t, "testdata/"+file, []byte(want(t, exitOK, []string{"report", "--format", format, "--base", base, head}).stdout))
	}
}

func TestNamesStayText(t *testing.T) {
	dir := t.TempDir()
	fixture.Write(t, filepath.Join(dir, "trace"), []byte("#= 1.0 ms =# precompile(Tuple{M.var\"\x1b[2J\u009b\u202e|`<b>\n# x\xff\"})\n"))
	_ = os.WriteFile(filepath.Join(dir, "stray\x1b[2J\nname"), nil, 0o600) // where the system allows such a name
	for format := range report.Formats {
		r := want(t, exitOK, []string{"report", "--format", format, dir})
		if strings.ContainsFunc(r.stdout+r.stderr, func(c rune) bool { return c != '\n' && !unicode.IsGraphic(c) }) || strings.Contains(r.stdout, "\n# x") {
			t.Errorf("%s: %q", format, r.stdout+r.stderr)
		}
		if format == "markdown" {
			fixture.Contains(t, r.stdout, "| `` Tuple{M.var\"\\x1b[2J\\u009b\\u202e\\|`<b>\\n# x\ufffd\"} `` |")
		}
	}
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	for pattern, isLog := range map[string]bool{
		"cpython/a-small/py_stats/*": true, "cpython/e-stderr-twice/stderr.log": true, "cpython/g-json/pystats.json": false,
		"julia/v112_orders_stderr_mixed.txt": true, "julia/DERIVED_all_variants.txt": true, "perfmaps/zjit.map": false, "ruby/old_v1_0_1*leak.json": false,
	} {
		data := fixture.Read(t, fixture.Path(t, pattern))
		variants := fixture.Variants(data)
		if isLog {
			maps.Copy(variants, map[string][]byte{
				"Docker":             fixture.Prefixed(data, "2026-12-25T07:40:01.123456789Z "),
				"Compose in colour":  fixture.Prefixed(data, "\x1b[36mweb-1  | \x1b[0m"),
				"after a JSON line":  append([]byte(`{"meta":{"app":"x"}}`+"\n"), data...),
				"after a commit":     append([]byte("a1b2c3d 2026 build ok\n"), data...),
				"after a log field":  append([]byte(`{"log":"starting","level":"info"}`+"\n"), data...),
				"after a dated line": append([]byte("20261225 100357 starting\n"), data...),
				"journald":           fixture.Prefixed(data, "Dec 25 07:40:01 web1 python3[4242]: "),
			})
		}
		var pretty bytes.Buffer
		if json.Indent(&pretty, data, "", "  ") == nil {
			variants["pretty"] = pretty.Bytes()
		}
		if !isLog || !strings.HasPrefix(pattern, "cpython") {
			variants["no final newline"] = bytes.TrimRight(data, "\n")
		}
		clean := want(t, exitOK, []string{"report", fixture.Path(t, pattern)})
		for name, variant := range variants {
			r := invoke(bytes.NewReader(variant), "report", "-")
			fixture.Equal(t, pattern+", "+name, result{r.status, r.stdout, ""}, result{exitOK, clean.stdout, ""})
		}
	}
}

func TestBadFilesAreNamedAndTheRestIsRead(t *testing.T) {
	dump := fixture.Read(t, fixture.Path(t, "cpython/a-small/py_stats/*"))
	zeros := strings.Repeat("0", 40) + ".txt"
	for _, c := range []struct {
		name    string
		data    []byte
		status  int
		message string
	}{
		{"notes.txt", []byte("hello\n"), exitOK, "skipped"},
		{"photo.png", []byte("\x89PNG\r\n\x1a\n\x00\x00\x00\rIHDR"), exitOK, "binary file"},
		{"other.json", []byte(`{"meta": {"product": "Firefox"}}`), exitOK, "it is not a pystats dump, Julia compile trace, Vernier profile or perf map"},
		{"firefox.json", []byte(`{"meta": {"product": "Firefox", "a": "` + strings.Repeat("x", 9000) + `"}}`), exitOK, "not a Vernier profile"},
		{"fork.txt", dump, exitOK, "forked child"},
		{"old.txt", []byte("opcode[BINARY_SLICE].specializable : 1\nRare event (watched_globals_modification): 0\n"), exitOK, "no JIT memory lines"},
		{"plain.jl", []byte("precompile(Tuple{A})\n"), exitOK, "--trace-compile-timing"},
		{zeros, nil, exitFailed, "half-written"},
		{zeros, dump[:4096], exitFailed, "line 1: dump not counted: it is truncated at line"},
		{"cut.txt", dump[:len(dump)-1], exitFailed, "its last line has no newline"},
		{"cut.gz", fixture.Gzip(dump)[:500], exitFailed, "gzip data is truncated"},
		{"dump.zst", []byte("\x28\xb5\x2f\xfd...."), exitOK, "it is not a pystats dump"},
		{"by-hand.jl", []byte("precompile(Tuple{A})\nprecompile(f, (Int,))\n  precompile(g, ())\n"), exitOK, "2 statements in the form precompile(f, (types))"},
		{"split.log", []byte("2026-12-25T07:40:01.1Z stderr P #= 1.0 ms =# precompile(Tuple{A\n2026-12-25T07:40:01.1Z stderr F , B})\n"), exitFailed, "the container runtime has split this line"},
		{"bar.log", []byte(strings.Repeat("50%\r", lines.MaxLine/4+1) + "\nprecompile(Tuple{A})\n"), exitFailed, "line 1: too large: a line is over 16 MiB, and is skipped"},
		{"mac.txt", bytes.ReplaceAll(dump, []byte("\n"), []byte("\r")), exitFailed, "CR alone"},
		{"mac.map", []byte("7f00 10 a\r7f10 20 b\r"), exitFailed, "CR alone"},
		{"reordered.json", []byte(`{"_defines": {"a": "` + strings.Repeat("x", 9000) + `"}, "JIT code size": "7"}`), exitFailed, "which is not a count"},
		{"docker.log", []byte(`{"log":"precompile(Tuple{A})\n","stream":"stderr"}`), exitFailed, "docker logs"},
		{"torn.jl", fixture.Read(t, fixture.Path(t, "julia/v112_torn_stderr.txt")), exitFailed, "11 torn statements"},
	} {
		dir := t.TempDir()
		fixture.Write(t, filepath.Join(dir, "a-good"), dump)
		bad := fixture.Write(t, filepath.Join(dir, c.name), c.data)
		fixture.Contains(t, want(t, c.status, []string{"report", dir}, bad, c.message).stdout, "CPython JIT memory")
	}
	want(t, exitFailed, []string{"report", "main_test.go"}, "main_test.go: it is not a pystats dump")
	want(t, exitFailed, []string{"report", "missing"}, "missing")
	want(t, exitFailed, []string{"report", t.TempDir()}, "holds no files")
}

func TestPrefixesInsideMultiLineSignatures(t *testing.T) {
	const trace = "#= 1.0 ms =# precompile(Tuple{M.var\"a\nb\"})\n"
	clean := invoke(strings.NewReader(trace), "report", "-")
	for _, prefix := range []string{
		"2026-12-25T07:40:01.1Z stderr F ", "[  123.456789] host julia[12]: ", "Fri 2026-12-25 07:40:01 UTC host julia[12]: ",
		"1798177337.342488 host julia[12]: ", "[pod/web-1/app] ", "\x1b[36mweb-1  | \x1b[0m2026-12-25T07:40:01Z ",
	} {
		fixture.Equal(t, prefix, invoke(bytes.NewReader(fixture.Prefixed([]byte(trace), prefix)), "report", "-"), clean)
	}
}

func TestDumpsAndTracesInOneStream(t *testing.T) {
	var all []byte
	for _, pattern := range []string{"perfmaps/zjit.map", "cpython/a-small/py_stats/*", "julia/v112_orders_timed.txt", "cpython/b-heavy/py_stats/*", "julia/v112_nested_timed.txt"} {
		all = append(all, fixture.Read(t, fixture.Path(t, pattern))...)
	}
	r := reportOf(t, fixture.Write(t, filepath.Join(t.TempDir(), "all"), all))
	fixture.Equal(t, "entries, dumps and statements", []int64{r.value("perfmap.totals", "entries"), r.value("pystats.totals", "dumps"), r.value("julia.counts", "statements")}, []int64{3, 2, 71})
}

func TestMissingBaseGivesNoComparison(t *testing.T) {
	fixture.Equal(t, "output", want(t, exitFailed, []string{"report", "--base", "missing", fixture.Path(t, "perfmaps/zjit.map")}).stdout, "")
}

func TestFileNamedTwiceIsReadOnce(t *testing.T) {
	file := fixture.Path(t, "cpython/a-small/py_stats/*")
	fixture.Equal(t, "dumps", reportOf(t, file, filepath.Dir(file), file).value("pystats.totals", "dumps"), 1)
}

func TestLongLineLosesOnlyItself(t *testing.T) {
	const statement = "precompile(Tuple{A})\n"
	r := invoke(strings.NewReader(statement+strings.Repeat("x", lines.MaxLine+1)+"\n"+statement+statement), "report", "-")
	fixture.Equal(t, "status", r.status, exitFailed)
	fixture.Contains(t, r.stderr, "line 2: too large", "3 Julia statements")
}

// With quadratic time, this would take minutes.
func TestManyStatementsOnOneLine(t *testing.T) {
	const n = 200_000
	for _, statement := range []string{`#= 1.0 ms =# precompile(Tuple{A})\n`, `precompile(Tuple{Val{Symbol("a")}})\n`} {
		path := fixture.Write(t, filepath.Join(t.TempDir(), "one"), []byte(strings.Repeat(statement, n)+"\n"))
		fixture.Equal(t, "statements", reportOf(t, path).value("julia.counts", "statements"), n)
	}
}

func TestDocumentOverTheLimitIsRefusedByItsSize(t *testing.T) {
	path := fixture.Write(t, filepath.Join(t.TempDir(), "big.json"), []byte(`{"meta": {"product": "Ruby/Vernier"`))
	fixture.Check(t, os.Truncate(path, lines.MaxSize+1))
	want(t, exitFailed, []string{"report", path}, "too large: a Vernier profile may have 1 GiB at most")
}

func TestLatestRetainedProfileOfAProcessCounts(t *testing.T) {
	dir := t.TempDir()
	for name, c := range map[string][3]int{"a": {7, 3000, 100}, "b": {7, 1000, 20}, "c": {8, 2000, 3}} {
		const profile = `{"meta": {"product": "Ruby/Vernier", "startTime": %[2]d},
			"threads": [{"pid": %[1]d, "samples": {"stack": [null], "weight": [%[3]d], "weightType": "bytes"}}]}`
		fixture.Write(t, filepath.Join(dir, name), fmt.Appendf(nil, profile, c[0], c[1], c[2]))
	}
	fixture.Equal(t, "in the report", reportOf(t, dir).value("vernier.totals", "retained bytes"), 103)
	server := otlptest.Start(t, otlptest.Config{})
	want(t, exitOK, []string{"export", dir})
	fixture.Equal(t, "in the export", server.Value("alloc.site.retained"), 103)
}

func TestPerfMapsNeedMoreThanAFirstLine(t *testing.T) {
	for text, entries := range map[string]int64{
		"a1b2c3d 2026 build ok\n":                          absent,
		"a1b2c3d 2026 build ok\nall done\n":                absent,
		"a1b2c3d4 2026 build ok\na1b2c3d4 2026 tests ok\n": absent,
		"a1b2c3d add a flag\n9f8e7d6 add a test\n":         absent,
		"20261225 100357 starting\n":                       absent,
		"7f00 10\n7f10 20 b\n":                             2,
		"7f0000001000 20 f\n":                              1,
		"1000 20 JS:*f\n":                                  1,
	} {
		var r report.Report
		fixture.Check(t, json.Unmarshal([]byte(invoke(strings.NewReader(text), "report", "--format", "json", "-").stdout), &r))
		fixture.Equal(t, text, byID(r).value("perfmap.totals", "entries"), entries)
	}
	path := fixture.Write(t, filepath.Join(t.TempDir(), "jit"), []byte("1000 20 f\n"))
	fixture.Equal(t, "with the flag", reportOf(t, "--input-format", "perfmap", path).value("perfmap.totals", "entries"), 1)
	want(t, exitUsage, []string{"report", "--input-format", "jfr", path}, "one of pystats, julia, vernier, perfmap")
}

// FuzzReport covers recognition, and the hand-over between formats.
func FuzzReport(f *testing.F) {
	f.Add([]byte("7f00 10 a\n#= 1.0 ms =# precompile(Tuple{A})\nopcode[BINARY_SLICE].specializable : 1\nTrace length[4]: 1\nRare event (watched_globals_modification): 0\n{}\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		r := invoke(bytes.NewReader(data), "report", "--format", "json", "-")
		if !json.Valid([]byte(r.stdout)) || r.status != exitOK && r.stderr == "" {
			t.Errorf("got %+v", r)
		}
	})
}

func TestReportSaysWhenItHasNothing(t *testing.T) {
	empty := fixture.Write(t, filepath.Join(t.TempDir(), "perf-1.map"), []byte("7f0000001000 b py::f:/app.py\n"))
	full := fixture.Write(t, filepath.Join(t.TempDir(), "perf-2.map"), []byte("7f0000001000 b JS:f\n"))
	for _, args := range [][]string{{empty}, {"--format=json", "--base", empty, full}} {
		c := fixture.NewCommand(t, append([]string{fixture.Build(t, "cmd/otelstats"), "report"}, args...)...).Launch()
		fixture.Equal(t, "status", c.Status(), exitFailed)
		fixture.Contains(t, c.Printed(), "nothing to report in "+empty)
	}
}
