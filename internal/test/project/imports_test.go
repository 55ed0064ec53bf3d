package project

import (
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
	"github.com/otelstatsgo/otelstats-go/internal/version"
)

func runIn(t *testing.T, folder string, command ...string) string {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Dir, cmd.Stderr = folder, &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%v: %v\n%s%s", command, err, out, &stderr)
	}
	return string(out)
}

func TestImportRules(t *testing.T) {
	const (
		ours    = version.Module + "/"
		command = `cobra|` + ours + `internal/(cli|child|source/process|source/julia|report)$`
		testing = `^testing$|` + ours + `internal/test/`
		heavy   = `otel/sdk|otel/exporters|grpc|protobuf|` + ours + `otelstats$|` + command
	)
	for packages, forbidden := range map[string]string{
		"./jitmetrics/pystats ./jitmetrics/juliatrace ./jitmetrics/perfmap ./jitmetrics/procmaps ./sampler/vernier": `opentelemetry|` + heavy,
		"./jitmetrics ./lockwait": `google/pprof|` + heavy,
		"./sampler":               heavy,
		"./otelstats":             command + "|" + testing,
		"./cmd/otelstats":         testing,
	} {
		for dependency := range strings.FieldsSeq(runIn(t, fixture.Root(), append([]string{"go", "list", "-deps"}, strings.Fields(packages)...)...)) {
			if regexp.MustCompile(forbidden).MatchString(dependency) {
				t.Errorf("%s must not link %s", packages, dependency)
			}
		}
	}
}

func TestRootModuleIsInstallable(t *testing.T) {
	if found := regexp.MustCompile(`(?m)^replace|go-deadlock|wazero|io/collector`).Find(fixture.Read(t, "../../../go.mod")); found != nil {
		t.Errorf("go.mod has %s", found)
	}
}
