package otlp

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/export"
)

// Invalid headers and certificates are errors. Ignoring them would send data without the configured protection.

var headerName = regexp.MustCompile("^[\\w!#$%&'*+.^`|~-]+$")

func (s *settings) readHeaders(signal export.Signal) error {
	name, list := envOf(signal, "HEADERS")
	for i, entry := range strings.Split(list, ",") {
		if strings.TrimSpace(entry) == "" {
			continue
		}
		key, encoded, ok := strings.Cut(entry, "=")
		value, err := url.PathUnescape(strings.TrimSpace(encoded))
		isName := headerName.MatchString(strings.TrimSpace(key))
		if !ok || err != nil || !isName || strings.ContainsAny(value, "\r\n\x00") {
			return fmt.Errorf("entry %d of %s is not name=value with a percent-encoded value", i+1, name)
		}
		// A server may quote the whole value, or only the token after "Bearer".
		const shortest = 4
		for _, secret := range []string{value, value[strings.LastIndexByte(value, ' ')+1:]} {
			if len(secret) >= shortest {
				s.secrets = append(s.secrets, secret)
			}
		}
	}
	return nil
}

// readCertificates sets s.tls if any certificate is configured.
func (s *settings) readCertificates(signal export.Signal) error {
	caName, ca := envOf(signal, "CERTIFICATE")
	certName, cert := envOf(signal, "CLIENT_CERTIFICATE")
	keyName, key := envOf(signal, "CLIENT_KEY")
	for _, v := range [][2]string{{caName, ca}, {certName, cert}, {keyName, key}} {
		if strings.Contains(v[1], "-----BEGIN") {
			return fmt.Errorf("%s must be the path of a PEM file, not its content", v[0])
		}
	}
	if ca == "" && cert == "" && key == "" {
		return nil
	}
	s.tls = new(tls.Config)
	if ca != "" {
		pem, err := os.ReadFile(ca)
		if err != nil {
			return fmt.Errorf("%s: %w", caName, err)
		}
		if s.tls.RootCAs = x509.NewCertPool(); !s.tls.RootCAs.AppendCertsFromPEM(pem) {
			return fmt.Errorf("%s: %s holds no PEM certificate", caName, ca)
		}
	}
	if (cert == "") != (key == "") {
		return fmt.Errorf("%s and %s must be set together", certName, keyName)
	}
	if cert != "" {
		if err := setClientCertificate(s.tls, cert, key); err != nil {
			return fmt.Errorf("%s and %s: %w", certName, keyName, err)
		}
	}
	return nil
}

// setClientCertificate makes each handshake read the certificate from its files, so a renewal needs no restart.
func setClientCertificate(config *tls.Config, certFile, keyFile string) error {
	// The paths are made absolute, since the program may change its working directory.
	certFile, certErr := filepath.Abs(certFile)
	keyFile, keyErr := filepath.Abs(keyFile)
	if err := errors.Join(certErr, keyErr); err != nil {
		return err
	}
	var latest atomic.Pointer[tls.Certificate]
	load := func() error {
		pair, err := tls.LoadX509KeyPair(certFile, keyFile)
		if err == nil {
			latest.Store(&pair)
		}
		return err
	}
	config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
		_ = load() // Halfway through a renewal the two files do not match, and the previous pair is still valid.
		return latest.Load(), nil
	}
	return load()
}

// scrub returns err with no secret in its message.
func (s *settings) scrub(err error) error {
	message := err.Error()
	for _, secret := range s.secrets {
		message = strings.ReplaceAll(message, secret, "[redacted]")
	}
	if message == err.Error() {
		return err
	}
	return errors.New(message) // unwrapping must not bring the secret back
}
