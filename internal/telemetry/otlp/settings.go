package otlp

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/url"
	"os"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// The protocols.
const (
	GRPC         = "grpc"
	HTTPProtobuf = "http/protobuf"
	httpJSON     = "http/json"
)

const (
	envPrefix      = "OTEL_EXPORTER_OTLP_"
	defaultTimeout = 10 * time.Second
)

// A signalName is "metrics" or "traces".
type signalName string

// env returns the signal's own form of an OTLP variable if that is set, or else the common one.
func (s signalName) env(suffix string) (name, value string) {
	name = envPrefix + strings.ToUpper(string(s)) + "_" + suffix
	if getenv(name) == "" {
		name = envPrefix + suffix
	}
	return name, getenv(name)
}

func getenv(name string) string { return strings.TrimSpace(os.Getenv(name)) }

// Disabled reports whether the environment switches all of OpenTelemetry off.
func Disabled() bool { return strings.EqualFold(getenv("OTEL_SDK_DISABLED"), "true") }

// EndpointInEnv reports whether the environment names an endpoint.
func EndpointInEnv() bool {
	_, metrics := signalName("metrics").env("ENDPOINT")
	_, traces := signalName("traces").env("ENDPOINT")
	return metrics != "" || traces != ""
}

// IntervalInEnv returns the export interval that the environment sets, or else the fallback.
func IntervalInEnv(fallback time.Duration) time.Duration {
	if ms, err := strconv.ParseUint(getenv("OTEL_METRIC_EXPORT_INTERVAL"), 10, 31); err == nil && ms > 0 {
		return time.Duration(ms) * time.Millisecond
	}
	return fallback
}

// CheckOverrides checks the endpoint and the protocol that c itself gives.
func CheckOverrides(c *Config) error {
	if c.Protocol != "" && c.Protocol != GRPC && c.Protocol != HTTPProtobuf {
		return fmt.Errorf("the protocol is %q, but must be %s or %s", c.Protocol, GRPC, HTTPProtobuf)
	}
	if c.Endpoint == "" {
		return nil
	}
	return (&settings{protocol: cmp.Or(c.Protocol, GRPC)}).readEndpoint("metrics", c.Endpoint, false)
}

// settings say where one signal goes. The exporters read the same variables, and more,
// but pass over a bad value with a line in a log that nobody sees. So those are checked here.
type settings struct {
	protocol  string
	url       string // empty for a target that only gRPC understands
	target    string // the host and port, or that target
	plaintext bool
	timeout   time.Duration
	secrets   []string
}

// readSettings returns nil for a signal that is switched off.
func readSettings(signal signalName, c *Config) (*settings, error) {
	if Disabled() {
		return nil, nil
	}
	name := "OTEL_" + strings.ToUpper(string(signal)) + "_EXPORTER"
	switch value := strings.ToLower(getenv(name)); {
	case value == "none":
		return nil, nil
	case value != "" && !strings.Contains(value, "otlp"):
		return nil, fmt.Errorf("%s is %q, but otelstats' own pipeline has only otlp and none", name, value)
	}

	name, protocol := signal.env("PROTOCOL")
	if c.Protocol != "" {
		name, protocol = "the protocol", c.Protocol
	}
	s := &settings{protocol: cmp.Or(protocol, GRPC), timeout: defaultTimeout}
	if s.protocol != GRPC && s.protocol != HTTPProtobuf && (s.protocol != httpJSON || signal != "traces") {
		return nil, fmt.Errorf("%s is %q, but %s need %s or %s", name, s.protocol, signal, GRPC, HTTPProtobuf)
	}
	if name, value := signal.env("TIMEOUT"); value != "" {
		ms, err := strconv.ParseUint(value, 10, 31)
		if err != nil {
			return nil, fmt.Errorf("%s is %q, which is no number of milliseconds", name, value)
		}
		s.timeout = cmp.Or(time.Duration(ms)*time.Millisecond, defaultTimeout)
	}
	certificates, err := checkCertificates(signal)
	return s, errors.Join(err, s.readHeaders(signal), s.readEndpoint(signal, c.Endpoint, certificates))
}

