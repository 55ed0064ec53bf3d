package otlp

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/export"
)

const envPrefix = "OTEL_EXPORTER_OTLP_"

// variablesOf returns the signal's own form of an OTLP variable, and then the common one.
func variablesOf(s export.Signal, suffix string) []string {
	return []string{envPrefix + strings.ToUpper(string(s)) + "_" + suffix, envPrefix + suffix}
}

// envOf returns the first form of an OTLP variable that is set, or else the common one.
func envOf(s export.Signal, suffix string) (name, value string) {
	for _, name = range variablesOf(s, suffix) {
		if getenv(name) != "" {
			break
		}
	}
	return name, getenv(name)
}

func getenv(name string) string { return strings.TrimSpace(os.Getenv(name)) }

// Disabled reports whether the environment disables all of OpenTelemetry.
func Disabled() bool { return strings.EqualFold(getenv("OTEL_SDK_DISABLED"), "true") }

// EndpointInEnv reports whether the environment names an endpoint.
func EndpointInEnv() bool {
	_, metrics := envOf(export.Metrics, "ENDPOINT")
	_, traces := envOf(export.Traces, "ENDPOINT")
	return metrics != "" || traces != ""
}

const intervalVariable, spanDelayVariable = "OTEL_METRIC_EXPORT_INTERVAL", "OTEL_BSP_SCHEDULE_DELAY"

// IntervalInEnv returns the export interval that the environment sets, or else the fallback.
func IntervalInEnv(fallback time.Duration) time.Duration {
	if interval, err := parseInterval(getenv(intervalVariable)); err == nil {
		return interval
	}
	return fallback
}

// SpanDelayInEnv returns the time between two batches of spans that the environment sets, or else 0.
func SpanDelayInEnv() time.Duration {
	delay, _ := parseInterval(getenv(spanDelayVariable))
	return delay
}

// An environment reads environment variables as the specification asks: an invalid value gets a warning, and counts
// as unset. Under "otelstats run" such a value was often meant for the program. The exporters read the same
// variables, but report an invalid value only to the SDK's internal logger.
type environment struct {
	warn   func(error)
	warned []string // the names of variables, since both signals read the common ones
}

func (e *environment) warnOnce(name string, err error) {
	if !slices.Contains(e.warned, name) {
		e.warned = append(e.warned, name)
		e.warn(err)
	}
}

// lookup returns the value and the name of the first variable that is set and valid.
// The name is empty if none is.
func lookup[T any](e *environment, parse func(string) (T, error), names ...string) (value T, name string) {
	for _, name := range names {
		if getenv(name) == "" {
			continue
		}
		parsed, err := parse(getenv(name))
		if err == nil {
			return parsed, name
		}
		e.warnOnce(name, fmt.Errorf("%s is ignored: %w", name, err))
	}
	return value, ""
}

// choice is lookup for an enumeration. It returns one of the choices, or the empty string.
func (e *environment) choice(names []string, choices ...string) string {
	value, _ := lookup(e, func(value string) (string, error) {
		if lower := strings.ToLower(value); slices.Contains(choices, lower) {
			return lower, nil
		}
		return "", fmt.Errorf("%q is not one of %s", value, strings.Join(choices, ", "))
	}, names...)
	return value
}

// wantsOTLP reports whether a signal is to be exported.
func (e *environment) wantsOTLP(signal export.Signal) bool {
	if e.choice([]string{"OTEL_SDK_DISABLED"}, "true", "false") == "true" {
		return false
	}
	isOff, _ := lookup(e, func(list string) (isOff bool, err error) {
		exporters := strings.Split(strings.ToLower(strings.ReplaceAll(list, " ", "")), ",")
		switch {
		case slices.Contains(exporters, "otlp"):
			return false, nil
		case slices.Contains(exporters, "none"):
			return true, nil
		}
		return false, fmt.Errorf("it is %q, but otelstats' own pipeline has only otlp and none", list)
	}, "OTEL_"+strings.ToUpper(string(signal))+"_EXPORTER")
	return !isOff
}

func parseMilliseconds(value string) (time.Duration, error) {
	ms, err := strconv.ParseUint(value, 10, 63)
	if err != nil {
		return 0, fmt.Errorf("invalid number of milliseconds %q", value)
	}
	return time.Duration(min(int64(ms), export.NoTimeout.Milliseconds())) * time.Millisecond, nil
}

func parseTimeout(value string) (time.Duration, error) {
	timeout, err := parseMilliseconds(value)
	if err == nil && timeout == 0 {
		return export.NoTimeout, nil
	}
	return timeout, err
}

func parseInterval(value string) (time.Duration, error) {
	interval, err := parseMilliseconds(value)
	if err == nil && interval == 0 {
		return 0, errors.New("an interval cannot be 0")
	}
	return interval, err
}
