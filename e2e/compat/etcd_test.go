package compat

import (
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/otelstatsgo/otelstats-go/e2e/internal/harness"
	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
	"github.com/otelstatsgo/otelstats-go/internal/test/otlptest"
)

// etcd is built straight from the module cache, on its own OpenTelemetry v1.20, whose provider it keeps private.
func TestEtcd(t *testing.T) {
	const server = "go.etcd.io/etcd/server/v3"
	otelstats, dir := fixture.Build(t, "cmd/otelstats"), t.TempDir()
	t.Chdir(dir)
	harness.Run(t, "go", "mod", "init", "example.com/build")
	harness.Run(t, "go", "get", server+"@v3.5.21")
	goMod := fixture.Read(t, "go.mod")
	harness.Run(t, "env", "GOPROXY=off", otelstats, "go", "build", "-o", "etcd", server)
	fixture.Equal(t, "go.mod", string(fixture.Read(t, "go.mod")), string(goMod))

	backend := otlptest.Start(t, otlptest.Config{Protocol: "grpc"})
	clients, peers := "http://"+harness.FreeAddress(t), "http://"+harness.FreeAddress(t)
	fixture.Check(t, os.Mkdir("data", 0o700))
	harness.Background(t, filepath.Join(dir, "etcd"), "--data-dir=data", "--unsafe-no-fsync",
		"--listen-client-urls="+clients, "--advertise-client-urls="+clients,
		"--listen-peer-urls="+peers, "--initial-advertise-peer-urls="+peers, "--initial-cluster=default="+peers,
		"--experimental-enable-distributed-tracing", "--experimental-distributed-tracing-sampling-rate=1000000",
		"--experimental-distributed-tracing-address="+strings.TrimPrefix(backend.URL, "http://"))
	harness.AwaitURL(t, clients+"/health")

	call := func(method, body string) {
		if response, err := http.Post(clients+"/v3/"+method, "application/json", strings.NewReader(body)); err == nil {
			_, _ = io.Copy(io.Discard, response.Body)
			response.Body.Close()
		}
	}
	encode := func(s string) string { return base64.StdEncoding.EncodeToString([]byte(s)) }
	value := encode(strings.Repeat("v", 100_000))
	for i := range 200 {
		call("kv/put", fmt.Sprintf(`{"key": %q, "value": %q}`, encode(fmt.Sprint(i)), value))
	}
	loading, stop := context.WithCancel(t.Context())
	var load sync.WaitGroup
	defer load.Wait()
	defer stop()
	load.Go(func() {
		for loading.Err() == nil {
			call("kv/range", fmt.Sprintf(`{"key": %q, "count_only": true}`, encode("1")))
		}
	})

	nameOf := func(spanID string) string {
		for _, name := range []string{"etcdserverpb.KV/Range", "etcdserverpb.Maintenance/Defragment"} {
			for _, span := range backend.Spans(name) {
				if span.ID == spanID {
					return name
				}
			}
		}
		return ""
	}
	fixture.Eventually(t, "a Range that waited for a Defragment", func() bool {
		call("maintenance/defragment", "{}")
		for _, wait := range backend.Spans("lock.wait backend.baseReadTx.mu") {
			isLinked := len(wait.Links) == 1 && strings.HasSuffix(nameOf(wait.Links[0]), "/Defragment")
			if isLinked && strings.HasSuffix(nameOf(wait.Parent), "/Range") {
				fixture.Contains(t, wait.Attrs["lock.holder.caller"], "backend.(*backend).defrag")
				return true
			}
		}
		return false
	})
}
