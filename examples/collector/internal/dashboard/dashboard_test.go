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
	aggregation := regexp.MustCompile(`\b(?:sum|max|min|avg|count)\b(?: by \(([^)]*)\))?`)
	for _, r := range rows {
		for _, p := range r.panels {
			for _, q := range p.queries {
				for metric, label := range map[string]string{"jit_": "jit_source", "alloc_site_": "alloc_source"} {
					for _, m := range aggregation.FindAllStringSubmatch(q.expr, -1) {
						if strings.Contains(q.expr, "("+metric) && !strings.Contains(m[1], label) {
							t.Errorf("%s: %q drops %s", p.title, m[0], label)
						}
					}
				}
			}
		}
	}
}
