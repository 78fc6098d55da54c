package image

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/google/go-containerregistry/pkg/v1/remote"

	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/workers/runtime/network"
)

const (
	// maxDocumentBytes bounds a manifest and a configuration, which are held in memory.
	maxDocumentBytes = 4 << 20
	dialTimeout      = 30 * time.Second
	// replyTimeout bounds the wait for a reply's header.
	replyTimeout = 30 * time.Second
)

var errNotPublic = errors.New("not a public address")

// publicOnly checks each address that it is about to connect to, after DNS, so no name, redirect
// or token realm leads elsewhere. It uses no proxy, which would resolve the name again.
var publicOnly = &http.Transport{
	DialContext:         (&net.Dialer{Timeout: dialTimeout, ControlContext: refusePrivate}).DialContext,
	TLSHandshakeTimeout: dialTimeout, ResponseHeaderTimeout: replyTimeout, MaxResponseHeaderBytes: 64 << 10,
	ForceAttemptHTTP2: true, MaxIdleConns: 16, IdleConnTimeout: time.Minute,
}

// anywhere is for the operator's images, and for the registries that the admin lists.
var anywhere = func() *http.Transport {
	transport := remote.DefaultTransport.(*http.Transport).Clone() //nolint:forcetypeassert // the library declares it so
	transport.ResponseHeaderTimeout = replyTimeout
	return transport
}()

func refusePrivate(_ context.Context, _, address string, _ syscall.RawConn) error {
	to, err := netip.ParseAddrPort(address)
	if err != nil {
		return errNotPublic
	}
	public, err := network.IsPublic(to.Addr())
	if err == nil && !public {
		return errNotPublic
	}
	return err
}

// CheckRegistry takes an entry of --tenant-registries.
func CheckRegistry(entry string) error {
	parsed, err := url.Parse("//" + entry)
	if err != nil || parsed.Host != entry || parsed.Hostname() == "" || strings.Contains(entry, "*") || strings.HasSuffix(entry, ":") {
		return fmt.Errorf("%q is not HOST or HOST:PORT", entry)
	}
	return nil
}

// listed takes an entry without a port for the default port of the URL's scheme.
func listed(registries []string, target *url.URL) bool {
	defaultPort := ":443"
	if target.Scheme == "http" {
		defaultPort = ":80"
	}
	host := strings.TrimSuffix(target.Host, defaultPort)
	return slices.ContainsFunc(registries, func(entry string) bool {
		return strings.EqualFold(strings.TrimSuffix(entry, defaultPort), host)
	})
}

// pullTransport carries every request of one pull, redirects and requests for tokens included.
type pullTransport struct{ pull *v1.ImagePull }

// RoundTrip implements http.RoundTripper.
func (t pullTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	next := anywhere
	if t.pull.GetRestricted() && !listed(t.pull.GetRegistries(), request.URL) {
		next = publicOnly
	}
	reply, err := next.RoundTrip(request)
	if err != nil {
		return nil, connectionFailure(request.URL.Host, err)
	}
	reply.Body = replyBody{reply.Body}
	first := request
	for first.Response != nil {
		first = first.Response.Request
	}
	if parts := strings.Split(first.URL.Path, "/"); len(parts) > 1 && parts[len(parts)-2] == "manifests" {
		reply.Body = http.MaxBytesReader(nil, reply.Body, maxDocumentBytes)
	}
	return reply, nil
}

// connectionFailure says what happened in words of its own. The cause may quote a reply, or name a private address.
func connectionFailure(host string, cause error) error {
	lookup, _ := errors.AsType[*net.DNSError](cause)
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](cause)
	_, plain := errors.AsType[tls.RecordHeaderError](cause)
	switch {
	case errors.Is(cause, errNotPublic):
		const advice = "the admin can allow it with `roost serve --tenant-registries`"
		return &refusedError{fmt.Sprintf("%.200q is not a public address; %s", host, advice), cause}
	case lookup != nil && lookup.IsNotFound:
		return &refusedError{fmt.Sprintf("there is no host %.200q", host), cause}
	case untrusted:
		return &refusedError{fmt.Sprintf("the certificate of %.200q is not trusted", host), cause}
	case plain:
		return &registryError{cause} // the library tries HTTP next, if the registry is local
	}
	return &transientError{fmt.Sprintf("%.200q does not answer", host), cause}
}

// replyBody tells a connection that breaks from bytes that are damaged.
type replyBody struct{ io.ReadCloser }

func (b replyBody) Read(buffer []byte) (int, error) {
	n, err := b.ReadCloser.Read(buffer)
	if err != nil && !errors.Is(err, io.EOF) {
		// With the cause as text only, since readers take io.ErrUnexpectedEOF for the end of their input.
		err = &transientError{"the connection broke during a reply", errors.New(err.Error())}
	}
	return n, err
}
