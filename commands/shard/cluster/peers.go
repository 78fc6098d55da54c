package cluster

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/roost/roost/commands/api/respond"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/codec"
	v1 "github.com/roost/roost/proto/roost/v1"
)

const (
	logIDPath = "/peer/log-id"
	// callerHeader has the address of the caller whose request a server proxies.
	callerHeader = "Roost-Peer-Caller"
	maxIDBytes   = 256
)

// Peers is the HTTP client for the other servers. Their ports for peers let in only those who have the cluster's secret.
type Peers struct {
	settings  Settings
	transport *http.Transport
}

// NewPeers dials with the cluster's own TLS.
func NewPeers(settings Settings, trust *tls.Config) *Peers {
	return &Peers{settings, &http.Transport{
		DialContext:     (&net.Dialer{Timeout: settings.FailoverWait}).DialContext,
		TLSClientConfig: trust, TLSHandshakeTimeout: settings.FailoverWait,
		MaxIdleConnsPerHost: 64, IdleConnTimeout: time.Minute, DisableCompression: true,
	}}
}

type proxiedKey struct{}

// Handler serves the port for peers. It answers which log this server has, and gives all other requests to the API.
func Handler(logID string, api http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == logIDPath {
			_, _ = io.WriteString(w, logID) // the server that asked has gone
			return
		}
		if caller := r.Header.Get(callerHeader); caller != "" {
			r = r.WithContext(context.WithValue(r.Context(), proxiedKey{}, true))
			r.RemoteAddr = caller
		}
		api.ServeHTTP(w, r)
	})
}

// CheckLog returns an error if a server that is up has another log. Call it before NATS starts, which would mix the two logs.
func (p *Peers) CheckLog(ctx context.Context, logID string) error {
	ctx, cancel := context.WithTimeout(ctx, p.settings.ElectionTimeout)
	defer cancel()
	var asks errgroup.Group
	for _, server := range p.settings.Others() {
		asks.Go(func() error {
			if theirs := p.logOf(ctx, server); logID != "" && theirs != "" && theirs != logID {
				return fmt.Errorf("it holds log %s, and server %q holds log %s", logID, server.Name, theirs)
			}
			return nil
		})
	}
	return asks.Wait()
}

// logOf is empty for a server that is down or new.
func (p *Peers) logOf(ctx context.Context, server Server) string {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://"+server.Addr(PeerPort)+logIDPath, http.NoBody)
	if err != nil {
		return ""
	}
	reply, err := p.transport.RoundTrip(request)
	if err != nil {
		return ""
	}
	defer func() { _ = reply.Body.Close() }()
	text, err := io.ReadAll(io.LimitReader(reply.Body, maxIDBytes))
	if err != nil || reply.StatusCode != http.StatusOK {
		return ""
	}
	return string(text)
}

// AtLeader serves a route that only the leader can: here, or else by a proxy to the leader, until that one's term ends.
func (p *Peers) AtLeader(m *Member, here http.Handler) http.Handler {
	refuse := func(w http.ResponseWriter, _ *http.Request, err error) {
		cause := apierr.From(err).GetMessage()
		err = apierr.New(v1.Error_UNAVAILABLE, "server %q cannot reach the writer: %s", p.settings.Own.Name, cause)
		respond.Failure(codec.JSON, err).ToHTTP(w)
	}
	quiet := zap.NewStdLog(zap.NewNop())
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// The wait for a leader is short, since the caller may find one sooner through another server.
		waiting, cancel := context.WithTimeout(r.Context(), 2*p.settings.ElectionTimeout)
		leader, err := m.roster.awaitLeader(waiting, 0)
		cancel()
		switch {
		case err == nil && leader.server == p.settings.Own.Name:
			here.ServeHTTP(w, r)
		case err != nil || r.Context().Value(proxiedKey{}) != nil:
			refuse(w, r, errNoLeaderKnown)
		default:
			ctx, cancel := context.WithCancel(r.Context())
			defer cancel()
			defer context.AfterFunc(leader.ctx, cancel)()
			rewrite := func(out *httputil.ProxyRequest) {
				out.SetURL(&url.URL{Scheme: "https", Host: p.settings.Find(leader.server).Addr(PeerPort)})
				out.Out.Header.Set(callerHeader, r.RemoteAddr)
			}
			proxy := httputil.ReverseProxy{Transport: p.transport, ErrorHandler: refuse, ErrorLog: quiet, Rewrite: rewrite}
			proxy.ServeHTTP(w, r.WithContext(ctx))
		}
	})
}

var errNoLeaderKnown = apierr.New(v1.Error_UNAVAILABLE, "there is none just now")
