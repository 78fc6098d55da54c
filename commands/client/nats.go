package client

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/codec"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

type natsTransport struct {
	conn *nats.Conn

	mu sync.Mutex
	// link ends when the connection drops, since the replies on their way are lost then.
	link context.Context
	drop context.CancelFunc
	// moved is when it last dropped.
	moved time.Time
}

func dialNATS(config Config) (*natsTransport, error) {
	t := &natsTransport{}
	t.link, t.drop = context.WithCancel(context.Background())
	var err error
	t.conn, err = nats.Connect(config.NATSURL,
		// Not nats.Secure, which would refuse a server without TLS.
		func(options *nats.Options) error { options.TLSConfig = config.TLS; return nil },
		nats.Token(config.Token), nats.Name("roost-client"),
		nats.MaxReconnects(-1), nats.ReconnectWait(250*time.Millisecond),
		// Nothing is kept for later, or a command might arrive long after its caller gave up.
		nats.ReconnectBufSize(-1),
		nats.DisconnectErrHandler(func(*nats.Conn, error) { t.relink() }))
	switch {
	case errors.Is(err, nats.ErrAuthorization):
		return nil, apierr.New(v1.Error_UNAUTHENTICATED, "the server at %s refused the token", config.NATSURL)
	case err != nil:
		return nil, unreachable(config.NATSURL, err)
	}
	return t, nil
}

func (t *natsTransport) relink() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.drop()
	t.moved = time.Now()
	t.link, t.drop = context.WithCancel(context.Background())
}

func (t *natsTransport) failOver(since time.Time) {
	t.mu.Lock()
	due := t.moved.Before(since) && time.Since(t.moved) > backoff.Max
	if due {
		t.moved = time.Now()
	}
	t.mu.Unlock()
	// A cluster's servers tell of each other.
	if due && t.conn.IsConnected() && t.conn.ConnectedClusterName() != "" {
		_ = t.conn.ForceReconnect() // the next try says if it is closed
	}
}

func (t *natsTransport) close() { t.conn.Close() }

func (t *natsTransport) roundTrip(ctx context.Context, call call) (response, error) {
	body, err := call.body()
	if err != nil {
		return response{}, err
	}
	request := &nats.Msg{Data: body, Header: nats.Header{subjects.HeaderContentType: {string(codec.Protobuf)}}}
	if call.command {
		request.Subject = subjects.Command(call.tenant, call.kind, call.verb)
		request.Header.Set(subjects.HeaderCommandID, call.id)
	} else {
		request.Subject = subjects.Query(call.tenant, call.kind, call.verb)
	}

	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	t.mu.Lock()
	stop := context.AfterFunc(t.link, cancel)
	t.mu.Unlock()
	defer stop()

	reply, err := t.conn.RequestMsgWithContext(ctx, request)
	switch {
	case errors.Is(err, nats.ErrMaxPayload):
		return response{}, apierr.New(v1.Error_INVALID_ARGUMENT, "the body is too large: the limit is %d bytes", codec.MaxBodyBytes)
	case errors.Is(err, nats.ErrConnectionClosed) && errors.Is(t.conn.LastError(), nats.ErrAuthorization):
		return response{}, apierr.New(v1.Error_UNAUTHENTICATED, "the server no longer takes the token")
	case errors.Is(err, nats.ErrConnectionClosed):
		return response{}, apierr.New(v1.Error_CANCELLED, "the client is closed")
	case errors.Is(err, nats.ErrReconnectBufExceeded):
		return response{}, errors.New("the connection is down")
	case err != nil:
		return response{}, err
	}
	return response{body: reply.Data, failed: reply.Header.Get(subjects.HeaderError) != ""}, nil
}
