package otelstatsreceiver

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/otelstatsgo/otelstats-go/internal/source/files"
	"github.com/otelstatsgo/otelstats-go/internal/source/process"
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
	RootPath  string          `mapstructure:"root_path"`
	Processes ProcessesConfig `mapstructure:"processes"`
	Files     FilesConfig     `mapstructure:"files"`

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
		problems = append(problems, fmt.Errorf("collection_interval is %v, but must be at least %v", c.CollectionInterval, minInterval))
	}
	if !c.Processes.enabled() && len(c.Files.Paths) == 0 {
		problems = append(problems, errors.New("there is nothing to read: set processes::all, processes::match or files::paths"))
	}
	if c.Processes.enabled() || c.RootPath != "" {
		if _, err := process.NewHost(c.RootPath); err != nil {
			problems = append(problems, fmt.Errorf("root_path: %w", err))
		}
	}
	_, err := c.Processes.pattern()
	return errors.Join(append(problems, err, c.Files.check())...)
}

func (c *ProcessesConfig) enabled() bool { return c.All || c.Match != "" }

// pattern returns nil unless Match is set.
func (c *ProcessesConfig) pattern() (*regexp.Regexp, error) {
	if c.Match == "" {
		return nil, nil
	}
	if c.All {
		return nil, errors.New("processes takes all or match, but not both")
	}
	pattern, err := process.ParseMatch(c.Match)
	if err != nil {
		return nil, fmt.Errorf("processes::match: %w", err)
	}
	return pattern, nil
}

func (c *FilesConfig) check() error {
	var problems []error
	if slices.Contains(c.Paths, "") || slices.Contains(c.Paths, files.Stdin) {
		problems = append(problems, errors.New("files::paths must hold only files and folders"))
	}
	if names := files.FormatNames(); c.InputFormat != "" && !slices.Contains(names, c.InputFormat) {
		problems = append(problems, fmt.Errorf("files::input_format is %q, but must be one of %s", c.InputFormat, strings.Join(names, ", ")))
	}
	if c.AllocationInterval < 0 {
		problems = append(problems, errors.New("files::allocation_interval must not be negative"))
	}
	return errors.Join(problems...)
}
