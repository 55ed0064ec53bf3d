package requesttime_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
)

const upstreamVariable = "REQUESTTIME_TEST_UPSTREAM"

func TestMain(m *testing.M) {
	if os.Getenv(upstreamVariable) == "" {
		m.Run()
		return
	}
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		delay, _ := time.ParseDuration(r.URL.RawQuery)
		time.Sleep(delay)
	}))
	server.Config.Protocols = new(http.Protocols)
	server.Config.Protocols.SetHTTP1(true)
	server.Config.Protocols.SetUnencryptedHTTP2(true)
	server.Start()
	fmt.Println(server.URL)
	_, _ = io.Copy(io.Discard, os.Stdin)
}

// startUpstream returns the URL of a server in another process, which this one's lack of CPU does not slow.
// A request's query is its delay.
func startUpstream(t *testing.T) string {
	cmd := exec.CommandContext(t.Context(), os.Args[0])
	cmd.Env = append(os.Environ(), upstreamVariable+"=1")
	_, err := cmd.StdinPipe() // Its end also stops the server.
	fixture.Check(t, err)
	stdout, err := cmd.StdoutPipe()
	fixture.Check(t, err)
	fixture.Check(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })
	url, err := bufio.NewReader(stdout).ReadString('\n')
	fixture.Check(t, err)
	return strings.TrimSpace(url)
}

// starve calls f while other goroutines compete for the only processor.
func starve(f func()) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	var isDone atomic.Bool
	var hogs sync.WaitGroup
	defer hogs.Wait()
	defer isDone.Store(true)
	for range 6 {
		hogs.Go(func() {
			for !isDone.Load() {
				continue
			}
		})
	}
	f()
}

func TestAStarvedHTTPCall(t *testing.T) {
	s, url := newService(t, true), startUpstream(t)
	var http1, http2 http.Protocols
	http1.SetHTTP1(true)
	http2.SetUnencryptedHTTP2(true)
	for name, c := range map[string]struct {
		transport    *http.Transport
		delay, state string
	}{
		"HTTP/1":           {&http.Transport{Protocols: &http1}, "1ms", "runnable"},
		"HTTP/2":           {&http.Transport{Protocols: &http2}, "1ms", "runnable"},
		"a new connection": {&http.Transport{DisableKeepAlives: true}, "1ms", "runnable"},
		"a slow upstream":  {&http.Transport{}, "1s", "io"},
	} {
		t.Run(name, func(t *testing.T) {
			defer c.transport.CloseIdleConnections()
			call := func(delay string) {
				response, err := (&http.Client{Transport: c.transport}).Get(url + "?" + delay)
				fixture.Check(t, err)
				response.Body.Close()
			}
			call("0s") // to connect
			eventually(t, func() (r result, isRight bool) {
				starve(func() { r = s.request(func(context.Context) { call(c.delay) }) })
				t.Logf("of %.3f s, %.3f are runnable and %.3f io", r.duration, r.time("runnable"), r.time("io"))
				return r, r.time(c.state) > 0.7*r.duration
			})
		})
	}
}
