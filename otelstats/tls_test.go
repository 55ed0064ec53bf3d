package otelstats_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/otelstatsgo/otelstats-go/internal/test/fixture"
	"github.com/otelstatsgo/otelstats-go/internal/test/otlptest"
)

type identity struct {
	tls.Certificate
	certFile, keyFile string
}

// issue returns a certificate for loopback, or a CA's if there is no issuer.
func issue(t *testing.T, issuer *identity) *identity {
	public, private, err := ed25519.GenerateKey(nil)
	fixture.Check(t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, IsCA: issuer == nil, BasicConstraintsValid: true}
	template.Subject.CommonName = rand.Text()
	parent, signer := template, any(private)
	if issuer != nil {
		parent, signer = issuer.Leaf, issuer.PrivateKey
	}
	cert, err := x509.CreateCertificate(rand.Reader, template, parent, public, signer)
	fixture.Check(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	fixture.Check(t, err)
	save := func(kind string, der []byte) string {
		return fixture.Write(t, filepath.Join(t.TempDir(), "file.pem"), pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
	}
	id := &identity{certFile: save("CERTIFICATE", cert), keyFile: save("PRIVATE KEY", key)}
	id.Certificate, err = tls.LoadX509KeyPair(id.certFile, id.keyFile)
	fixture.Check(t, err)
	return id
}

func TestTLS(t *testing.T) {
	ca := issue(t, nil)
	client, trusted := issue(t, ca), x509.NewCertPool()
	trusted.AddCert(ca.Leaf)
	for name, c := range map[string]struct{ setting, want string }{
		"right":       {"TIMEOUT=10000", ""},
		"wrong CA":    {"CERTIFICATE=" + issue(t, nil).certFile, "certificate signed by unknown authority"},
		"wrong token": {"HEADERS=authorization=Bearer%20other-s3cret", "[redacted]"},
	} {
		t.Run(name, func(t *testing.T) {
			eachProtocol(t, func(t *testing.T, protocol string) {
				server := otlptest.Start(t, otlptest.Config{Protocol: protocol, Authorization: "Bearer s3cret", TLS: &tls.Config{
					Certificates: []tls.Certificate{issue(t, ca).Certificate}, ClientCAs: trusted, ClientAuth: tls.RequireAndVerifyClientCert,
				}})
				for _, setting := range []string{
					"CERTIFICATE=" + ca.certFile, "CLIENT_CERTIFICATE=" + client.certFile, "CLIENT_KEY=" + client.keyFile,
					"HEADERS=authorization=Bearer%20s3cret", "TIMEOUT=1500", c.setting,
				} {
					setenv(t, "OTEL_EXPORTER_OTLP_"+setting)
				}
				err := exportOneWait(t)
				if c.want == "" {
					fixture.Check(t, err)
					fixture.Equal(t, "received", received(server), [2]int{1, 1})
					return
				}
				fixture.Contains(t, fmt.Sprint(err), server.URL, c.want)
				fixture.Equal(t, "has the secret", strings.Contains(fmt.Sprint(err), "s3cret"), false)
			})
		})
	}
}
