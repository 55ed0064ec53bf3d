package otlp

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"go.opentelemetry.io/otel/sdk/resource"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/export"
	"github.com/otelstatsgo/otelstats-go/internal/plugin/metrics"
	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
	"github.com/otelstatsgo/otelstats-go/internal/test/otlptest"
)

// start returns a pipeline to the endpoint in the environment. Its counter "count" stands at 100.
func start(t *testing.T) *export.Pipeline {
	p, err := New(t.Context(), Config{Interval: time.Hour, Losses: &metrics.Losses{Handle: func(error) {}}})
	fixture.Check(t, err)
	counter, err := p.Meters.Meter("test").Int64Counter("count")
	fixture.Check(t, err)
	counter.Add(t.Context(), 100)
	return p
}

func eachProtocol(t *testing.T, test func(t *testing.T, protocol string)) {
	for _, protocol := range otlptest.Protocols {
		t.Run(protocol, func(t *testing.T) { test(t, protocol) })
	}
}

func TestOnlyAnAcknowledgementIsADelivery(t *testing.T) {
	const page = "<!doctype html><title>Welcome</title><p>Please sign in."
	for name, c := range map[string]struct {
		redirect, status  int // A redirect leads to the rest of the response.
		contentType, body string
		want              string // in the error
	}{
		"empty 200":             {status: 200},
		"empty 200 called HTML": {status: 200, contentType: "text/html"},
		"204":                   {status: 204},
		"protobuf":              {status: 200, contentType: "application/x-protobuf", body: "\n\x00"},
		"unlabelled protobuf":   {status: 200, body: "\n\x00"},
		"JSON":                  {status: 202, contentType: "application/json", body: "{}"},
		"OK":                    {status: 200, body: "OK\n"},
		"307 to a collector":    {redirect: 307, status: 200},

		"front page":       {status: 200, contentType: "text/html; charset=utf-8", body: page, want: "web page"},
		"an error in JSON": {status: 200, contentType: "application/json", body: `{"error":"log in"}`, want: "log in"},
		"mislabelled page": {status: 200, contentType: "application/json", body: page, want: "web page"},
		"plain text":       {status: 200, contentType: "text/plain", body: "Please sign in.", want: "web page"},
		"301":              {redirect: 301, status: 200, want: "/login (301"},
		"302":              {redirect: 302, status: 200, body: page, want: "/login (302"},
		"303":              {redirect: 303, status: 204, want: "/login (303"},
		"307 to a page":    {redirect: 307, status: 200, body: page, want: "web page"},
		"404":              {status: 404, want: "404"},
	} {
		t.Run(name, func(t *testing.T) {
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if c.redirect != 0 && r.URL.Path != "/login" {
					http.Redirect(w, r, "/login?state=1", c.redirect)
					return
				}
				w.Header().Set("Content-Type", c.contentType)
				w.WriteHeader(c.status)
				_, _ = io.WriteString(w, c.body)
			}))
			defer server.Close()
			otlptest.Aim(t, server.URL, HTTPProtobuf)
			p := start(t)
			_, span := p.Tracers.Tracer("test").Start(t.Context(), "request")
			span.End()
			err := p.EndMetrics(t.Context())
			points, spans := p.Accepted()
			if c.want == "" {
				fixture.Check(t, err)
				fixture.Equal(t, "accepted", []int64{points, spans}, []int64{1, 1})
				return
			}
			fixture.Contains(t, fmt.Sprint(err), "1 span not delivered", "1 metric point not delivered", c.want)
			fixture.Equal(t, "accepted", points+spans, 0)
		})
	}
}

func TestMetricsAreRetriedAfterADroppedConnection(t *testing.T) {
	eachProtocol(t, func(t *testing.T, protocol string) {
		server := otlptest.Start(t, otlptest.Config{Protocol: protocol})
		server.Set(otlptest.Down)
		p, ended := start(t), make(chan error)
		go func() { ended <- p.EndMetrics(t.Context()) }()
		fixture.Eventually(t, "a first attempt", func() bool { return server.Refused.Load() > 0 })
		server.Set(otlptest.Healthy)
		fixture.Check(t, <-ended)
		fixture.Equal(t, "count", server.Value("count"), 100)
	})
}

func TestDeltasAreRetriedAfterARefusedConnection(t *testing.T) {
	server := otlptest.Start(t, otlptest.Config{Protocol: HTTPProtobuf})
	t.Setenv(envPrefix+"METRICS_TEMPORALITY_PREFERENCE", "delta")
	settings, err := readSettings(new(environment), export.Metrics, new(Config))
	fixture.Check(t, err)
	exporter, err := newMetricExporter(t.Context(), settings, true)
	fixture.Check(t, err)
	var dials atomic.Int64
	base := exporter.(metricExporter).connection.(*transport).Transport
	dial := base.DialContext
	base.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		if dials.Add(1) == 1 {
			return nil, &net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}
		}
		return dial(ctx, network, address)
	}
	p := export.NewPipeline(export.PipelineConfig{
		Metrics: exporter, MetricsTo: settings.destination(),
		Resource: resource.Empty(), Interval: time.Hour, Losses: new(metrics.Losses),
	})
	counter, err := p.Meters.Meter("test").Int64Counter("count")
	fixture.Check(t, err)
	counter.Add(t.Context(), 100)
	fixture.Check(t, p.EndMetrics(t.Context()))
	fixture.Equal(t, "count", server.Value("count"), 100)
	fixture.Equal(t, "dials", dials.Load(), 2)
}

