package waitotel

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unsafe"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/metrics"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/wait"
	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
)

func newRecorder(options ...sdktrace.TracerProviderOption) (*Recorder, *tracetest.SpanRecorder) {
	spans := tracetest.NewSpanRecorder()
	provider := sdktrace.NewTracerProvider(append(options, sdktrace.WithSpanProcessor(spans))...)
	return NewRecorder(Config{
		Metrics: NewMetrics(Instrument(metrics.NewPublisher())),
		Routing: Routing{Default: func() trace.TracerProvider { return provider }},
		Gate:    wait.NewGate(wait.DefaultPolicy),
		Losses:  new(metrics.Losses),
	}), spans
}

func longWait(r *Recorder) {
	r.Take(&wait.Batch{Waits: []wait.Wait{{Class: wait.Class{Lock: wait.Lock{Name: "m"}}, Duration: time.Second}}})
}

func stuck(r *Recorder) {
	r.Stuck([]wait.StuckLock{{Lock: wait.Lock{Name: "m"}, Groups: []wait.StuckGroup{{Count: 1}}}}, 0)
}

func TestIncidentsSurviveRatiosButObeyASamplerThatIsOff(t *testing.T) {
	for _, c := range []struct {
		sampler sdktrace.Sampler
		want    int
	}{
		{sdktrace.TraceIDRatioBased(1e-9), 3},
		{sdktrace.ParentBased(sdktrace.TraceIDRatioBased(1e-9)), 3},
		{sdktrace.NeverSample(), 0},
		{sdktrace.ParentBased(sdktrace.NeverSample()), 0},
		{sdktrace.ParentBased(sdktrace.TraceIDRatioBased(0)), 0},
	} {
		r, spans := newRecorder(sdktrace.WithSampler(c.sampler))
		longWait(r)
		stuck(r)
		fixture.Check(t, r.Close(t.Context()))
		fixture.Equal(t, c.sampler.Description(), len(spans.Ended()), c.want)

		exists := map[trace.SpanID]bool{{}: true}
		for _, span := range spans.Ended() {
			exists[span.SpanContext().SpanID()] = true
		}
		for _, span := range spans.Ended() {
			fixture.Equal(t, "the parent exists", exists[span.Parent().SpanID()], true)
			fixture.Equal(t, "trace state", span.SpanContext().TraceState().String(), "ot=rv:ffffffffffffff")
		}
	}
}

// A gatedProcessor blocks each span until it is opened.
type gatedProcessor struct {
	sdktrace.SpanProcessor
	opened chan struct{}
}

func (p gatedProcessor) OnStart(context.Context, sdktrace.ReadWriteSpan) { <-p.opened }

func TestARetainedStallOutlastsAFullQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate := gatedProcessor{tracetest.NewSpanRecorder(), make(chan struct{})}
		r, spans := newRecorder(sdktrace.WithSampler(sdktrace.TraceIDRatioBased(1e-9)), sdktrace.WithSpanProcessor(gate))
		longWait(r)
		for range r.queues.limits[incidentLane] + 1 {
			stuck(r)
		}
		time.Sleep(2 * gatherTime)
		close(gate.opened)
		time.Sleep(2 * gatherTime)
		ended := spans.Ended()
		fixture.Equal(t, "the last span", ended[len(ended)-1].Name(), "lock.wait m")
		fixture.Equal(t, "dropped", r.full.Load(), 1)
		fixture.Check(t, r.Close(t.Context()))
	})
}

func TestASeriesHasACopyOfItsName(t *testing.T) {
	page := strings.Repeat("x", 1<<10)
	series := NewMetrics(Instrument(metrics.NewPublisher())).SeriesOf(wait.Lock{Name: page[:4]})
	fixture.Equal(t, "the name is a part of the page", unsafe.StringData(series.name) == unsafe.StringData(page), false)
}
