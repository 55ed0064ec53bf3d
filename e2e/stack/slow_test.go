package stack

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"

	"github.com/otelstatsgo/otelstats-go/e2e/internal/harness"
	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
)

// flaws has, for each endpoint of testdata/slow, its largest state, and the caller and the comment of its line.
var flaws = map[string]struct{ state, caller, line string }{
	"healthy":         {state: "io"},
	"channel":         {"channel", "main.enqueue", "a full channel"},
	"limiter":         {"channel", "main.throttle", "a rate limiter"},
	"retry":           {"sleep", "main.(*service).retry", "a retry"},
	"upstream":        {"io", "main.(*service).call", "a slow upstream"},
	"grpc":            {"io", "main.(*service).ask", "a slow gRPC backend"},
	"compute":         {state: "running"},
	"pool":            {"lock", "main.(*service).query", "an exhausted pool"},
	"background":      {state: "runnable"},
	"background-grpc": {state: "runnable"},
}

const slowResponse = 200 * time.Millisecond

func startUpstream(t *testing.T) (url string) {
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/slow" {
			time.Sleep(slowResponse)
		}
	}))
	t.Cleanup(server.Close)
	return server.URL
}

type backend struct {
	healthpb.UnimplementedHealthServer
}

func (backend) Check(_ context.Context, r *healthpb.HealthCheckRequest) (*healthpb.HealthCheckResponse, error) {
	if r.GetService() == "slow" {
		time.Sleep(slowResponse)
	}
	return new(healthpb.HealthCheckResponse), nil
}

func startBackend(t *testing.T) (address string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	fixture.Check(t, err)
	server := grpc.NewServer()
	healthpb.RegisterHealthServer(server, backend{})
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return listener.Addr().String()
}

func TestSlowRequests(t *testing.T) {
	dir := harness.NewHost(t, "slow", "github.com/jackc/pgx/v5@v5.13.0", "github.com/redis/go-redis/v9@v9.24.1",
		"go.opentelemetry.io/contrib/instrumentation/net/http/otelhttp@v0.73.0", "golang.org/x/time@v0.16.0",
		"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc@v1.48.0")
	harness.RunIn(t, dir, fixture.Build(t, "cmd/otelstats"), "go", "build", "-o", "host")
	source := strings.Split(string(fixture.Read(t, dir+"/main.go")), "\n")
	s := startStack(t)
	printed := fixture.Run(t, dir, "./host", harness.StartPostgres(t), harness.StartRedis(t), startUpstream(t), startBackend(t))

	requests := make(map[string][]jaegerSpan)
	for line := range strings.Lines(printed) {
		endpoint, trace, _ := strings.Cut(strings.TrimSpace(line), " ")
		requests[endpoint] = append(requests[endpoint], s.span(t, trace, endpoint))
	}
	for endpoint, want := range flaws {
		line := 1 + slices.IndexFunc(source, func(l string) bool { return strings.HasSuffix(l, "// "+want.line) })
		var wrong []map[string]any
		for _, span := range requests[endpoint] {
			hasLine := strings.Contains(span.tag("goroutine.block.stacktrace"), fmt.Sprintf("host/main.go:%d\n", line))
			isRight := largestState(span, want.state) == want.state && span.tag("goroutine.block.caller") == want.caller
			// Go notices ready I/O late while it is short of CPU, so such a request may also have a line.
			if want.state == "runnable" {
				isRight = largestState(span, want.state) == want.state
			}
			if !isRight || want.caller != "" && !hasLine {
				wrong = append(wrong, span.Attributes().AsRaw())
			}
		}
		if len(requests[endpoint])-len(wrong) < 2 { // A loaded machine may spoil one of the three.
			t.Errorf("%s should be %v, but has %v", endpoint, want, wrong)
		}
	}
}

// largestState ignores the states that a loaded machine adds, unless one of those is wanted.
func largestState(span jaegerSpan, wanted string) string {
	seconds := func(state string) float64 {
		value, _ := strconv.ParseFloat(span.tag("goroutine.time."+state), 64)
		return value
	}
	states := []string{"other", "running", "gc", "lock", "channel", "sync", "io", "syscall", "sleep", wanted}
	return slices.MaxFunc(states, func(a, b string) int { return cmp.Compare(seconds(a), seconds(b)) })
}

func (s *stack) testSlowRequestToLine(t *testing.T) {
	request := s.span(t, s.search(t, "shop", "GET /quote", 0), "GET /quote")
	fixture.Equal(t, "the state", largestState(request, "sleep"), "sleep")
	fixture.Equal(t, "the caller", request.tag("goroutine.block.caller"), "main.askCarrier")
	s.expectOnly(t, `goroutine_request_time_seconds_total{goroutine_request_name="GET /quote", goroutine_state="sleep"} > 0.2`, "job=shop")
}
