package jvm

import (
	"regexp"
	"slices"
	"strings"
)

// These environment variables hold options. The first two come before the command line's options, and the last after.
const (
	toolOptions     = "JAVA_TOOL_OPTIONS"
	launcherOptions = "JDK_JAVA_OPTIONS"
	lastOptions     = "_JAVA_OPTIONS"
)

// properties maps each system property to the environment variable that it overrides in OpenTelemetry's Java agent.
var properties = map[string]string{
	"-Dotel.service.name":        "OTEL_SERVICE_NAME",
	"-Dotel.resource.attributes": "OTEL_RESOURCE_ATTRIBUTES",
}

// settings returns only those two properties, since other options hold secrets.
func settings(args []string, variables map[string]string) (found []string) {
	for _, option := range slices.Concat(
		words(variables[toolOptions]), words(variables[launcherOptions]),
		optionsIn(args), words(variables[lastOptions]),
	) {
		if name, value, _ := strings.Cut(option, "="); properties[name] != "" {
			found = append(found, properties[name]+"="+value)
		}
	}
	return found
}

// optionsIn returns the arguments that are the JVM's, and not the program's.
func optionsIn(args []string) []string {
	for i := 1; i < len(args); i++ {
		switch arg := args[i]; {
		case syntax.Valued.MatchString(arg):
			i++
		case strings.HasPrefix(arg, "@"): // a file of more options
		case !strings.HasPrefix(arg, "-"), strings.HasPrefix(arg, "--module="):
			return args[1:i]
		}
	}
	return args
}

var (
	word   = regexp.MustCompile(`(?:[^\s"']|"[^"]*"|'[^']*')+`)
	quoted = regexp.MustCompile(`"([^"]*)"|'([^']*)'`)
)

// words splits options as the JVM does: at white space, unless that is inside quotes.
func words(options string) []string {
	all := word.FindAllString(options, -1)
	for i := range all {
		all[i] = quoted.ReplaceAllString(all[i], "$1$2")
	}
	return all
}
