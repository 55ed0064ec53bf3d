package project

import (
	"bytes"
	"cmp"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.opentelemetry.io/otel/attribute"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/schema"
	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
)

// onlyInGo lists the metrics that only the plugin in a Go program has.
var onlyInGo = []*schema.Metric{
	schema.BufferPeakUtilization, schema.CompileActive, schema.Waiters, schema.OldestWait, schema.HolderWaitTime, schema.SiteWaitTime,
	schema.ProcessWaitTime, schema.BufferLimit, schema.BufferUsage, schema.BufferUtilization, schema.BuffersFull,
	schema.SiteAllocated, schema.Hooked, schema.StartTime, schema.RequestTime,
}

var attributeTypes = map[attribute.Key]string{
	schema.PID: "int", schema.Line: "int", schema.Nesting: "int", schema.Recompile: "bool",
}

func TestTheReceiverDeclaresItsMetrics(t *testing.T) {
	const marker = "# The rest is generated from internal/plugin/schema by \"make generate\".\n"
	path := filepath.Join(fixture.Root(), "otelstatsreceiver/metadata.yaml")
	head, _, _ := bytes.Cut(fixture.Read(t, path), []byte(marker))
	metrics := slices.DeleteFunc(slices.Clone(schema.Metrics), func(m *schema.Metric) bool { return slices.Contains(onlyInGo, m) })
	slices.SortFunc(metrics, func(a, b *schema.Metric) int { return strings.Compare(a.Name, b.Name) })
	attributes := slices.SortedFunc(slices.Values(schema.Attributes), func(a, b schema.Attribute) int { return cmp.Compare(a.Key, b.Key) })

	out := bytes.NewBufferString(string(head) + marker + "attributes:\n")
	for _, a := range attributes {
		if slices.ContainsFunc(metrics, func(m *schema.Metric) bool { return slices.Contains(m.Attributes, a.Key) }) {
			fmt.Fprintf(out, "  %s:\n    description: %q\n    type: %s\n", a.Key, a.Description, cmp.Or(attributeTypes[a.Key], "string"))
		}
	}
	out.WriteString("\nmetrics:\n")
	for _, m := range metrics {
		sum := "sum: {value_type: %s, aggregation_temporality: cumulative, monotonic: "
		kind := map[schema.Kind]string{
			schema.Counter: sum + "true}", schema.UpDownCounter: sum + "false}", schema.Gauge: "gauge: {value_type: %s}",
			schema.Histogram: "histogram: {value_type: %s, aggregation_temporality: cumulative}",
		}[m.Kind]
		fmt.Fprintf(out, "  %s:\n    enabled: true\n    stability: beta\n    description: %q\n    unit: %q\n", m.Name, m.Description, m.Unit)
		fmt.Fprintf(out, "    "+kind+"\n    attributes: %s\n", m.Number, strings.ReplaceAll(fmt.Sprint(m.Attributes), " ", ", "))
	}
	fixture.Golden(t, path, out.Bytes())
}

// Outside this checkout, the receiver is built with the commit of the root module that its go.mod names.
func TestTheReceiversPinIsFresh(t *testing.T) { checkPin(t, "otelstatsreceiver", "./internal/agent") }

// A program that requires only otelwazero gets both jitmetrics and the plugin from its pinned commit.
func TestOtelwazerosPinIsFresh(t *testing.T) { checkPin(t, "otelwazero", "./jitmetrics ./otelstats") }

// checkPin checks that packages of the root module are as they were in the commit that a nested module requires.
func checkPin(t *testing.T, module, packages string) {
	root := fixture.Root()
	pin := regexp.MustCompile(`otelstats-go v0.0.0-\d+-(\w+)`).FindSubmatch(fixture.Read(t, filepath.Join(root, module, "go.mod")))
	if pin == nil {
		t.Fatalf("%s requires no commit of the root module; run make pin", module)
	}
	commit := string(pin[1])
	if exec.Command("git", "-C", root, "cat-file", "-e", commit).Run() != nil {
		t.Skip("this is an archive or a shallow clone, which lacks the pinned commit")
	}
	diff := []string{"git", "diff", "--name-only", commit, "HEAD", "--", "go.mod", ":(exclude,glob)**/*_test.go"}
	for _, pkg := range dependencies(t, packages) {
		if dir, isOurs := strings.CutPrefix(pkg, "./"); isOurs {
			diff = append(diff, ":(glob)"+dir+"/*")
		}
	}
	if changed := fixture.Run(t, root, diff...); changed != "" {
		t.Errorf("these have changed since the pinned commit, so run make pin and commit that:\n%s", changed)
	}
}
