package otelstatsreceiver

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/otelstatsgo/otelstats-go/internal/agent"
)

const (
	defaultInterval = 10 * time.Second
	minInterval     = 10 * time.Millisecond
)

// Config holds the receiver's settings. It needs Processes, Files or both.
type Config struct {
	// CollectionInterval is the time between two collections of metrics.
	CollectionInterval time.Duration `mapstructure:"collection_interval"`
	// RootPath is where the host is mounted, if the Collector runs in a container. It applies to Processes only.
	RootPath string `mapstructure:"root_path"`
	// HostName, if set, is the host.name of all data, in place of the one in the host's /etc/hostname.
	HostName  string          `mapstructure:"host_name"`
	Processes ProcessesConfig `mapstructure:"processes"`
	Files     FilesConfig     `mapstructure:"files"`
	// Metrics turns single metrics off, by their names. All are on by default.
	Metrics map[string]MetricConfig `mapstructure:"metrics"`

	_ struct{} // so that fields can be added
}

// ProcessesConfig says which processes to watch. It takes either All or Match.
type ProcessesConfig struct {
	// All finds every process with a JIT.
	All bool `mapstructure:"all"`
	// Match finds the processes whose command line matches this regular expression, and their descendants.
	Match string `mapstructure:"match"`
	// ServiceName, if set, is the service.name of them all, in place of their own.
	ServiceName string `mapstructure:"service_name"`
	// Waits samples the waits for Python's GIL, Ruby's GVL and Julia's compiler.
	Waits bool `mapstructure:"waits"`
	// WaitsCPU is the most CPU time that this may take, in percent of one core. The default is 2.
	WaitsCPU Percent `mapstructure:"waits_cpu"`

	_ struct{}
}

// A Percent is written as a number, or as text such as "0.5%".
type Percent float64

// UnmarshalText implements [encoding.TextUnmarshaler].
func (p *Percent) UnmarshalText(text []byte) error {
	value, err := strconv.ParseFloat(strings.TrimSuffix(string(text), "%"), 64)
	if err != nil {
		return fmt.Errorf("%q is no percentage", text)
	}
	*p = Percent(value)
	return nil
}

// MetricConfig holds the settings of one metric.
type MetricConfig struct {
	// Enabled is true if it is nil.
	Enabled *bool `mapstructure:"enabled"`

	_ struct{}
}

// FilesConfig says which files to follow.
type FilesConfig struct {
	// Paths are files and folders, which need not exist yet.
	Paths []string `mapstructure:"paths"`
	// SkipExisting leaves out what is there when the receiver starts.
	SkipExisting bool `mapstructure:"skip_existing"`
	// InputFormat is pystats, julia, vernier or perfmap. If it is empty, the content tells.
	InputFormat string `mapstructure:"input_format"`
	// AllocationInterval is the allocation_interval that Vernier ran with, which its profiles do not hold.
	AllocationInterval int64 `mapstructure:"allocation_interval"`
	// ServiceName is the service.name of what the files hold. The default is "otelstats".
	ServiceName string `mapstructure:"service_name"`

	_ struct{}
}

// Validate reports all that is wrong with the settings.
func (c *Config) Validate() error {
	var problems []error
	if c.CollectionInterval < minInterval {
		problems = append(problems,
			fmt.Errorf("collection_interval is %v, but must be at least %v", c.CollectionInterval, minInterval))
	}
	if !c.Processes.enabled() && len(c.Files.Paths) == 0 {
		problems = append(problems,
			errors.New("there is nothing to read: set processes::all, processes::match or files::paths"))
	}
	if c.Processes.enabled() || c.RootPath != "" {
		problems = append(problems, about("root_path", agent.CheckRootPath(c.RootPath)))
	}
	for name := range c.Metrics {
		if !slices.Contains(agent.MetricNames(), name) {
			problems = append(problems, fmt.Errorf("metrics: there is none named %q", name))
		}
	}
	return errors.Join(slices.Concat(problems, c.Processes.problems(), c.Files.problems())...)
}

// about returns nil for nil.
func about(key string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", key, err)
}

func (c *ProcessesConfig) enabled() bool { return c.All || c.Match != "" }

func (c *ProcessesConfig) problems() (problems []error) {
	if c.All && c.Match != "" {
		problems = append(problems, errors.New("processes takes all or match, but not both"))
	}
	if c.Match != "" {
		problems = append(problems, about("processes::match", agent.CheckMatch(c.Match)))
	}
	if c.Waits && !c.enabled() {
		problems = append(problems, errors.New("processes::waits needs processes::all or processes::match"))
	}
	if c.WaitsCPU != 0 {
		problems = append(problems, about("processes::waits_cpu", agent.CheckWaitsCPU(float64(c.WaitsCPU))))
	}
	return problems
}

func (c *FilesConfig) problems() (problems []error) {
	if slices.Contains(c.Paths, "") || slices.Contains(c.Paths, "-") {
		problems = append(problems, errors.New("files::paths must hold only files and folders"))
	}
	if names := agent.FormatNames(); c.InputFormat != "" && !slices.Contains(names, c.InputFormat) {
		problems = append(problems,
			fmt.Errorf("files::input_format is %q, but must be one of %s", c.InputFormat, strings.Join(names, ", ")))
	}
	if c.AllocationInterval < 0 {
		problems = append(problems, errors.New("files::allocation_interval must not be negative"))
	}
	return problems
}

func (c *Config) isEnabled(metric string) bool {
	enabled := c.Metrics[metric].Enabled
	return enabled == nil || *enabled
}

func (c *Config) settings(name string) agent.Settings {
	return agent.Settings{
		Name: name, Interval: c.CollectionInterval, RootPath: c.RootPath, HostName: c.HostName,

		WatchesProcesses: c.Processes.enabled(), Match: c.Processes.Match, ProcessesName: c.Processes.ServiceName,
		Waits: c.Processes.Waits, WaitsCPU: float64(c.Processes.WaitsCPU),

		FilesName: c.Files.ServiceName,
		Files: agent.Files{
			Paths: c.Files.Paths, Format: c.Files.InputFormat,
			SkipExisting: c.Files.SkipExisting, AllocationInterval: c.Files.AllocationInterval,
		},
	}
}
