package otlp

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime"
	"net"
	"net/http"
	"net/http/httptrace"
	"strings"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
)

// errMayHaveArrived ends the retries of a request that holds deltas, which a backend would add up a second time.
var errMayHaveArrived = errors.New("not retried, because the deltas may have arrived")

// A transport makes up for two gaps in the SDK's HTTP exporters. They take any 2xx response for a delivery,
// and the metric exporter does not retry after a failed connection.
type transport struct {
	*http.Transport
	hasDeltas bool
}

func newTransport(config *tls.Config, hasDeltas bool) *transport {
	// These are the exporters' own settings. The program may have replaced http.DefaultTransport.
	base := &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: 30 * time.Second, KeepAlive: 30 * time.Second}).DialContext,
		ForceAttemptHTTP2:   true,
		IdleConnTimeout:     90 * time.Second,
		TLSHandshakeTimeout: 10 * time.Second,
		TLSClientConfig:     config,
	}
	return &transport{base, hasDeltas}
}

// Close implements [io.Closer].
func (t *transport) Close() error {
	t.CloseIdleConnections()
	return nil
}

// RoundTrip implements [http.RoundTripper].
func (t *transport) RoundTrip(request *http.Request) (*http.Response, error) {
	var connected atomic.Bool
	ctx := httptrace.WithClientTrace(request.Context(), &httptrace.ClientTrace{
		GetConn: func(string) { connected.Store(false) }, // net/http starts over if an idle connection was closed
		GotConn: func(httptrace.GotConnInfo) { connected.Store(true) },
	})
	response, err := t.Transport.RoundTrip(request.WithContext(ctx))
	if err != nil {
		switch {
		case ctx.Err() != nil || !isConnectionFailure(err):
			return nil, err
		case t.hasDeltas && connected.Load():
			return nil, fmt.Errorf("%w: %w", errMayHaveArrived, err)
		}
		return nil, temporaryError{err}
	}
	if err := t.check(response); err != nil {
		return nil, errors.Join(err, response.Body.Close())
	}
	return response, nil
}

// isConnectionFailure reports whether a connection was refused or lost. A TLS alert is not one: it would recur.
func isConnectionFailure(err error) bool {
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return op.Op != "remote error" && op.Op != "local error"
	}
	// net/http does not export its error for a request that met the closing of an idle connection.
	isClosedIdle := strings.Contains(err.Error(), "server closed idle connection")
	return isClosedIdle || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)
}

// A temporaryError is one that the exporters retry.
type temporaryError struct{ error }

func (temporaryError) Temporary() bool { return true }
func (e temporaryError) Unwrap() error { return e.error }

// check returns an error for a response that the exporters would misjudge.
func (t *transport) check(response *http.Response) error {
	switch code := response.StatusCode; {
	case code == http.StatusMovedPermanently, code == http.StatusFound, code == http.StatusSeeOther:
		// The client would follow these with a GET, which carries no data.
		target, err := response.Location()
		if err != nil {
			return fmt.Errorf("the endpoint answered %s: %w", response.Status, err)
		}
		target.User, target.RawQuery, target.Fragment = nil, "", "" // They may hold a token.
		return fmt.Errorf("the endpoint redirects to %s (%s), and did not take the data", target, response.Status)
	case code == http.StatusGatewayTimeout && t.hasDeltas:
		return fmt.Errorf("%w: %s", errMayHaveArrived, response.Status)
	case code < 200 || code > 299:
		return nil
	}

	const enough = 64 << 10
	start, err := io.ReadAll(io.LimitReader(response.Body, enough))
	if err != nil {
		return fmt.Errorf("reading the response: %w", err)
	}
	response.Body = struct {
		io.Reader
		io.Closer
	}{io.MultiReader(bytes.NewReader(start), response.Body), response.Body}
	var rejection struct{ Error string }
	if json.Unmarshal(start, &rejection) == nil && rejection.Error != "" {
		return fmt.Errorf("the endpoint answered %s with the error %.200q", response.Status, rejection.Error)
	}
	mediaType, _, _ := mime.ParseMediaType(response.Header.Get("Content-Type")) // It is empty if it is invalid.
	if !isAcknowledgement(mediaType, bytes.TrimSpace(start)) {
		return fmt.Errorf("the endpoint answered with a web page (%q), not an OTLP response; "+
			"check the URL and the credentials", mediaType)
	}
	return nil
}

// isAcknowledgement reports whether the body of a 2xx response can come from something that took the data.
// Gateways stray from the specification: they also answer with nothing, with JSON or with "OK".
func isAcknowledgement(mediaType string, body []byte) bool {
	switch {
	case len(body) == 0, json.Valid(body), bytes.EqualFold(body, []byte("OK")):
		return true
	case mediaType == "application/x-protobuf":
		return true // The exporter decodes it.
	}
	return mediaType != "text/html" && http.DetectContentType(body) == "application/octet-stream"
}

// sendDeltasOnce is the gRPC counterpart of [transport.hasDeltas]. It ends the retries of a call
// whose connection was lost between the request and the response.
func sendDeltasOnce(
	ctx context.Context, method string, request, response any,
	conn *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption,
) error {
	var server peer.Peer
	var header, trailer metadata.MD
	options = append(options, grpc.Peer(&server), grpc.Header(&header), grpc.Trailer(&trailer))
	err := invoke(ctx, method, request, response, conn, options...)
	isUnanswered := server.Addr != nil && len(header) == 0 && len(trailer) == 0
	if isUnanswered && status.Code(err) == codes.Unavailable {
		return status.Errorf(codes.Unknown, "%v: %s", errMayHaveArrived, status.Convert(err).Message())
	}
	return err
}
