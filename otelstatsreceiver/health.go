package otelstatsreceiver

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/component/componentstatus"
	"go.uber.org/zap"
)

// A task is something that the receiver does again and again, and that can fail for a while.
type task string

const (
	listingProcesses task = "watching processes"
	sendingMetrics   task = "passing on metrics"
	sendingSpans     task = "passing on spans"
)

// health tells the Collector's status and its log when a task begins to fail, and when all work again.
// It is safe for concurrent use.
type health struct {
	logger *zap.Logger

	mu       sync.Mutex
	hosts    []component.Host // one for each signal
	failures map[task]error
}

func newHealth(logger *zap.Logger) *health {
	return &health{logger: logger, failures: make(map[task]error)}
}

func (h *health) add(host component.Host) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.hosts = append(h.hosts, host)
}

// close ends the reports of status, which is the Collector's again from the shutdown on.
func (h *health) close() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.hosts = nil
}

// set takes the latest result of a task.
func (h *health) set(t task, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if _, wasFailing := h.failures[t]; wasFailing == (err != nil) {
		return
	}
	if err != nil {
		h.failures[t] = fmt.Errorf("%s: %w", t, err)
		h.logger.Warn("A task is failing", zap.String("task", string(t)), zap.Error(err))
	} else {
		delete(h.failures, t)
		h.logger.Info("A task works again", zap.String("task", string(t)))
	}
	event := componentstatus.NewEvent(componentstatus.StatusOK)
	if len(h.failures) > 0 {
		event = componentstatus.NewRecoverableErrorEvent(errors.Join(slices.Collect(maps.Values(h.failures))...))
	}
	for _, host := range h.hosts {
		componentstatus.ReportStatus(host, event)
	}
}