var grpcTarget = regexp.MustCompile(`^(unix|unix-abstract|dns|passthrough):(/|\D)`)

func (s *settings) readEndpoint(signal signalName, override string, certificates bool) error {
	name, raw := signal.env("ENDPOINT")
	if override != "" {
		name, raw = "the endpoint", override
	}
	if raw == "" {
		raw = "localhost:4318"
		if s.protocol == GRPC {
			raw = "localhost:4317"
		}
	}
	_, insecure := signal.env("INSECURE")
	s.plaintext = strings.EqualFold(insecure, "true")
	if s.protocol == GRPC && grpcTarget.MatchString(raw) {
		s.target, s.plaintext = raw, s.plaintext || strings.HasPrefix(raw, "unix") && insecure == ""
		return nil
	}
	if !strings.Contains(raw, "://") {
		raw = "//" + raw
	}
	u, err := url.Parse(raw)
	switch { // no message repeats the value, which may hold a secret
	case err != nil || u.Hostname() == "" || u.Scheme != "" && u.Scheme != "http" && u.Scheme != "https":
		return fmt.Errorf("%s is neither an http or https URL nor host:port", name)
	case u.User != nil:
		return fmt.Errorf("%s holds credentials, which would not be sent; put them in %sHEADERS", name, envPrefix)
	case u.Scheme == "http" && certificates:
		return fmt.Errorf("%s is a plain http URL, but a certificate is configured; use https", name)
	case u.Scheme == "":
		u.Scheme = "https"
		if s.plaintext || insecure == "" && !certificates && loopback(u.Hostname()) {
			u.Scheme = "http"
		}
	}
	u.RawQuery, u.Fragment = "", ""
	if s.protocol == GRPC {
		u.Path, u.RawPath = "", ""
	} else if override != "" || name == envPrefix+"ENDPOINT" {
		u = u.JoinPath("v1", string(signal))
	}
	s.url, s.target, s.plaintext = u.String(), u.Host, u.Scheme == "http"
	return nil
}

func loopback(host string) bool { return host == "localhost" || net.ParseIP(host).IsLoopback() }

var headerName = regexp.MustCompile("^[\\w!#$%&'*+.^`|~-]+$")

func (s *settings) readHeaders(signal signalName) error {
	name, list := signal.env("HEADERS")
	for i, entry := range strings.Split(list, ",") {
		if strings.TrimSpace(entry) == "" {
			continue
		}
		key, encoded, ok := strings.Cut(entry, "=")
		value, err := url.PathUnescape(strings.TrimSpace(encoded))
		if !ok || err != nil || !headerName.MatchString(strings.TrimSpace(key)) || strings.ContainsAny(value, "\r\n\x00") {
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

// checkCertificates reports whether any are configured, and whether they can be used.
func checkCertificates(signal signalName) (configured bool, err error) {
	caName, ca := signal.env("CERTIFICATE")
	certName, cert := signal.env("CLIENT_CERTIFICATE")
	keyName, key := signal.env("CLIENT_KEY")
	for _, v := range [][2]string{{caName, ca}, {certName, cert}, {keyName, key}} {
		if strings.Contains(v[1], "-----BEGIN") {
			return true, fmt.Errorf("%s must be the path of a PEM file, not its content", v[0])
		}
	}
	if ca != "" {
		pem, err := os.ReadFile(ca)
		if err != nil {
			return true, fmt.Errorf("%s: %w", caName, err)
		}
		if !x509.NewCertPool().AppendCertsFromPEM(pem) {
			return true, fmt.Errorf("%s: %s holds no PEM certificate", caName, ca)
		}
	}
	if (cert == "") != (key == "") {
		return true, fmt.Errorf("%s and %s must be set together", certName, keyName)
	} else if cert != "" {
		if _, err := tls.LoadX509KeyPair(cert, key); err != nil {
			return true, fmt.Errorf("%s and %s: %w", certName, keyName, err)
		}
	}
	return ca != "" || cert != "", nil
}

func (s *settings) String() string { return cmp.Or(s.url, s.target) }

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
