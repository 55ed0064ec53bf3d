package report

import (
	"fmt"
	"strings"
	"testing"

	"github.com/otelstatsgo/otelstats-go/internal/agent/process"
	"github.com/otelstatsgo/otelstats-go/internal/agent/runtimes"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/schema"
	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
)

func TestNamesStayTextAndEachThrashingServiceHasANote(t *testing.T) {
	jvm := func(pid int, used, compiled float64) process.Record {
		r := process.Record{PID: pid, Process: fmt.Sprintf("<b>java\x1b (pid %d)", pid), Service: "[shop](//x)"}
		r.Latest.Add(schema.JITLimit, 1000)
		r.Latest.Add(schema.JITAllocated, compiled)
		r.Fullest.Add(schema.JITUsage, used)
		return r
	}
	r := Processes([]process.Record{jvm(1, 900, 900), jvm(2, 600, 3000), jvm(3, 500, 4000)}, 0, 10).Top(10)
	markdown := string(r.Markdown())
	fixture.Contains(t, markdown, "## `<b>java\\x1b (pid 1) of [shop](//x)`\n", "\nProcess 2 keeps flushing", "3.0 times")
	fixture.Equal(t, "notes on flushing", strings.Count(markdown, "keeps flushing"), 1)
	for name, render := range Formats {
		fixture.Equal(t, "escapes in "+name, strings.Contains(string(render(r)), "\x1b"), false)
	}
}

func TestAServicesShareIsItsBytesOverItsLimit(t *testing.T) {
	jvm := runtimes.Reading{Values: []runtimes.Value{
		{Metric: schema.JITUsage, Value: 10}, {Metric: schema.JITLimit, Value: 1000},
	}}
	records := []process.Record{{Service: "jvm", Peak: 30, Latest: jvm, Fullest: jvm}, {Service: "node", Peak: 50}}
	rows := serviceTable(records).Rows
	fixture.Equal(t, "bytes", []int64{*rows[0].Value, *rows[1].Value}, []int64{10, 50})
	fixture.Equal(t, "share", *rows[0].Share, 0.01)
	fixture.Contains(t, string(Processes(records, 0, 10).Text()), "peak bytes are those in use")
}
