package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/otelstatsgo/otelstats-go/internal/agent/process"
	"github.com/otelstatsgo/otelstats-go/internal/agent/waitsampler"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/export"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/files"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/metrics"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/schema"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/text"
)

// A Receiver describes the agent of a Collector's receiver.
// It takes nothing from the OTEL_* environment variables, which configure the Collector itself.
type Receiver struct {
	// Name distinguishes it from the Collector's other receivers.
	Name     string
	Interval time.Duration
	// RootPath is where the host is mounted, and HostName, if not empty, replaces the host's own name.
	RootPath, HostName string

	// All asks for every process with a JIT, and Match for those whose command line matches.
	All   bool
	Match string
	// Waits asks for the waits for the locks inside them. WaitsCPU is a percentage, or 0 for the default.
	Waits    bool
	WaitsCPU float64
	// ProcessesName, if not empty, is the service.name of them all.
	ProcessesName string

	Files Files
	// FilesName is the service.name of what the files hold, and of the receiver's own losses. It may be empty.
	FilesName string

	// Metrics and Spans are the consumers. Either may be nil.
	Metrics func(context.Context, []*metricdata.ResourceMetrics) error
	Spans   func(context.Context, []sdktrace.ReadOnlySpan) error
	// Warn is given text that is safe for a terminal.
	Warn func(message string)
	// Health is given the latest result of each recurring task, by its description.
	Health func(task string, err error)
}

// IsMetric reports whether otelstats has a metric of that name.
func IsMetric(name string) bool {
	return slices.ContainsFunc(schema.Metrics, func(m *schema.Metric) bool { return m.Name == name })
}

// Validate reports all that is wrong with r, under the names of the receiver's settings.
func (r *Receiver) Validate() error {
	var problems []error
	check := func(isWrong bool, format string, args ...any) {
		if isWrong {
			problems = append(problems, fmt.Errorf(format, args...))
		}
	}
	check(r.Interval < MinInterval, "collection_interval is %v, but must be at least %v", r.Interval, MinInterval)
	check(!r.hasProcesses() && len(r.Files.Paths) == 0,
		"there is nothing to read: set processes::all, processes::match or files::paths")

	check(r.All && r.Match != "", "processes takes all or match, but not both")
	check(r.Waits && !r.hasProcesses(), "processes::waits needs processes::all or processes::match")
	err := waitsampler.Budget(r.WaitsCPU).Check()
	check(r.WaitsCPU != 0 && err != nil, "processes::waits_cpu: %w", err)
	if r.hasProcesses() || r.RootPath != "" {
		_, err := r.processConfig()
		problems = append(problems, err)
	}

	check(slices.Contains(r.Files.Paths, "") || slices.Contains(r.Files.Paths, files.Stdin),
		"files::paths must hold only files and directories")
	formats := files.FormatNames()
	check(r.Files.Format != "" && !slices.Contains(formats, r.Files.Format),
		"files::input_format is %q, but must be one of %s", r.Files.Format, strings.Join(formats, ", "))
	check(r.Files.AllocationInterval < 0, "files::allocation_interval must not be negative")
	return errors.Join(problems...)
}

func (r *Receiver) hasProcesses() bool { return r.All || r.Match != "" }

func (r *Receiver) processConfig() (c process.Config, err error) {
	c = process.Config{
		Waits: r.Waits, Budget: waitsampler.Budget(r.WaitsCPU),
		OnScan: func(err error) { r.Health("monitoring processes", err) },
	}
	if r.Match != "" {
		if c.Match, err = process.ParseMatch(r.Match); err != nil {
			return c, fmt.Errorf("processes::match: %w", err)
		}
	}
	if c.Host, err = process.NewHost(r.RootPath); err != nil {
		return c, fmt.Errorf("root_path: %w", err)
	}
	c.Host.Name = cmp.Or(r.HostName, c.Host.Name)
	return c, nil
}

// Start starts the agent. The caller must call [Agent.Close].
func (r *Receiver) Start() (a *Agent, err error) {
	var processes process.Config
	switch {
	case !r.hasProcesses():
	case r.Metrics == nil:
		r.Warn("No processes are monitored, since the receiver is in no metrics pipeline")
	default:
		if processes, err = r.processConfig(); err != nil {
			return nil, err
		}
	}
	var existing *backlog
	if len(r.Files.Paths) > 0 && !r.Files.SkipExisting {
		existing = &backlog{read: make(chan struct{})}
	}
	if a, err = New(export.NewPipeline(r.pipelineConfig(processes.Host, existing))); err != nil {
		return nil, err
	}
	// A healthy consumer only puts spans into a queue. A slower one loses them, so that the totals do not fall behind.
	a.FlushTimeout = 100 * time.Millisecond
	if processes.Host != nil {
		a.Monitor(processes)
	}
	if len(r.Files.Paths) > 0 {
		if reading := a.Follow(r.Files, nil); existing != nil {
			go existing.await(reading)
		}
	}
	a.Output.CollectNow()
	return a, nil
}

