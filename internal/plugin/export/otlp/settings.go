package otlp

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/otelstatsgo/otelstats-go/internal/plugin/export"
)

// The protocols.
const (
	GRPC         = "grpc"
	HTTPProtobuf = "http/protobuf"
	httpJSON     = "http/json"
)

const (
	grpcPort = "4317"
	httpPort = "4318"
)

// CheckOverrides checks the endpoint and the protocol that c itself gives.
func CheckOverrides(c *Config) error {
	if c.Protocol != "" && c.Protocol != GRPC && c.Protocol != HTTPProtobuf {
		return fmt.Errorf("the protocol is %q, but must be %s or %s", c.Protocol, GRPC, HTTPProtobuf)
	}
	if c.Endpoint == "" {
		return nil
	}
	s := settings{protocol: c.Protocol}
	endpoint, err := s.parseEndpoint(c.Endpoint)
	if err != nil {
		return fmt.Errorf("the endpoint cannot be used: %w", err)
	}
	return checkCredentials(endpoint, "the endpoint")
}

// settings holds the endpoint, protocol and credentials of one signal.
type settings struct {
	protocol  string
	url       string // empty for a target that only gRPC understands
	target    string // the host and port, or that target
	plaintext bool
	gzip      bool
	tls       *tls.Config // nil unless a certificate is configured
	secrets   []string

	timeout time.Duration // of one request with its retries
	// sdkTimeout is the limit that the reader or the batcher sets around that.
	sdkTimeout time.Duration
}

func (s *settings) String() string { return cmp.Or(s.url, s.target) }

func (s *settings) destination() export.Destination {
	return export.Destination{Name: s.String(), Host: s.target, Timeout: s.timeout, SDKTimeout: s.sdkTimeout}
}

var sdkTimeoutVariables = map[export.Signal]string{
	export.Metrics: "OTEL_METRIC_EXPORT_TIMEOUT", export.Traces: "OTEL_BSP_EXPORT_TIMEOUT",
}

// readSettings returns nil for a signal that is disabled. The overrides in c have been checked.
func readSettings(env *environment, signal export.Signal, c *Config) (*settings, error) {
	if c.Off || (!c.IgnoreDisableEnv && !env.wantsOTLP(signal)) {
		return nil, nil
	}
	timeout, _ := lookup(env, parseTimeout, variablesOf(signal, "TIMEOUT")...)
	sdkTimeout, _ := lookup(env, parseTimeout, sdkTimeoutVariables[signal])
	s := &settings{
		protocol: c.Protocol,
		gzip:     env.choice(variablesOf(signal, "COMPRESSION"), "gzip", "none") == "gzip",
		timeout:  cmp.Or(timeout, export.DefaultTimeout),
		// The SDK's default of 30 s would cut a longer timeout short.
		sdkTimeout: cmp.Or(sdkTimeout, export.NoTimeout),
	}
	if s.protocol == "" {
		s.protocol = env.choice(variablesOf(signal, "PROTOCOL"), GRPC, HTTPProtobuf, httpJSON)
	}
	if s.protocol == httpJSON && signal == export.Metrics {
		env.warn(fmt.Errorf("metrics cannot be sent as %s, so they go to the same endpoint as %s",
			httpJSON, HTTPProtobuf))
		s.protocol = HTTPProtobuf
	}
	if err := errors.Join(s.readCertificates(signal), s.readHeaders(signal)); err != nil {
		return nil, err
	}
	return s, s.readEndpoint(env, signal, c.Endpoint)
}

// readEndpoint also chooses the protocol, if none was given.
func (s *settings) readEndpoint(env *environment, signal export.Signal, override string) error {
	variables := variablesOf(signal, "ENDPOINT")
	u, name, err := s.findEndpoint(env, variables, override)
	if err != nil {
		return err
	}
	if s.protocol == "" {
		s.protocol = protocolOf(u)
	}
	insecure := env.choice(variablesOf(signal, "INSECURE"), "true", "false")
	if u.Opaque != "" {
		s.target = u.Opaque
		isPlaintextByDefault := insecure == "" && strings.HasPrefix(s.target, "unix")
		s.plaintext = insecure == "true" || isPlaintextByDefault
		return nil
	}

	switch {
	case u.Scheme == "http" && s.tls != nil:
		return fmt.Errorf("%s is a plain http URL, but a certificate is configured; use https", name)
	case u.Scheme != "":
	case insecure == "true", insecure == "" && s.tls == nil && isLoopback(u.Hostname()):
		u.Scheme = "http"
	default:
		u.Scheme = "https"
	}
	u.RawQuery, u.Fragment = "", ""
	if s.protocol == GRPC {
		u.Path, u.RawPath = "", ""
	} else if name != variables[0] { // the signal's own variable has the whole path
		u = u.JoinPath("v1", string(signal))
	}
	s.url, s.target, s.plaintext = u.String(), u.Host, u.Scheme == "http"
	return checkCredentials(u, name)
}

// findEndpoint returns the endpoint to use, and what to call it in a message.
func (s *settings) findEndpoint(
	env *environment, variables []string, override string,
) (u *url.URL, name string, err error) {
	if override != "" {
		u, err = s.parseEndpoint(override)
		return u, "the endpoint", err
	}
	if u, name := lookup(env, s.parseEndpoint, variables...); u != nil {
		return u, name, nil
	}
	if s.allowsGRPC() {
		return &url.URL{Host: "localhost:" + grpcPort}, "", nil
	}
	return &url.URL{Host: "localhost:" + httpPort}, "", nil
}

func (s *settings) allowsGRPC() bool { return s.protocol == GRPC || s.protocol == "" }

var grpcTarget = regexp.MustCompile(`^(unix|unix-abstract|dns|passthrough):(/|\D)`)

// parseEndpoint returns a URL that may lack its scheme, or an opaque one for a target that only gRPC understands.
// Its error does not repeat the value, which may hold a secret.
func (s *settings) parseEndpoint(raw string) (*url.URL, error) {
	if s.allowsGRPC() && grpcTarget.MatchString(raw) {
		return &url.URL{Opaque: raw}, nil
	}
	if !strings.Contains(raw, "://") {
		raw = "//" + raw
	}
	u, err := url.Parse(raw)
	if err != nil || u.Hostname() == "" || !slices.Contains([]string{"", "http", "https"}, u.Scheme) {
		return nil, errors.New("it is neither an http or https URL nor host:port")
	}
	return u, nil
}

func checkCredentials(u *url.URL, name string) error {
	if u.User != nil {
		return fmt.Errorf("%s holds credentials, which would not be sent; put them in %sHEADERS", name, envPrefix)
	}
	return nil
}

// protocolOf returns the protocol for an endpoint that was given without one.
func protocolOf(u *url.URL) string {
	if u.Port() == httpPort || strings.Contains(u.Path, "/v1/") {
		return HTTPProtobuf
	}
	return GRPC
}

func isLoopback(host string) bool { return host == "localhost" || net.ParseIP(host).IsLoopback() }
