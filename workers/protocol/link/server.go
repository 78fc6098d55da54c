package link

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/codec"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
	"github.com/roost/roost/proto/sys/disk"
	"github.com/roost/roost/proto/sys/retry"
	"github.com/roost/roost/proto/sys/trace"
	"github.com/roost/roost/workers/snapshots"
)

const (
	requestTimeout = 15 * time.Second
	firstDelay     = 20 * time.Millisecond
	lastDelay      = time.Second
)

// Server is the server as a worker in another process sees it. It implements host.Server.
type Server struct {
	servers *servers
	token   string
	client  *http.Client
	cache   *snapshots.Cache
	doorway doorway
}

// NewServer takes the server's HTTP URL, or those of a cluster's between commas.
func NewServer(urls, token, worker string, trust *tls.Config, cache *snapshots.Cache) *Server {
	return &Server{
		servers: newServers(urls, worker), token: token, cache: cache,
		client: &http.Client{Transport: &http.Transport{TLSClientConfig: trust, MaxIdleConnsPerHost: 64, MaxConnsPerHost: 256, IdleConnTimeout: time.Minute, DisableCompression: true}},
	}
}

func unavailable(err error) error {
	return apierr.New(v1.Error_UNAVAILABLE, "the server cannot be reached: %v", err)
}

// open returns the body of a success.
func (s *Server) open(ctx context.Context, method, path string, body io.Reader) (io.ReadCloser, error) {
	base, ctx, done := s.servers.pick(ctx)
	answer, err := s.openURL(ctx, method, base+path, body)
	if err != nil {
		done()
		return nil, err
	}
	return closingBody{answer, done}, nil
}

func (s *Server) openURL(ctx context.Context, method, url string, body io.Reader) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, method, url, body)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+s.token)
	if traceparent := trace.From(ctx); traceparent != "" {
		request.Header.Set(subjects.HeaderTraceparent, traceparent)
	}
	response, err := s.client.Do(request)
	if err != nil {
		return nil, unavailable(err)
	}
	if response.StatusCode == http.StatusOK {
		return response.Body, nil
	}
	defer func() { _ = response.Body.Close() }()
	return nil, failureOf(response)
}

func failureOf(response *http.Response) error {
	var failure v1.ErrorReply
	text, _ := io.ReadAll(io.LimitReader(response.Body, MaxMessageBytes)) // then the status has to do
	if codec.UnmarshalReply(text, &failure) == nil && failure.GetError() != nil {
		return failure.GetError()
	}
	return unavailable(errors.New("something else answered " + response.Status))
}

func (s *Server) call(ctx context.Context, method, path string, body io.Reader, reply proto.Message) error {
	answer, err := s.open(ctx, method, path, body)
	if err != nil {
		return err
	}
	defer func() { _ = answer.Close() }()
	wire, err := io.ReadAll(io.LimitReader(answer, MaxMessageBytes))
	if err != nil {
		return unavailable(err)
	}
	return proto.Unmarshal(wire, reply)
}

// persist repeats a try while the server is out of reach, until ctx ends.
func persist(ctx context.Context, try func() error) error {
	for delay := firstDelay; ; delay = min(2*delay, lastDelay) {
		if err := try(); apierr.Code(err) != v1.Error_UNAVAILABLE {
			return err
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(retry.Jitter(delay)):
		}
	}
}

func (s *Server) get(ctx context.Context, path string, reply proto.Message) error {
	return persist(ctx, func() error {
		ctx, cancel := context.WithTimeout(ctx, requestTimeout)
		defer cancel()
		return s.call(ctx, http.MethodGet, path, nil, reply)
	})
}

func pathOf(ref kinds.Ref) string { return "/" + ref.Kind.Plural() + "/" + ref.Tenant + "/" + ref.Name }

// Send takes only reports. It tries once.
func (s *Server) Send(ctx context.Context, tenant string, kind kinds.Kind, verb subjects.Verb, request proto.Message) error {
	wire, err := proto.Marshal(request)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return s.call(ctx, http.MethodPost, fmt.Sprintf("/%s/%s/%s", kind.Plural(), tenant, verb), bytes.NewReader(wire), &v1.ErrorReply{})
}

// Brief implements host.Server.
func (s *Server) Brief(ctx context.Context, actor kinds.Ref, uid string) (*v1.ActorBrief, error) {
	brief := &v1.ActorBrief{}
	return brief, s.get(ctx, pathOf(actor)+"/"+uid, brief)
}

