package otelstatsreceiver

import (
	"context"
	"fmt"
	"sync"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/receiver"
	"go.opentelemetry.io/collector/receiver/receiverhelper"

	"github.com/otelstatsgo/otelstats-go/internal/agent"
	"github.com/otelstatsgo/otelstats-go/otelstatsreceiver/internal/metadata"
)

// NewFactory returns a factory for receivers of the type "otelstats".
func NewFactory() receiver.Factory {
	f := new(factory)
	return receiver.NewFactory(metadata.Type,
		func() component.Config { return &Config{CollectionInterval: agent.DefaultInterval} },
		receiver.WithMetrics(f.createMetrics, metadata.MetricsStability),
		receiver.WithTraces(f.createTraces, metadata.TracesStability),
	)
}

// A factory gives the metrics and the traces of one configuration the same receiver, so that each file is read once.
type factory struct {
	unstarted sync.Map // *Config to *statsReceiver
}

func (f *factory) createMetrics(
	_ context.Context, set receiver.Settings, config component.Config, next consumer.Metrics,
) (receiver.Metrics, error) {
	r, err := f.receiver(set, config.(*Config))
	if err != nil {
		return nil, err
	}
	r.metrics = next
	return r, nil
}

func (f *factory) createTraces(
	_ context.Context, set receiver.Settings, config component.Config, next consumer.Traces,
) (receiver.Traces, error) {
	r, err := f.receiver(set, config.(*Config))
	if err != nil {
		return nil, err
	}
	r.traces = next
	return r, nil
}

// receiver returns the configuration's receiver, which is a new one unless that has yet to be started or shut down.
func (f *factory) receiver(set receiver.Settings, config *Config) (*statsReceiver, error) {
	settings := receiverhelper.ObsReportSettings{ReceiverID: set.ID, ReceiverCreateSettings: set}
	reports, err := receiverhelper.NewObsReport(settings)
	if err != nil {
		return nil, fmt.Errorf("creating the receiver's own telemetry: %w", err)
	}
	r := &statsReceiver{
		id: set.ID, config: config, logger: set.Logger, reports: reports,
		health: health{logger: set.Logger, failures: make(map[string]error)},
	}
	r.unshare = func() { f.unstarted.CompareAndDelete(config, r) }
	shared, _ := f.unstarted.LoadOrStore(config, r)
	return shared.(*statsReceiver), nil
}
