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
	// Every plugin and command has the first of these, and every service that they watch the second.
	const ours = `__name__=~"otelstats_spans_dropped_total|jit_process_count"`
	sizes := of("", `__name__=~"jit_trace_size_bytes(_count)?"`)
	b := dashboard.NewDashboardBuilder("otelstats") //nolint:staticcheck // see the package comment
	b.Uid("otelstats").Tags([]string{"otelstats"}).Time("now-30m", "now").Refresh("10s")
	b.Tooltip(dashboard.DashboardCursorSyncCrosshair)
	b.WithVariable(dashboard.NewDatasourceVariableBuilder("datasource").Label("Data source").Type("prometheus"))
	b.WithVariable(variable("service", "Service", "{"+ours+"}", "job").AllValue(".*"))
	b.WithVariable(variable("instance", "Instance", "{"+ours+`, job=~"$service"}`, "instance").AllValue(".*"))
	b.WithVariable(variable("source", "Trace size source", sizes, "jit_source"))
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

// variable offers the values of a label among some series.
func variable(name, title, selector, label string) *dashboard.QueryVariableBuilder {
	all := dashboard.VariableOption{
		Text:  dashboard.StringOrArrayOfString{String: new("All")},
		Value: dashboard.StringOrArrayOfString{String: new("$__all")},
	}
	query := dashboard.StringOrMap{String: new("label_values(" + selector + ", " + label + ")")}
	return dashboard.NewQueryVariableBuilder(name).Label(title).Datasource(source).Query(query).
		Refresh(dashboard.VariableRefreshOnTimeRangeChanged).Sort(dashboard.VariableSortAlphabeticalAsc).
		Multi(true).IncludeAll(true).Current(all)
}

// Grafana's grid has 24 columns.
const fullWidth, width, height = 24, 8, 8

func (p *panel) build(id uint32) cog.Builder[dashboard.Panel] {
	switch p.kind {
	case ranking:
		return p.buildRanking(id)
	case table:
		return p.buildTable(id)
	case heatmap:
		return p.buildHeatmap(id)
	default:
		return p.buildGraph(id)
	}
}

func (p *panel) buildRanking(id uint32) cog.Builder[dashboard.Panel] {
	bars := bargauge.NewPanelBuilder().Id(id).Title(p.title).Description(p.about).Span(width).Height(height).
		Datasource(source).Targets(p.targets()).Unit(p.unit).Min(0).
		Orientation(common.VizOrientationHorizontal).DisplayMode(common.BarGaugeDisplayModeBasic).
		ColorScheme(dashboard.NewFieldColorBuilder().Mode(dashboard.FieldColorModeIdPaletteClassic)).
		ReduceOptions(common.NewReduceDataOptionsBuilder().Calcs([]string{"lastNotNull"}))
	if len(p.queries) == 1 { // Grafana leaves a lone bar without its legend.
		bars.DisplayName(strings.NewReplacer("{{", "${__field.labels.", "}}", "}").Replace(p.queries[0].legend))
	}
	return bars
}

func (p *panel) buildHeatmap(id uint32) cog.Builder[dashboard.Panel] {
	return heat.NewPanelBuilder().Id(id).Title(p.title).Description(p.about).Span(fullWidth).Height(height).
		Datasource(source).Targets(p.targets()).Calculate(false).
		Repeat("source").RepeatDirection(dashboard.PanelRepeatDirectionH).MaxPerRow(3).
		YAxis(heat.NewYAxisConfigBuilder().Unit(p.unit)).
		Tooltip(heat.NewHeatmapTooltipBuilder().Mode(common.TooltipDisplayModeSingle))
}

func (p *panel) buildGraph(id uint32) cog.Builder[dashboard.Panel] {
	tooltip := common.NewVizTooltipOptionsBuilder().Mode(common.TooltipDisplayModeMulti).
		Sort(common.SortOrderDescending)
	legend := common.NewVizLegendOptionsBuilder().ShowLegend(true).
		DisplayMode(common.LegendDisplayModeList).Placement(common.LegendPlacementBottom)
	return timeseries.NewPanelBuilder().Id(id).Title(p.title).Description(p.about).Span(width).Height(height).
		Datasource(source).Targets(p.targets()).Unit(p.unit).Min(0).Tooltip(tooltip).Legend(legend)
}

// buildTable merges the queries' rows by their labels. Grafana calls their columns "Value #A" and so on.
func (p *panel) buildTable(id uint32) cog.Builder[dashboard.Panel] {
	t := grid.NewPanelBuilder().Id(id).Title(p.title).Description(p.about).Span(fullWidth).Height(height).
		Datasource(source).Targets(p.targets())
	headings, places := make(map[string]string), make(map[string]int)
	column := func(name, heading string) { headings[name], places[name] = heading, len(places) }
	column("job", "Service")
	column("instance", "Instance")
	for _, c := range resourceColumns {
		column(c.label, c.heading)
	}
	for i, q := range p.queries {
		column("Value #"+refID(i), q.legend)
		t.OverrideByName(q.legend, []dashboard.DynamicConfigValue{{Id: "unit", Value: q.unit}})
	}
	hidden := map[string]bool{"Time": true}
	layout := map[string]any{"renameByName": headings, "indexByName": places, "excludeByName": hidden}
	return t.WithTransformation(dashboard.DataTransformerConfig{Id: "merge", Options: map[string]any{}}).
		WithTransformation(dashboard.DataTransformerConfig{Id: "organize", Options: layout})
}

func refID(query int) string { return string(rune('A' + query)) }

func (p *panel) targets() (targets []cog.Builder[variants.Dataquery]) {
	for i, q := range p.queries {
		t := prometheus.NewDataqueryBuilder().RefId(refID(i)).Datasource(source).
			Expr(q.expr).LegendFormat(q.legend).Exemplar(q.exemplars).Range()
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
