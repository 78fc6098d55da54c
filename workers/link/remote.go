package link

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strconv"
	"time"

	"github.com/coder/websocket"
	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/commands/api/respond"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/codec"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
	"github.com/roost/roost/workers/protocol"
	"github.com/roost/roost/workers/protocol/ingress"
	"github.com/roost/roost/workers/snapshots"
)

// requestTimeout bounds one try of a call that moves no snapshot or log.
const requestTimeout = 15 * time.Second

// Remote is the transport to a server in another process, or to any server of a cluster:
// a WebSocket for the session, and HTTP for the calls. It implements protocol.Transport.
type Remote struct {
	servers *servers
	token   string
	client  *http.Client
	// selfTransport carries what programs send to their own API. It has connections of its own, or calls
	// that wait for an actor could hold up the report of that actor's start.
	selfTransport *http.Transport
}

// NewRemote takes the server's HTTP URL, or those of a cluster's between commas. Trust is nil for the system's roots.
func NewRemote(urls, token, worker string, trust *tls.Config) *Remote {
	transport := &http.Transport{
		TLSClientConfig: trust, MaxIdleConnsPerHost: 64, MaxConnsPerHost: 256, IdleConnTimeout: time.Minute, DisableCompression: true,
	}
	selfTransport := transport.Clone()
	selfTransport.MaxConnsPerHost, selfTransport.Proxy = 0, ingress.RefuseReplay
	return &Remote{servers: newServers(urls, worker), token: token, client: &http.Client{Transport: transport}, selfTransport: selfTransport}
}

// Clustered reports whether there is more than one server to turn to.
func (r *Remote) Clustered() bool { return len(r.servers.bases) > 1 }

// FailOver implements protocol.Transport.
func (r *Remote) FailOver() { r.servers.failOver() }

// Dial implements protocol.Transport.
func (r *Remote) Dial(ctx context.Context) (protocol.WorkerConn, error) {
	base, ctx, done := r.servers.pick(ctx)
	defer done()
	options := &websocket.DialOptions{HTTPClient: r.client, HTTPHeader: http.Header{"Authorization": {"Bearer " + r.token}}}
	conn, response, err := websocket.Dial(ctx, base+protocol.RouteJoin.Path(), options) //nolint:bodyclose // Dial does
	if err != nil && response != nil && response.Body != nil {
		return nil, errorOf(response)
	}
	if err != nil {
		return nil, unavailable(err)
	}
	return protocol.WorkerSocket(conn), nil
}

// Send implements protocol.Service. It takes only reports on actors and executables.
func (r *Remote) Send(ctx context.Context, tenant string, kind kinds.Kind, verb subjects.Verb, request proto.Message) error {
	var route protocol.Route
	switch {
	case verb == subjects.Report && kind == kinds.Actor:
		route = protocol.RouteReportActor
	case verb == subjects.Report && kind == kinds.Executable:
		route = protocol.RouteReportExecutable
	default:
		return apierr.New(v1.Error_UNIMPLEMENTED, "a worker cannot send %s.%s", kind, verb)
	}
	wire, err := proto.Marshal(request)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return r.call(ctx, at(route, tenant), bytes.NewReader(wire), &v1.ErrorReply{})
}

// LaunchSpec implements protocol.Service.
func (r *Remote) LaunchSpec(ctx context.Context, actor kinds.Ref, uid string) (*v1.ActorBrief, error) {
	spec := &v1.ActorBrief{}
	return spec, r.query(ctx, at(protocol.RouteLaunchSpec, actor.Tenant, actor.Name, uid), nil, spec)
}

// Executable implements protocol.Service.
func (r *Remote) Executable(ctx context.Context, ref kinds.Ref) (*v1.Executable, error) {
	run := &v1.Executable{}
	err := r.query(ctx, at(protocol.RouteExecutable, ref.Tenant, ref.Name), nil, run)
	if err != nil || run.GetMetadata() == nil {
		return nil, err
	}
	return run, nil
}

// Secrets implements protocol.Service.
func (r *Remote) Secrets(ctx context.Context, executable kinds.Ref, uid string) (*v1.Confidences, error) {
	secrets := &v1.Confidences{}
	return secrets, r.query(ctx, at(protocol.RouteSecrets, executable.Tenant, executable.Name, uid), nil, secrets)
}

// Gone implements protocol.Service.
func (r *Remote) Gone(ctx context.Context, keys []string) ([]string, error) {
	wire, err := proto.Marshal(&v1.Areas{Areas: keys})
	if err != nil {
		return nil, err
	}
	gone := &v1.Areas{}
	err = r.query(ctx, at(protocol.RouteGone), wire, gone)
	return gone.GetAreas(), err
}

// KeepLogs implements protocol.Service.
func (r *Remote) KeepLogs(ctx context.Context, actor kinds.Ref, uid string, logs *v1.KeptLogs) error {
	wire, err := proto.Marshal(logs)
	if err != nil {
		return err
	}
	return retryWhileUnavailable(ctx, func() error {
		return r.call(ctx, at(protocol.RouteKeepLogs, actor.Tenant, actor.Name, uid), bytes.NewReader(wire), &v1.ErrorReply{})
	})
}

// Upload implements protocol.Service. It checks that the server has stored what was sent.
func (r *Remote) Upload(ctx context.Context, upload protocol.Upload, write func(io.Writer) error) (*v1.SnapshotSpec, error) {
	body, archive := io.Pipe()
	sent, written := snapshots.NewDigest(), make(chan error, 1)
	go func() {
		err := write(io.MultiWriter(archive, sent))
		_ = archive.CloseWithError(err)
		written <- err
	}()
	attempt, stored := strconv.FormatUint(upload.Attempt, 10), &v1.SnapshotSpec{}
	to := at(protocol.RouteUpload, upload.Actor.Tenant, upload.Actor.Name, upload.UID, attempt, upload.Scope.String())
	err := r.call(ctx, to, body, stored)
	_ = body.Close()
	writeErr := <-written
	switch {
	case writeErr != nil && !errors.Is(writeErr, io.ErrClosedPipe):
		return nil, writeErr
	case err != nil:
		return nil, err
	case !proto.Equal(stored.GetContent(), sent.Content(upload.Scope)):
		return nil, apierr.New(v1.Error_UNAVAILABLE, "the snapshot was changed on its way")
	}
	return stored, nil
}

// Download implements protocol.Service.
func (r *Remote) Download(ctx context.Context, snapshot kinds.Ref) (io.ReadCloser, error) {
	return r.open(ctx, at(protocol.RouteDownload, snapshot.Tenant, snapshot.Name), nil)
}

// ServeSelf implements protocol.Service.
func (r *Remote) ServeSelf(w http.ResponseWriter, request *http.Request, actor kinds.Ref, uid string) {
	base, ctx, done := r.servers.pick(request.Context())
	defer done()
	target, err := url.Parse(base + protocol.RouteSelf.Path(actor.Tenant, actor.Name, uid))
	hop := ingress.Hop{
		Name: "the server", Transport: r.selfTransport, Cut: ctx,
		Prepare: func(proxied *httputil.ProxyRequest) {
			protocol.WrapSelfRequest(proxied.Out.Header, request, r.token)
			proxied.Out.URL, proxied.Out.Host = target, ""
		},
		Refused:    func(*http.Response) bool { return false },
		WillChange: func() bool { return true },
	}
	if err != nil || !hop.Pass(w, request) {
		w.Header().Set("Retry-After", "1")
		respond.Failure(codec.JSON, apierr.New(v1.Error_UNAVAILABLE, "the server cannot be reached; nothing was done")).ToHTTP(w)
	}
}
