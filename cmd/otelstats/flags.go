package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/otelstatsgo/otelstats-go/internal/agent"
	"github.com/otelstatsgo/otelstats-go/internal/agent/waitsampler"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/files"
)

// A choice is the value of a flag that takes one of a few names.
type choice struct {
	value *string
	names []string
}

func (c choice) String() string { return *c.value }
func (choice) Type() string     { return "name" }

func (c choice) Set(name string) error {
	if !slices.Contains(c.names, name) {
		return fmt.Errorf("it must be one of %s", strings.Join(c.names, ", "))
	}
	*c.value = name
	return nil
}

// inputFormatFlag adds --input-format. Its value stays empty if the format is to be detected.
func inputFormatFlag(cmd *cobra.Command, value *string) {
	names := files.FormatNames()
	cmd.Flags().Var(choice{value, names}, "input-format",
		"read all inputs as one of "+strings.Join(names, ", ")+", instead of detecting the format")
	complete(cmd, "input-format", names...)
}

// reportFormatFlag adds a flag whose value is a key of report.Formats.
func reportFormatFlag(cmd *cobra.Command, value *string, flag string) {
	names := []string{"text", "markdown", "json"}
	*value = names[0]
	cmd.Flags().Var(choice{value, names}, flag, "print the report as text, markdown or json")
	complete(cmd, flag, names...)
}

// A budget is the value of --waits-cpu.
type budget waitsampler.Budget

func (b *budget) String() string { return fmt.Sprint(float64(*b), "%") }
func (*budget) Type() string     { return "percent" }

func (b *budget) Set(text string) error {
	percent, err := agent.ParsePercent(text)
	if err != nil {
		return err
	}
	*b = budget(percent)
	return waitsampler.Budget(percent).Check()
}

// complete gives the shell the values of a flag.
func complete(cmd *cobra.Command, flag string, values ...string) {
	completions := cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp)
	if err := cmd.RegisterFlagCompletionFunc(flag, completions); err != nil {
		panic(err) // the flag's name is misspelled
	}
}