// pipelineConfig is given a nil host if no processes are monitored, and a nil backlog if there is none.
func (r *Receiver) pipelineConfig(host *process.Host, existing *backlog) export.PipelineConfig {
	to := export.Destination{Name: "the next consumer", Timeout: export.NoTimeout, SDKTimeout: export.NoTimeout}
	tasks := map[export.Signal]string{export.Metrics: "passing on metrics", export.Traces: "passing on spans"}
	c := export.PipelineConfig{
		MetricsTo: to, SpansTo: to, Resource: r.resource(host), Interval: r.Interval, SpanDelay: r.Interval,
		Sampler:      sdktrace.AlwaysSample(), // Sampling is for the Collector's processors.
		AbandonSpans: true,
		Losses:       &metrics.Losses{Handle: func(err error) { r.Warn(text.Terminal(err.Error())) }},
		Report:       func(s export.Signal, err error) { r.Health(tasks[s], err) },
	}
	if r.ProcessesName != "" {
		c.Given = []attribute.KeyValue{schema.ServiceName.String(text.Name(r.ProcessesName))}
	}
	if r.Metrics != nil {
		c.Metrics = metricConsumer{r.Metrics, existing}
		if existing != nil {
			c.BeforeCollection = existing.beforeCollection
		}
	}
	if r.Spans != nil {
		c.Spans = spanConsumer(r.Spans)
	}
	return c
}

// resource returns the resource of the files' metrics and spans, and of the receiver's own losses.
func (r *Receiver) resource(host *process.Host) *resource.Resource {
	hostName, _ := os.Hostname() // It is omitted if it is not known.
	if host != nil {
		hostName = host.Name
	}
	hostName = cmp.Or(r.HostName, hostName)
	instance := uuid.NewSHA1(uuid.NameSpaceURL, []byte("otelcol://"+hostName+"/"+r.Name)).String()
	if len(r.Files.Paths) > 0 {
		instance = files.InstanceOf(r.Files.Paths)
	}
	attrs := []attribute.KeyValue{
		schema.ServiceName.String(text.Name(cmp.Or(r.FilesName, "otelstats"))),
		schema.ServiceInstance.String(instance),
	}
	if hostName != "" {
		attrs = append(attrs, schema.HostName.String(text.Name(hostName)))
	}
	return export.ServiceResource(attribute.NewSet(attrs...))
}

// A metricConsumer is an [export.CollectionExporter]. Every point is cumulative,
// so the next collection makes up for one that the consumer rejects.
type metricConsumer struct {
	consume func(context.Context, []*metricdata.ResourceMetrics) error
	backlog *backlog // nil if there is none
}

func (c metricConsumer) ExportAll(ctx context.Context, all []*metricdata.ResourceMetrics) error {
	if c.backlog != nil {
		c.backlog.continueTotals(all[len(all)-1])
	}
	return c.consume(ctx, all)
}

func (c metricConsumer) Export(ctx context.Context, own *metricdata.ResourceMetrics) error {
	return c.ExportAll(ctx, []*metricdata.ResourceMetrics{own})
}

func (metricConsumer) Temporality(sdkmetric.InstrumentKind) metricdata.Temporality {
	return metricdata.CumulativeTemporality
}

func (metricConsumer) Aggregation(kind sdkmetric.InstrumentKind) sdkmetric.Aggregation {
	return sdkmetric.DefaultAggregationSelector(kind)
}

func (metricConsumer) ForceFlush(context.Context) error { return nil }
func (metricConsumer) Shutdown(context.Context) error   { return nil }

// A spanConsumer is an [sdktrace.SpanExporter].
type spanConsumer func(context.Context, []sdktrace.ReadOnlySpan) error

func (c spanConsumer) ExportSpans(ctx context.Context, spans []sdktrace.ReadOnlySpan) error {
	return c(ctx, spans)
}

func (spanConsumer) Shutdown(context.Context) error { return nil }
