package launch

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
)

// fakeJulias puts stand-ins on the PATH. "new" accepts the timing flag, as Julia 1.12 does, and "old" refuses it.
// "other" cannot reach our directory. "limited" first sets the limit in $LIMIT.
func fakeJulias(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("run needs Linux")
	}
	const loadImage = `case $1 in +*) shift; esac; case $1 in -J*) realpath "${1#-J}"; exit 1; esac; `
	dir := t.TempDir()
	for name, script := range map[string]string{
		"new": loadImage, "old": loadImage + "exit 1", "other": `echo "$1"`, "limited": "ulimit $LIMIT; " + loadImage,
	} {
		fixture.Check(t, os.WriteFile(filepath.Join(dir, name), []byte("#!/bin/sh\n"+script), 0o700))
	}
	t.Setenv("PATH", dir+":"+os.Getenv("PATH"))
}

func TestWhatCouldHarmJuliaIsOmitted(t *testing.T) {
	fakeJulias(t)
	_, err := Prepare(t.Context(), []string{"other"}, 0, true)
	fixture.Contains(t, fmt.Sprint(err), "cannot reach")
	for limit, want := range map[string]string{
		"-Sn 1000":   "trace true, probe true, dump true",
		"-Sn 100":    "ulimit -n",
		"-f 100000":  "trace false, probe true, dump false",
		"-f 100":     "trace false, probe false, dump false",
		"-v 4000000": "trace true, probe false, dump false",
	} {
		t.Setenv("LIMIT", limit)
		l, err := Prepare(t.Context(), []string{"limited"}, 0, true)
		if err != nil {
			fixture.Contains(t, err.Error(), want)
			continue
		}
		got := fmt.Sprintf("trace %t, probe %t, dump %t", l.TraceFile != "", l.probe != nil, l.Variables != nil)
		fixture.Equal(t, limit, got, want)
		fixture.Equal(t, "has a message", len(l.Notes) > 0, strings.Contains(want, "false"))
		fixture.Check(t, l.Close())
	}
}

func TestPrepare(t *testing.T) {
	fakeJulias(t)
	for command, want := range map[string]string{
		"new app.jl":                                  "new --trace-compile=DIR/trace.jl --trace-compile-timing --load=DIR/load.jl app.jl",
		"old +1.10 app.jl":                            "old +1.10 --trace-compile=DIR/trace.jl --load=DIR/load.jl app.jl",
		"old -t 4 --trace-compile own.jl app.jl":      "old --load=DIR/load.jl -t 4 --trace-compile own.jl app.jl",
		"old -qp2 app.jl":                             "old --trace-compile=DIR/trace.jl -qp2 app.jl",
		"old -e -p2":                                  "old --trace-compile=DIR/trace.jl --load=DIR/load.jl -e -p2",
		"old -O 1 -p 1":                               "old --trace-compile=DIR/trace.jl -O 1 -p 1",
		"old -g 1 --trace-compile=own.jl":             "old --load=DIR/load.jl -g 1 --trace-compile=own.jl",
		"new --proc 2 app.jl":                         "new --proc 2 app.jl",
		"new --version":                               "new --version",
		"old app.jl --trace-compile=its":              "old --trace-compile=DIR/trace.jl --load=DIR/load.jl app.jl --trace-compile=its",
		"new --trace-compile=stderr --machine-file m": "new --trace-compile=stderr --machine-file m",
	} {
		l, err := Prepare(t.Context(), strings.Fields(command), 0, true)
		fixture.Check(t, err)
		fixture.Equal(t, command, strings.ReplaceAll(strings.Join(l.Command, " "), l.dir, "DIR"), want)
		info, err := os.Stat(l.dir)
		fixture.Check(t, err)
		fixture.Equal(t, "mode", info.Mode().Perm(), 0o700)
		fixture.Check(t, l.Close())
		left, _ := filepath.Glob(l.dir)
		fixture.Equal(t, "left behind", len(left), 0)
	}
}
