package build

import (
	"encoding/json"
	"os"
	"strconv"
	"testing"

	"github.com/otelstatsgo/otelstats-go/e2e/internal/harness"
	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
	"github.com/otelstatsgo/otelstats-go/internal/test/otlptest"
)

func TestPostgres(t *testing.T) {
	otelstats, url, dir := fixture.Build(t, "cmd/otelstats"), harness.StartPostgres(t), t.TempDir()
	fixture.Check(t, os.CopyFS(dir, os.DirFS("testdata/reports")))
	t.Chdir(dir)
	harness.Run(t, "go", "mod", "init", "example.com/reports")
	harness.Run(t, "go", "get", "github.com/jackc/pgx/v5@v5.13.0",
		"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc@v1.48.0")
	harness.Run(t, "go", "mod", "tidy")
	harness.Run(t, otelstats, "go", "build", "-o", "reports")

	for driver, name := range map[string]string{"sql": "main.store.db", "pgxpool": "main.store.pool"} {
		t.Run(driver, func(t *testing.T) {
			backend := otlptest.Start(t, otlptest.Config{})
			otlptest.Aim(t, backend.URL, "grpc")
			harness.Run(t, "./reports", driver, url)
			names := make(map[string]string)
			for _, span := range append(backend.Spans("GET /report"), backend.Spans("GET /lookup")...) {
				names[span.ID] = span.Name
			}
			waits := backend.Spans("lock.wait "+name, "lock.kind=pool", "lock.capacity=4")
			fixture.Equal(t, "waits", len(waits), 5)
			for _, wait := range waits {
				fixture.Equal(t, "the holder", wait.Attrs["lock.holder.caller"], "main.(*store).report")
				fixture.Equal(t, "the waiter", names[wait.Parent], "GET /lookup")
				fixture.Equal(t, "the link", names[wait.Links[0]], "GET /report")
				share, _ := strconv.ParseFloat(wait.Attrs["lock.holder.share"], 64)
				fixture.Near(t, "the share", share, 0.75, 0.01)
			}
		})
	}
}

func TestOverloadIsNeitherALeakNorStuck(t *testing.T) {
	otelstats, url := fixture.Build(t, "cmd/otelstats"), harness.StartPostgres(t)
	dir := harness.NewHost(t, "overload", "github.com/jackc/pgx/v5@v5.13.0", "go.opentelemetry.io/otel/sdk@v1.48.0")
	harness.RunIn(t, dir, otelstats, "go", "build", "-o", "host", ".")
	for _, driver := range []string{"sql", "pgxpool", "sql on pgxpool"} {
		t.Run(driver, func(t *testing.T) {
			printed := harness.RunIn(t, dir, "OTELSTATS_STUCK_THRESHOLD=2s", "./host", driver, url)
			t.Log(printed)
			var counts map[string]int
			fixture.Check(t, json.Unmarshal([]byte(printed), &counts))
			fixture.Equal(t, "is overloaded", counts["gave up"] > 0 && counts["with a holder"] > 0, true)
			fixture.Equal(t, "leaks", counts["leaks"], 0)
			fixture.Equal(t, "stuck traces", counts["stuck"], 0)
		})
	}
}
