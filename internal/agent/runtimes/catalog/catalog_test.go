package catalog

import (
	"strings"
	"testing"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/mappings"
	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
)

func TestRecognize(t *testing.T) {
	for files, want := range map[string]string{
		"python3.14 libjvm.so":                 "cpython",
		"uwsgi libc.so.6 libpython3.14.so.1.0": "cpython",
		"pwsh libcoreclr.so":                   "dotnet",
		"beam.smp":                             "erlang",
		"pypy3.11":                             "pypy",
		"luajit-2.1.1744318430":                "luajit",
		"nginx libluajit-5.1.so.2":             "luajit",
		"vim libpython3.14.so libruby.so.4.0":  "unknown",
		"sh libc.so.6":                         "unknown",
	} {
		names := strings.Fields(files)
		var list mappings.List
		for _, library := range names[1:] {
			list = append(list, mappings.Mapping{Executable: true, Path: "/usr/lib/" + library})
		}
		fixture.Equal(t, files, Recognize(names[0], list).Name, want)
	}
}
