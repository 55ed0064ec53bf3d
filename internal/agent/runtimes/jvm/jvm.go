// Package jvm reads the JIT's metrics from a running HotSpot JVM, with no agent.
package jvm

import (
	"regexp"

	"github.com/otelstatsgo/otelstats-go/internal/agent/runtimes"
)

// Runtime describes the JVM.
var Runtime = &runtimes.Runtime{
	Name:       "jvm",
	Executable: regexp.MustCompile(`^javaw?$`),
	Library:    regexp.MustCompile(`^libjvm\.so`),
	NewReader:  func() runtimes.Reader { return new(reader) },
	Syntax:     syntax,
	Variables:  []string{toolOptions, launcherOptions, lastOptions},
	Settings:   settings,
}

var syntax = &runtimes.Syntax{
	Inline: regexp.MustCompile(`^@`), // a file of arguments, which may hold the main class
	Valued: regexp.MustCompile(`^(-cp|-classpath|-p|` +
		`--(class-path|(upgrade-)?module-path|(add|limit)-\w+|patch-module|enable-native-access|source))$`),
	Standalone: regexp.MustCompile(`^-[^-]`), // This includes -jar, since other options may come before the file.
	Names:      regexp.MustCompile(`^(?:-m|--module)(?:=(.*))?$`),
	// This is a source file, or a class with or without its package.
	Program: regexp.MustCompile(`\.java$|^([a-z]\w*\.)*[A-Z][a-z]\w*$`),
}