// Executable implements host.Server.
func (s *Server) Executable(ctx context.Context, ref kinds.Ref) (*v1.Executable, error) {
	run := &v1.Executable{}
	if err := s.get(ctx, pathOf(ref), run); err != nil || run.GetMetadata() == nil {
		return nil, err
	}
	return run, nil
}

// Confidences implements host.Server.
func (s *Server) Confidences(ctx context.Context, executable kinds.Ref, uid string) (*v1.Confidences, error) {
	confidences := &v1.Confidences{}
	return confidences, s.get(ctx, pathOf(executable)+"/"+uid, confidences)
}

// Gone implements host.Server.
func (s *Server) Gone(ctx context.Context, areas []string) ([]string, error) {
	wire, err := proto.Marshal(&v1.Areas{Areas: areas})
	if err != nil {
		return nil, err
	}
	gone := &v1.Areas{}
	err = persist(ctx, func() error {
		ctx, cancel := context.WithTimeout(ctx, requestTimeout)
		defer cancel()
		return s.call(ctx, http.MethodPost, "/gone", bytes.NewReader(wire), gone)
	})
	return gone.GetAreas(), err
}

// Save implements host.Server. The archive is never whole on this worker's disk unless the cache has room.
func (s *Server) Save(ctx context.Context, actor *v1.Actor, scope v1.SnapshotSpec_Scope, from string) (stored *v1.SnapshotSpec, err error) {
	path := fmt.Sprint(pathOf(kinds.RefOf(actor)), "/", actor.GetMetadata().GetUid(), "/", actor.GetStatus().GetAttempt(), "/", scope)
	err = persist(ctx, func() error {
		stored, err = s.upload(ctx, path, scope, from)
		return err
	})
	return stored, err
}

func (s *Server) upload(ctx context.Context, path string, scope v1.SnapshotSpec_Scope, from string) (*v1.SnapshotSpec, error) {
	draft, sent := s.cache.NewDraft(scope), snapshots.NewDigest()
	defer draft.Discard()
	body, archive := io.Pipe()
	packed := make(chan error, 1)
	go func() {
		err := snapshots.Pack(ctx, io.MultiWriter(archive, sent, draft), from)
		_ = archive.CloseWithError(err)
		packed <- err
	}()
	stored := &v1.SnapshotSpec{}
	err := s.call(ctx, http.MethodPut, path, body, stored)
	_ = body.Close()
	switch unpacked := <-packed; {
	case unpacked != nil && !errors.Is(unpacked, io.ErrClosedPipe):
		return nil, unpacked
	case err != nil:
		return nil, err
	case !proto.Equal(stored.GetContent(), sent.Content(scope)):
		return nil, apierr.New(v1.Error_UNAVAILABLE, "the snapshot was changed on its way")
	}
	draft.Keep(stored)
	return stored, nil
}

// Restore implements host.Server. It leaves the archive in the cache.
func (s *Server) Restore(ctx context.Context, snapshot *v1.Snapshot, into string) error {
	return persist(ctx, func() error { return s.download(ctx, snapshot, into) })
}

func (s *Server) download(ctx context.Context, snapshot *v1.Snapshot, into string) error {
	if err := errors.Join(disk.RemoveAll(into), os.Mkdir(into, 0o700)); err != nil {
		return err
	}
	body, err := s.open(ctx, http.MethodGet, pathOf(kinds.RefOf(snapshot)), nil)
	if err != nil {
		return err
	}
	defer func() { _ = body.Close() }()
	draft := s.cache.NewDraft(snapshot.GetSpec().GetContent().GetScope())
	defer draft.Discard()
	if err := snapshots.Unpack(ctx, io.TeeReader(&download{from: body}, draft), snapshot, into); err != nil {
		return err
	}
	draft.Keep(snapshot.GetSpec())
	return nil
}

// download tells a connection that broke from an archive that is damaged, at every later read too.
type download struct {
	from   io.Reader
	broken error
}

func (d *download) Read(buffer []byte) (n int, err error) {
	if d.broken != nil {
		return 0, d.broken
	}
	if n, err = d.from.Read(buffer); err != nil && !errors.Is(err, io.EOF) {
		d.broken = unavailable(err)
		return n, d.broken
	}
	return n, err
}
