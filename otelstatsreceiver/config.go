package otelstatsreceiver

import (
	"errors"
	"fmt"
	"time"

	"github.com/otelstatsgo/otelstats-go/internal/agent"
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

// ProcessesConfig selects the processes to monitor. It takes either All or Match.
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
	value, err := agent.ParsePercent(string(text))
	*p = Percent(value)
	return err
}

// MetricConfig holds the settings of one metric.
type MetricConfig struct {
	// Enabled is true if it is nil.
	Enabled *bool `mapstructure:"enabled"`

	_ struct{}
}

// FilesConfig selects the files to follow.
type FilesConfig struct {
	// Paths are files and directories, which need not exist yet.
	Paths []string `mapstructure:"paths"`
	// SkipExisting skips what the files hold when the receiver starts.
	SkipExisting bool `mapstructure:"skip_existing"`
	// InputFormat is pystats, julia, vernier or perfmap. If it is empty, it is detected.
	InputFormat string `mapstructure:"input_format"`
	// AllocationInterval is the allocation_interval that Vernier ran with, which its profiles do not hold.
	AllocationInterval int64 `mapstructure:"allocation_interval"`
	// ServiceName is the service.name of what the files hold. The default is "otelstats".
	ServiceName string `mapstructure:"service_name"`

	_ struct{}
}

// Validate reports all that is wrong with the settings.
func (c *Config) Validate() error {
	problems := []error{c.agent().Validate()}
	for name := range c.Metrics {
		if !agent.IsMetric(name) {
			problems = append(problems, fmt.Errorf("metrics: there is none named %q", name))
		}
	}
	return errors.Join(problems...)
}

func (c *Config) isEnabled(metric string) bool {
	enabled := c.Metrics[metric].Enabled
	return enabled == nil || *enabled
}

func (c *Config) agent() *agent.Receiver {
	return &agent.Receiver{
		Interval: c.CollectionInterval, RootPath: c.RootPath, HostName: c.HostName,

		All: c.Processes.All, Match: c.Processes.Match, ProcessesName: c.Processes.ServiceName,
		Waits: c.Processes.Waits, WaitsCPU: float64(c.Processes.WaitsCPU),

		FilesName: c.Files.ServiceName,
		Files: agent.Files{
			Paths: c.Files.Paths, Format: c.Files.InputFormat,
			SkipExisting: c.Files.SkipExisting, AllocationInterval: c.Files.AllocationInterval,
		},
	}
}
