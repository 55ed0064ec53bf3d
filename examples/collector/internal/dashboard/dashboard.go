// Package dashboard generates config/grafana/dashboard.json. Run "make generate" after a change.
//
// It uses the SDK's classic dashboard model, since that is the one that Grafana provisions from files.
package dashboard

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/grafana/grafana-foundation-sdk/go/bargauge"
	"github.com/grafana/grafana-foundation-sdk/go/cog"
	"github.com/grafana/grafana-foundation-sdk/go/cog/variants"
	"github.com/grafana/grafana-foundation-sdk/go/common"
	"github.com/grafana/grafana-foundation-sdk/go/dashboard"
	heat "github.com/grafana/grafana-foundation-sdk/go/heatmap"
	"github.com/grafana/grafana-foundation-sdk/go/prometheus"
	grid "github.com/grafana/grafana-foundation-sdk/go/table"
	"github.com/grafana/grafana-foundation-sdk/go/timeseries"
)

var source = common.DataSourceRef{Type: new("prometheus"), Uid: new("${datasource}")}

// JSON returns the dashboard.
func JSON() ([]byte, error) {
	const ours = `__name__=~"otelstats_spans_dropped_total|jit_process_count"` // of every plugin and command, and of every service that they watch
	b := dashboard.NewDashboardBuilder("otelstats")                            //nolint:staticcheck // see the package comment
	b.Uid("otelstats").Tags([]string{"otelstats"}).Time("now-30m", "now").Refresh("10s").Tooltip(dashboard.DashboardCursorSyncCrosshair)
	b.WithVariable(dashboard.NewDatasourceVariableBuilder("datasource").Label("Data source").Type("prometheus"))
	b.WithVariable(variable("service", "Service", "label_values({"+ours+"}, job)").AllValue(".*"))
	b.WithVariable(variable("instance", "Instance", "label_values({"+ours+`, job=~"$service"}, instance)`).AllValue(".*"))
	b.WithVariable(variable("source", "Trace size source", "label_values("+of("", `__name__=~"jit_trace_size_bytes(_count)?"`)+", jit_source)"))
	var id uint32
	for _, r := range rows {
		id++
		b.WithRow(dashboard.NewRowBuilder(r.title).Id(id))
		for _, p := range r.panels {
			id++
			b.WithPanel(p.build(id))
		}
	}
	built, err := b.Build()
	if err != nil {
		return nil, fmt.Errorf("building the dashboard: %w", err)
	}
	out, err := json.MarshalIndent(built, "", "  ")
	return append(out, '\n'), err
}

func variable(name, label, query string) *dashboard.QueryVariableBuilder {
	all := dashboard.VariableOption{Text: dashboard.StringOrArrayOfString{String: new("All")}, Value: dashboard.StringOrArrayOfString{String: new("$__all")}}
	return dashboard.NewQueryVariableBuilder(name).Label(label).Datasource(source).Query(dashboard.StringOrMap{String: &query}).
		Refresh(dashboard.VariableRefreshOnTimeRangeChanged).Sort(dashboard.VariableSortAlphabeticalAsc).Multi(true).IncludeAll(true).Current(all)
}

const width, height = 8, 8

func (p *panel) build(id uint32) cog.Builder[dashboard.Panel] {
	switch p.kind {
	case ranking:
		bars := bargauge.NewPanelBuilder().Id(id).Title(p.title).Description(p.about).Unit(p.unit).Min(0).Datasource(source).Targets(p.targets()).
			Span(width).Height(height).Orientation(common.VizOrientationHorizontal).DisplayMode(common.BarGaugeDisplayModeBasic).
			ColorScheme(dashboard.NewFieldColorBuilder().Mode(dashboard.FieldColorModeIdPaletteClassic)).
			ReduceOptions(common.NewReduceDataOptionsBuilder().Calcs([]string{"lastNotNull"}))
		if len(p.queries) == 1 { // Grafana leaves a lone bar without its legend
			bars.DisplayName(strings.NewReplacer("{{", "${__field.labels.", "}}", "}").Replace(p.queries[0].legend))
		}
		return bars
	case table:
		return p.buildTable(id)
	case heatmap:
		return heat.NewPanelBuilder().Id(id).Title(p.title).Description(p.about).Datasource(source).Targets(p.targets()).
			Span(3 * width).Height(height).Repeat("source").RepeatDirection(dashboard.PanelRepeatDirectionH).MaxPerRow(3).Calculate(false).
			YAxis(heat.NewYAxisConfigBuilder().Unit(p.unit)).Tooltip(heat.NewHeatmapTooltipBuilder().Mode(common.TooltipDisplayModeSingle))
	default:
		return timeseries.NewPanelBuilder().Id(id).Title(p.title).Description(p.about).Unit(p.unit).Min(0).Datasource(source).Targets(p.targets()).
			Span(width).Height(height).
			Tooltip(common.NewVizTooltipOptionsBuilder().Mode(common.TooltipDisplayModeMulti).Sort(common.SortOrderDescending)).
			Legend(common.NewVizLegendOptionsBuilder().ShowLegend(true).DisplayMode(common.LegendDisplayModeList).Placement(common.LegendPlacementBottom))
	}
}

// buildTable merges the queries' rows by their labels. Grafana calls their columns "Value #A" and so on.
func (p *panel) buildTable(id uint32) cog.Builder[dashboard.Panel] {
	t := grid.NewPanelBuilder().Id(id).Title(p.title).Description(p.about).Datasource(source).Targets(p.targets()).Span(3 * width).Height(height)
	headings, places := make(map[string]string), make(map[string]int)
	column := func(name, heading string) { headings[name], places[name] = heading, len(places) }
	column("job", "Service")
	column("instance", "Instance")
	for _, label := range resourceLabels {
		column(label[0], label[1])
	}
	for i, q := range p.queries {
		column("Value #"+refID(i), q.legend)
		t.OverrideByName(q.legend, []dashboard.DynamicConfigValue{{Id: "unit", Value: q.unit}})
	}
	layout := map[string]any{"renameByName": headings, "indexByName": places, "excludeByName": map[string]bool{"Time": true}}
	return t.WithTransformation(dashboard.DataTransformerConfig{Id: "merge", Options: map[string]any{}}).
		WithTransformation(dashboard.DataTransformerConfig{Id: "organize", Options: layout})
}

func refID(query int) string { return string(rune('A' + query)) }

func (p *panel) targets() (targets []cog.Builder[variants.Dataquery]) {
	for i, q := range p.queries {
		t := prometheus.NewDataqueryBuilder().RefId(refID(i)).Datasource(source).Expr(q.expr).LegendFormat(q.legend).Exemplar(q.exemplars).Range()
		if p.kind == ranking {
			t.Instant()
		}
		if p.kind == table {
			t.Instant().Format(prometheus.PromQueryFormatTable)
		}
		if q.classic {
			t.Format(prometheus.PromQueryFormatHeatmap)
		}
		targets = append(targets, t)
	}
	return targets
}
