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

// health updates the Collector's status, and logs, when a task begins to fail, and when all work again.
// It is safe for concurrent use.
type health struct {
	logger *zap.Logger

	mu       sync.Mutex
	hosts    []component.Host // one for each signal
	failures map[string]error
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
func (h *health) set(task string, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if _, wasFailing := h.failures[task]; wasFailing == (err != nil) {
		return
	}
	if err != nil {
		h.failures[task] = fmt.Errorf("%s: %w", task, err)
		h.logger.Warn("A task is failing", zap.String("task", task), zap.Error(err))
	} else {
		delete(h.failures, task)
		h.logger.Info("A task works again", zap.String("task", task))
	}
	event := componentstatus.NewEvent(componentstatus.StatusOK)
	if len(h.failures) > 0 {
		event = componentstatus.NewRecoverableErrorEvent(errors.Join(slices.Collect(maps.Values(h.failures))...))
	}
	for _, host := range h.hosts {
		componentstatus.ReportStatus(host, event)
	}
}
