// This program waits once for each of some sync locks, and prints the names that those waits get.
package main

import (
	"context"
	"fmt"
	"log"
	"slices"
	"sync"
	"time"

	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"example.com/store"
	"github.com/otelstatsgo/otelstats-go/otelstats"
)

var (
	stamp  = "unstamped"
	global sync.Mutex
	// waits holds functions that each wait for a lock, which they give to the function that they are passed.
	waits = []func(unlockSoon func(sync.Locker)){
		store.Wait,
		func(unlockSoon func(sync.Locker)) {
			unlockSoon(&global)
			global.Lock()
		},
	}
)

func main() {
	reader := sdkmetric.NewManualReader()
	if _, err := otelstats.Register(otelstats.WithMeterProvider(sdkmetric.NewMeterProvider(sdkmetric.WithReader(reader)))); err != nil {
		log.Fatal(err)
	}
	for _, wait := range waits {
		wait(func(l sync.Locker) {
			l.Lock()
			time.AfterFunc(200*time.Millisecond, l.Unlock)
		})
	}
	var collected metricdata.ResourceMetrics
	if err := reader.Collect(context.Background(), &collected); err != nil {
		log.Fatal(err)
	}
	var names []string
	for _, m := range collected.ScopeMetrics[0].Metrics {
		if histogram, ok := m.Data.(metricdata.Histogram[float64]); ok {
			for _, point := range histogram.DataPoints {
				name, _ := point.Attributes.Value("lock.name")
				names = append(names, name.AsString())
			}
		}
	}
	slices.Sort(names)
	fmt.Println(stamp, otelstats.Hooked(), names)
}
