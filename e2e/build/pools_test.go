package build

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/otelstatsgo/otelstats-go/e2e/internal/harness"
	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
)

// poolScenes has, for each scene in testdata/pools, all of its lock spans but the root of a stuck trace.
// Each is the start of its line, and then parts of that. A part after "!" must be absent.
var poolScenes = map[string][][]string{
	"two pools": {
		{`lock.wait main.store.db under "lookup" link=report `, "lock.kind=pool ", "lock.capacity=1 ",
			"code.function.name=main.lookup ", "lock.holder.caller=main.report ",
			"lock.holder.ended=false", "!lock.acquired"},
		{`lock.wait main.store.db under "lookup" link=report `},
	},
	"leak": {
		{`lock.wait main.init.leaky under "starved" link=begin `, "lock.acquired=false ", "lock.holder.ended=true ",
			"lock.holder.span_name=leaker ", "lock.holder.function=main.forget ", "main.forget host/sql.go:"},
		{"lock.stuck main.init.leaky ", "lock.holder.ended=true ", "lock.holder.caller=main.forget "},
		{"lock.held main.init.leaky ", "lock.holder.count=1 ", "main.forget host/sql.go:"},
	},
	"short span": {{`lock.wait main.init.db under "starved" link=begin `, "lock.holder.ended=false "}},
	"deadlock": {
		{"lock.stuck main.init.db ", "lock.waiter.count=4 ", "lock.capacity=4 ",
			"lock.holder.blocked_on=main.init.db "},
		{"lock.held main.init.db ", "lock.holder.count=4 ", "lock.holder.span_name=transfer "},
	},
	"http": {
		{`lock.wait main.payments under "payment" link=slow payment `, "lock.kind=pool ", "!lock.acquired"},
		{`lock.wait main.search under "search" link=slow search `, "!lock.acquired"},
		{`lock.wait main.search under "impatient" link=slow search `, "lock.acquired=false "},
	},
	"semaphore": {
		{`lock.wait main.memory under "large" link=render `, "lock.kind=semaphore ", "lock.capacity=10 ",
			"lock.holder.caller=main.render "},
	},
	"unmatched":    {{`lock.wait main.memory under "large" `, "!lock.holder", "!link="}},
	"singleflight": {{`lock.wait main.cache.flights under "joiner" link=leader `, "lock.kind=singleflight "}},
	"errgroup":     {{`lock.wait main.service.jobs under "second" link=first `, "lock.kind=semaphore "}},
	"own jobs":     {},
	"long batch":   {},
	"own deadlock": {{`lock.wait main.init.db under "starved" `, "lock.acquired=false "}},
	"many holders": {{"lock.wait ", "lock.holder.caller=main.hog ", "lock.holder.count=800 "}},
	"slow reset":   {{"lock.wait ", "lock.holder.caller=main.report "}},
	"layers": {
		{`lock.wait main.memory under "while in use" link=opener `},
		{`lock.wait main.memory under "starved" `, "!lock.holder"},
	},
	"middleware": {{"lock.wait ", "code.function.name=main.get ", "lock.holder.caller=main.export "}},
	"streams":    {{"lock.wait ", `under "price" link=export `, "lock.capacity=1 ", "lock.holder.caller=main.export "}},
	"redis":      {{`lock.wait main.app.cache under "profile" link=follow `, "lock.holder.caller=main.(*app).follow "}},

	"leak in a child":  leak,
	"leak of a Conn":   leak,
	"leak of a weight": leak,
	"leak of a body":   leak,

	"canceled transaction": noLeak,
	"canceled constructor": noLeak,
	"canceled dial":        noLeak,
	"destroyed resource":   noLeak,
	"running child":        noLeak,
	"running job":          noLeak,
	"consumer":             noLeak,

	"puddle": {{`lock.wait main.service.conns under "quick" link=slow `, "lock.kind=pool "}},
}

var (
	leak   = [][]string{{"lock.wait ", "lock.holder.span_name=holder ", "lock.holder.ended=true "}}
	noLeak = [][]string{{"lock.wait ", "lock.holder.span_name=holder ", "lock.holder.ended=false "}}
)

// redisVersions has an old release and the newest. Unlike those of harness.Libraries, their own tests need a server.
var redisVersions = []string{"v9.0.5", "v9.24.1"}

func TestPools(t *testing.T) {
	otelstats := fixture.Build(t, "cmd/otelstats")
	for i, toolchain := range []string{"GOTOOLCHAIN=local", harness.NextGo} {
		required := []string{"go.opentelemetry.io/otel/sdk@v1.34.0", "github.com/redis/go-redis/v9@" + redisVersions[i]}
		dir := harness.NewHost(t, "pools", append(required, harness.Libraries[i]...)...)
		fixture.Equal(t, "the build's notes", harness.RunIn(t, dir, toolchain, otelstats, "go", "build", "-o", "host", "."), "")
		for scene, want := range poolScenes {
			t.Run(toolchain+"/"+scene, func(t *testing.T) {
				t.Parallel()
				checkLockSpans(t, harness.RunIn(t, dir, "OTELSTATS_STUCK_THRESHOLD=900ms", "./host", scene), want)
			})
		}
	}
}

func TestAnOldPoolGetsOneLine(t *testing.T) {
	otelstats := fixture.Build(t, "cmd/otelstats")
	dir := harness.NewHost(t, "oldpool", "github.com/jackc/puddle@v1.3.0")
	printed := harness.RunIn(t, dir, otelstats, "go", "build", "-o", "host", ".")
	fixture.Contains(t, printed, "waits for pgx's pool are not measured")
	fixture.Equal(t, "warnings", strings.Count(printed, "not measured"), 1)
}

func checkLockSpans(t *testing.T, printed string, want [][]string) {
	fixture.Equal(t, "secrets and hosts", regexp.MustCompile(`secret|127\.0`).FindString(printed), "")
	lines := slices.DeleteFunc(strings.Split(printed, "\n"), func(line string) bool {
		return !strings.HasPrefix(line, "lock.") || !strings.Contains(line, "lock.kind=")
	})
	if len(lines) != len(want) {
		t.Fatalf("want %d spans in:\n%s", len(want), printed)
	}
	for _, parts := range want {
		i := slices.IndexFunc(lines, func(line string) bool { return strings.HasPrefix(line, parts[0]) })
		if i < 0 {
			t.Fatalf("%s is missing from:\n%s", parts[0], printed)
		}
		for _, part := range parts[1:] {
			if text, isBanned := strings.CutPrefix(part, "!"); strings.Contains(lines[i], text) == isBanned {
				t.Errorf("%s does not hold for: %s", part, lines[i])
			}
		}
	}
}
