package dashboard

import (
	"regexp"
	"strings"
	"testing"

	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
)

func TestCommittedJSONIsCurrent(t *testing.T) {
	got, err := JSON()
	if err != nil {
		t.Fatal(err)
	}
	fixture.Golden(t, "../../config/grafana/dashboard.json", got)
	if regexp.MustCompile(`"(mode|placement|displayMode|sort|orientation)": ""`).Match(got) {
		t.Error("an enumeration is left empty")
	}
}

func TestNoPanelSumsAcrossSources(t *testing.T) {
	sum := regexp.MustCompile(`\bsum\b(?: by \(([^)]*)\))? \(([^}]*)`) // its labels, and its first selector
	for _, r := range rows {
		for _, p := range r.panels {
			for _, q := range p.queries {
				for metric, label := range map[string]string{"jit_": "jit_source", "alloc_site_": "alloc_source"} {
					for _, m := range sum.FindAllStringSubmatch(q.expr, -1) {
						hasSource := strings.Contains(m[2], metric) && !strings.Contains(m[2], "jit_process_count")
						if hasSource && !strings.Contains(m[1]+m[2], label) {
							t.Errorf("%s: %q drops %s", p.title, m[0], label)
						}
					}
				}
			}
		}
	}
}
