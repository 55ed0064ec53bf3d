package wait

import (
	"errors"
	"fmt"
	"math"
	"os"
	"strconv"
	"strings"
	"time"
)

// Settings are the OTELSTATS_* environment variables. They are the defaults of the plugin's options.
type Settings struct {
	Enabled     bool
	RequestTime bool
	Policy      Policy
}

// ReadSettings calls warn for each invalid environment variable, and uses its default.
func ReadSettings(enabledByDefault bool, warn func(error)) Settings {
	s := Settings{Enabled: enabledByDefault, RequestTime: true, Policy: DefaultPolicy}
	read := func(name string, set func(value string) error) {
		value := strings.TrimSpace(os.Getenv(name))
		if value == "" {
			return
		}
		if err := set(value); err != nil {
			warn(fmt.Errorf("%s is %q, but %w; using the default", name, value, err))
		}
	}
	read("OTELSTATS_ENABLED", setBool(&s.Enabled))
	read("OTELSTATS_REQUEST_TIME", setBool(&s.RequestTime))
	read("OTELSTATS_SPAN_THRESHOLD", setDuration(&s.Policy.Threshold))
	read("OTELSTATS_ROOT_SPAN_THRESHOLD", setDuration(&s.Policy.RootThreshold))
	read("OTELSTATS_STUCK_THRESHOLD", setDuration(&s.Policy.StuckThreshold))
	read("OTELSTATS_SPAN_LIMIT", s.setLimit)
	return s
}

func setBool(target *bool) func(string) error {
	return func(value string) error {
		b, err := strconv.ParseBool(strings.ToLower(value))
		if err != nil {
			return errors.New("must be true or false")
		}
		*target = b
		return nil
	}
}

func setDuration(target *time.Duration) func(string) error {
	return func(value string) error {
		d, err := time.ParseDuration(value)
		if err != nil || d < 0 {
			return errors.New("must be a duration such as 500us or 2s")
		}
		*target = d
		return nil
	}
}

// setLimit parses spans per second, and an optional burst. The default burst scales with the rate.
func (s *Settings) setLimit(value string) error {
	const most = 1e9
	errWrong := errors.New("must be spans per second, and perhaps a burst, as in 100 or 100,512")
	rateText, burstText, hasBurst := strings.Cut(value, ",")
	rate, err := strconv.ParseFloat(strings.TrimSpace(rateText), 64)
	if err != nil || math.IsNaN(rate) || rate < 0 {
		return errWrong
	}
	burst := int(min(math.Ceil(rate*float64(DefaultPolicy.Burst)/DefaultPolicy.Rate), most))
	if hasBurst {
		if burst, err = strconv.Atoi(strings.TrimSpace(burstText)); err != nil || burst < 0 {
			return errWrong
		}
	}
	s.Policy.Rate, s.Policy.Burst = rate, burst
	return nil
}
