package otelstatsreceiver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/google/uuid"
	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/receiver"
	"go.opentelemetry.io/collector/receiver/receiverhelper"
	"go.opentelemetry.io/otel/attribute"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.uber.org/zap"

	"github.com/otelstatsgo/otelstats-go/internal/source/files"
	"github.com/otelstatsgo/otelstats-go/internal/source/process"
	"github.com/otelstatsgo/otelstats-go/internal/telemetry/bridge"
	"github.com/otelstatsgo/otelstats-go/internal/telemetry/collect"
	"github.com/otelstatsgo/otelstats-go/internal/telemetry/schema"
	"github.com/otelstatsgo/otelstats-go/internal/text"
)

// shutdownTime bounds the reading of what is left and its delivery, whatever the consumers do.
const shutdownTime = 2 * time.Second

// A statsReceiver runs the command's sources on providers of its own, and passes what those hold to the Collector.
type statsReceiver struct {
	id      component.ID
	config  *Config
	logger  *zap.Logger
	reports *receiverhelper.ObsReport
	health  *health
	losses  *collect.Ledger

	// The factory sets these. One of the consumers can be nil.
	metrics consumer.Metrics
	traces  consumer.Traces
	unshare func()

	// The Collector starts and stops the receiver once for each signal.
	starting, stopping sync.Once

	// start sets the rest.
	resource *resource.Resource // of the files, and of the receiver's own losses
	reader   *sdkmetric.ManualReader
	tracers  *sdktrace.TracerProvider
	spans    *spanSender        // nil if there is no consumer of them
	engine   *bridge.Engine     // nil if it was never started
	watcher  *process.Discovery // nil if no processes are watched
	services *bridge.ServiceEncoder
	files    *fileSource // nil if there are none

	alive           context.Context // ends every call of a consumer when it is done
	abort           context.CancelFunc
	stop, collected chan struct{}
}

func newReceiver(set receiver.Settings, config *Config) (*statsReceiver, error) {
	reports, err := receiverhelper.NewObsReport(receiverhelper.ObsReportSettings{ReceiverID: set.ID, ReceiverCreateSettings: set})
	if err != nil {
		return nil, fmt.Errorf("creating the receiver's own telemetry: %w", err)
	}
	warn := func(err error) { set.Logger.Warn(text.Terminal(err.Error())) }
	return &statsReceiver{
		id:      set.ID,
		config:  config,
		logger:  set.Logger,
		reports: reports,
		health:  newHealth(set.Logger),
		losses:  &collect.Ledger{Handle: warn},
	}, nil
}

// Start implements [component.Component].
func (r *statsReceiver) Start(_ context.Context, host component.Host) (err error) {
	r.health.add(host)
	r.starting.Do(func() { err = r.start() })
	return err
}

func (r *statsReceiver) start() error {
	r.unshare()
	hostName, _ := os.Hostname() // it is left out if it is not known
	switch {
	case !r.config.Processes.enabled():
	case r.metrics == nil:
		r.logger.Warn("No processes are watched, since they give only metrics and the receiver is in no metrics pipeline")
	default:
		host, err := process.NewHost(r.config.RootPath)
		if err != nil {
			return err
		}
		if r.watcher, err = r.newWatcher(host); err != nil {
			return err
		}
		hostName = host.Name()
	}
	r.resource = r.ownResource(hostName)
	r.alive, r.abort = context.WithCancel(context.Background())

	counted := new(collect.CountedSources)
	r.reader = sdkmetric.NewManualReader(sdkmetric.WithProducer(bridge.NewProducer(cumulative, counted.Read)))
	meters := sdkmetric.NewMeterProvider(sdkmetric.WithReader(r.reader), sdkmetric.WithView(bridge.Views()...), sdkmetric.WithCardinalityLimit(0))
	r.services = bridge.NewServiceEncoder(sdkmetric.CumulativeTemporalitySelector)
	r.tracers = r.newTracerProvider()
	engine, err := bridge.New(bridge.Config{Meters: meters, Tracers: r.tracers, Losses: r.losses, Counted: counted})
	if err != nil {
		return errors.Join(err, r.tracers.Shutdown(r.alive))
	}
	r.engine = engine
	if len(r.config.Files.Paths) > 0 {
		r.files = followFiles(engine, r.config, r.tracers.ForceFlush)
	}
	r.stop, r.collected = make(chan struct{}), make(chan struct{})
	go r.collectEachInterval()
	return nil
}

func (r *statsReceiver) newWatcher(host *process.Host) (*process.Discovery, error) {
	match, err := r.config.Processes.pattern()
	if err != nil {
		return nil, err
	}
	config := process.Config{Host: host, Losses: r.losses}
	if name := r.config.Processes.ServiceName; name != "" {
		config.Given = []attribute.KeyValue{schema.ServiceName.String(text.Name(name))}
	}
	return process.Discover(config, match), nil
}

// ownResource takes nothing from the OTEL_* variables, which are about the Collector itself.
func (r *statsReceiver) ownResource(hostName string) *resource.Resource {
	instance := uuid.NewSHA1(uuid.NameSpaceURL, []byte("otelcol://"+hostName+"/"+r.id.String())).String()
	if paths := r.config.Files.Paths; len(paths) > 0 {
		instance = files.InstanceOf(paths)
	}
	attrs := []attribute.KeyValue{
		schema.ServiceName.String(text.Name(cmp.Or(r.config.Files.ServiceName, "otelstats"))),
		schema.ServiceInstance.String(instance),
	}
	if hostName != "" {
		attrs = append(attrs, schema.HostName.String(text.Name(hostName)))
	}
	return bridge.ServiceResource(attribute.NewSet(attrs...))
}

// Shutdown implements [component.Component]. What could not be delivered in time is logged, and is no error of the Collector's.
func (r *statsReceiver) Shutdown(ctx context.Context) error {
	r.stopping.Do(func() {
		r.unshare()
		if r.engine == nil {
			return
		}
		defer r.abort()
		r.health.close()
		ctx, cancel := context.WithTimeout(ctx, shutdownTime)
		defer cancel()
		if err := r.engine.Close(ctx, r.flush, r.files.stop); err != nil {
			r.logger.Warn("Not all was delivered before the shutdown", zap.Error(err))
		}
	})
	return nil
}

// flush delivers the last spans, and then the last metrics, which count the spans that were lost.
func (r *statsReceiver) flush(ctx context.Context) error {
	deadline, _ := ctx.Deadline()
	early, cancel := context.WithTimeout(ctx, time.Until(deadline)/2)
	defer cancel()
	err := r.closeSpans(early)
	close(r.stop)
	select {
	case <-r.collected:
		return err
	case <-ctx.Done():
		return errors.Join(err, fmt.Errorf("the last metrics were not taken: %w", ctx.Err()))
	}
}