func TestDeltasThatMayHaveArrivedAreNotSentAgain(t *testing.T) {
	eachProtocol(t, func(t *testing.T, protocol string) {
		server := otlptest.Start(t, otlptest.Config{Protocol: protocol})
		t.Setenv(envPrefix+"METRICS_TEMPORALITY_PREFERENCE", "delta")
		server.Set(otlptest.Hang)
		p, ended := start(t), make(chan error)
		go func() { ended <- p.EndMetrics(t.Context()) }()
		fixture.Eventually(t, "the request", func() bool { return server.Refused.Load() > 0 })
		server.Set(otlptest.Down) // drops the connection before the response
		server.Set(otlptest.Healthy)
		fixture.Contains(t, fmt.Sprint(<-ended), "1 metric point not delivered", "may have arrived")
		fixture.Equal(t, "points sent again", len(server.History("count")), 0)
	})
}

func TestDeltasThatAServerTurnsAwayAreRetried(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	fixture.Check(t, err)
	var calls atomic.Int64
	server := grpc.NewServer(grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
		if calls.Add(1) == 1 {
			return status.Error(codes.Unavailable, "out of memory")
		}
		return stream.SendMsg(new(emptypb.Empty))
	}))
	go server.Serve(listener) //nolint:errcheck // The export fails if this does.
	defer server.Stop()
	otlptest.Aim(t, "http://"+listener.Addr().String(), GRPC)
	t.Setenv(envPrefix+"METRICS_TEMPORALITY_PREFERENCE", "delta")
	fixture.Check(t, start(t).EndMetrics(t.Context()))
	fixture.Equal(t, "calls", calls.Load(), 2)
}

// writeCertificate writes a self-signed certificate for loopback, and its key.
func writeCertificate(t *testing.T, name, certFile, keyFile string) {
	public, private, err := ed25519.GenerateKey(nil)
	fixture.Check(t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	template.Subject.CommonName = name
	cert, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	fixture.Check(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	fixture.Check(t, err)
	fixture.Write(t, certFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}))
	fixture.Write(t, keyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}))
}

func TestARenewedClientCertificateIsUsedAtTheNextHandshake(t *testing.T) {
	eachProtocol(t, func(t *testing.T, protocol string) {
		directory := t.TempDir()
		file := func(name string) string { return filepath.Join(directory, name) }
		writeCertificate(t, "server", file("server.pem"), file("server.key"))
		writeCertificate(t, "first", file("client.pem"), file("client.key"))
		pair, err := tls.LoadX509KeyPair(file("server.pem"), file("server.key"))
		fixture.Check(t, err)
		var client atomic.Value
		server := otlptest.Start(t, otlptest.Config{Protocol: protocol, TLS: &tls.Config{
			Certificates: []tls.Certificate{pair}, ClientAuth: tls.RequireAnyClientCert,
			VerifyConnection: func(state tls.ConnectionState) error {
				client.Store(state.PeerCertificates[0].Subject.CommonName)
				return nil
			},
		}})
		t.Setenv(envPrefix+"CERTIFICATE", file("server.pem"))
		t.Setenv(envPrefix+"CLIENT_CERTIFICATE", file("client.pem"))
		t.Setenv(envPrefix+"CLIENT_KEY", file("client.key"))
		p := start(t)
		reconnect := func() any {
			client.Store("")
			server.Set(otlptest.Down)
			server.Set(otlptest.Healthy)
			fixture.Check(t, p.ForceFlush(t.Context()))
			return client.Load()
		}
		fixture.Equal(t, "at first", reconnect(), "first")
		writeCertificate(t, "half", file("client.pem"), file("other.key"))
		fixture.Equal(t, "while the files do not match", reconnect(), "first")
		writeCertificate(t, "second", file("client.pem"), file("client.key"))
		fixture.Equal(t, "after the renewal", reconnect(), "second")
		fixture.Check(t, p.EndMetrics(t.Context()))
	})
}

func TestGRPCReachesAUnixSocket(t *testing.T) {
	t.Chdir(t.TempDir()) // The path of a socket must be short.
	listener, err := net.Listen("unix", "otlp.sock")
	fixture.Check(t, err)
	var requests atomic.Int64
	server := grpc.NewServer(grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
		requests.Add(1)
		return errors.Join(stream.RecvMsg(new(emptypb.Empty)), stream.SendMsg(new(emptypb.Empty)))
	}))
	defer server.Stop()
	go func() { _ = server.Serve(listener) }()

	read(t, "ENDPOINT=unix:otlp.sock COMPRESSION=gzip")
	fixture.Check(t, start(t).EndMetrics(t.Context()))
	fixture.Equal(t, "requests", requests.Load(), 1)
}
