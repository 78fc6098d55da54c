package ingress

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"time"

	"google.golang.org/protobuf/encoding/protodelim"
	"google.golang.org/protobuf/proto"

	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/sys/tlsfiles"
)

const (
	dialTimeout   = 3 * time.Second
	maxReplyBytes = 1 << 20
)

// Client is the ingress of a worker in another process.
type Client struct {
	address, key string
	transport    *http.Transport
	// open ends, by cut, when the client is closed.
	open context.Context
	cut  context.CancelFunc
}

// NewClient returns a client that the caller must close. With a certificate it uses TLS, and trusts only that.
func NewClient(address, key string, certificate []byte) *Client {
	plain := &net.Dialer{Timeout: dialTimeout}
	dial := plain.DialContext
	if len(certificate) > 0 {
		dial = (&tls.Dialer{NetDialer: plain, Config: tlsfiles.Pinned(certificate)}).DialContext
	}
	c := &Client{address: address, key: key, transport: &http.Transport{
		DialContext: dial, MaxIdleConnsPerHost: 256, IdleConnTimeout: time.Minute, DisableCompression: true,
		Proxy: RefuseReplay,
		// A body is never sent unasked. The worker's own deadlines bound that wait, or else the worker's loss does.
		ExpectContinueTimeout: time.Hour,
	}}
	c.open, c.cut = context.WithCancel(context.Background())
	return c
}

// Close ends the calls that are under way.
func (c *Client) Close() {
	c.cut()
	c.transport.CloseIdleConnections()
}

// setCall puts the call and the key into the header of a request.
func (c *Client) setCall(header http.Header, call *v1.IngressCall) {
	wire, _ := proto.Marshal(call) // the worker refuses a call that lacks parts
	header.Set(headerKey, c.key)
	header.Set(headerCall, base64.StdEncoding.EncodeToString(wire))
}

// pass proxies a caller's request to the worker. It returns false if the worker has not taken it.
func (c *Client) pass(w http.ResponseWriter, r *http.Request, call *v1.IngressCall) bool {
	return Hop{
		Name: "the worker", Address: c.address, Transport: c.transport, Cut: c.open,
		Prepare: func(out *httputil.ProxyRequest) {
			c.setCall(out.Out.Header, call)
			if call.GetForward() == nil {
				out.Out.Header.Del("Authorization")
			}
			// The body stays here until the worker has taken the request, so a refusal loses nothing.
			if r.ContentLength != 0 {
				out.Out.Header.Set("Expect", "100-continue")
			}
		},
		Refused:    func(response *http.Response) bool { return response.Header.Get(HeaderRefused) != "" },
		WillChange: func() bool { return true },
	}.Pass(w, r)
}

// Forward implements Ingress.
func (c *Client) Forward(w http.ResponseWriter, r *http.Request, uid string, attempt uint64) bool {
	to := &v1.IngressCall_Attempt{Uid: uid, Attempt: attempt, RemoteAddress: r.RemoteAddr, Caller: callerOf(r)}
	return c.pass(w, r, &v1.IngressCall{Call: &v1.IngressCall_Forward{Forward: to}})
}

// ServeLogs implements Ingress.
func (c *Client) ServeLogs(w http.ResponseWriter, r *http.Request, target *v1.IngressCall_Target, request *v1.LogsRequest) error {
	return errUnlessTaken(c.pass(w, r, &v1.IngressCall{Target: target, Call: &v1.IngressCall_Logs{Logs: request}}))
}

// CopyLog implements Ingress.
func (c *Client) CopyLog(ctx context.Context, to io.Writer, target *v1.IngressCall_Target, request *v1.LogsRequest) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(c.open, cancel)()
	response, err := c.send(ctx, &v1.IngressCall{Target: target, Call: &v1.IngressCall_Logs{Logs: request}})
	if err != nil {
		return ErrNotNow // the worker may be restarting, and a read is safe to repeat
	}
	defer func() { _ = response.Body.Close() }()
	if err := c.errorOf(response); err != nil {
		return err
	}
	_, err = io.Copy(to, response.Body)
	return err
}

// ServeTerminal implements Ingress.
func (c *Client) ServeTerminal(w http.ResponseWriter, r *http.Request, target *v1.IngressCall_Target, request *v1.AttachRequest) error {
	return errUnlessTaken(c.pass(w, r, &v1.IngressCall{Target: target, Call: &v1.IngressCall_Attach{Attach: request}}))
}

// ServeInside implements Ingress.
func (c *Client) ServeInside(w http.ResponseWriter, r *http.Request, call *v1.InsideCall) error {
	return errUnlessTaken(c.pass(w, r, &v1.IngressCall{Call: &v1.IngressCall_Inside{Inside: call}}))
}

// ReadActorLog implements Ingress.
func (c *Client) ReadActorLog(ctx context.Context, call *v1.ActorLogCall, each func(*v1.LogPiece) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(c.open, cancel)()
	response, err := c.send(ctx, &v1.IngressCall{Call: &v1.IngressCall_ActorLog{ActorLog: call}})
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s answered %s", c.address, response.Status)
	}
	pieces := bufio.NewReader(response.Body)
	for {
		piece := &v1.LogPiece{}
		err := protodelim.UnmarshalFrom(pieces, piece)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if err := each(piece); err != nil {
			return err
		}
	}
}

// errUnlessTaken turns the result of pass into that of a call.
func errUnlessTaken(passed bool) error {
	if passed {
		return nil
	}
	return ErrNotNow
}

// IdleActors implements Ingress.
func (c *Client) IdleActors(ctx context.Context) (*v1.IdleActors, error) {
	wire, err := c.ask(ctx, &v1.IngressCall{Call: &v1.IngressCall_ListIdle{ListIdle: true}})
	if err != nil {
		return nil, err
	}
	idle := &v1.IdleActors{}
	return idle, proto.Unmarshal(wire, idle)
}

// Evict implements Ingress.
func (c *Client) Evict(ctx context.Context, uid string, attempt uint64) error {
	_, err := c.ask(ctx, &v1.IngressCall{Call: &v1.IngressCall_Evict{Evict: &v1.IngressCall_Attempt{Uid: uid, Attempt: attempt}}})
	return err
}

// Preempt implements Ingress.
func (c *Client) Preempt(ctx context.Context, uid string, attempt uint64) error {
	_, err := c.ask(ctx, &v1.IngressCall{Call: &v1.IngressCall_Preempt{Preempt: &v1.IngressCall_Attempt{Uid: uid, Attempt: attempt}}})
	return err
}

func (c *Client) send(ctx context.Context, call *v1.IngressCall) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+c.address, nil)
	if err != nil {
		return nil, err
	}
	c.setCall(request.Header, call)
	return c.transport.RoundTrip(request)
}

// ask makes a call that has no caller behind it, and returns the whole reply.
func (c *Client) ask(ctx context.Context, call *v1.IngressCall) ([]byte, error) {
	response, err := c.send(ctx, call)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxReplyBytes))
	if refusal := c.errorOf(response); refusal != nil {
		return nil, refusal
	}
	return body, err
}

// errorOf returns nil for a success.
func (c *Client) errorOf(response *http.Response) error {
	switch {
	case response.Header.Get(HeaderRefused) != "":
		return ErrNotNow
	case response.StatusCode != http.StatusOK:
		return fmt.Errorf("%s answered %s", c.address, response.Status)
	}
	return nil
}
