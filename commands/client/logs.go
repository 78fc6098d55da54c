package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"time"

	"github.com/coder/websocket"
	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
	"github.com/roost/roost/proto/sys/waits"
)

// Log is text from a program's log. Read returns an error other than io.EOF if it was cut short.
type Log struct {
	io.ReadCloser
	// Dropped is how many bytes rotation had taken from the log's start.
	Dropped int64
	// Partial, if not empty, says why the newest part of an actor's log may be missing.
	Partial string
}

// Logs opens a log of an executable or an actor. Only ctx bounds it. The caller must close it.
func (c *Client) Logs(ctx context.Context, ref kinds.Ref, request *v1.LogsRequest) (*Log, error) {
	path, err := c.inspectPath(ref, subjects.Logs, request)
	if err != nil {
		return nil, err
	}
	reply, err := c.http.live(ctx).open(ctx, http.MethodGet, path, nil, nil)
	if err != nil {
		return nil, err
	}
	if reply.StatusCode != http.StatusOK {
		return nil, errors.Join(apierr.New(v1.Error_UNIMPLEMENTED, "the server has no logs of %s", ref), reply.Body.Close())
	}
	dropped, _ := strconv.ParseInt(reply.Header.Get(subjects.HeaderLogDropped), 10, 64) // then none were
	return &Log{reply.Body, dropped, reply.Header.Get(subjects.HeaderLogPartial)}, nil
}

func (c *Client) inspectPath(ref kinds.Ref, verb subjects.Verb, request proto.Message) (string, error) {
	if c.http == nil {
		return "", errNeedsHTTP
	}
	var faults apierr.Faults
	faults.Check("tenant", ref.Kind.CheckTenant(ref.Tenant))
	faults.Check("name", ref.Kind.CheckName(ref.Name))
	if ref.Kind != kinds.Executable && ref.Kind != kinds.Actor {
		faults.Add("kind", "must be executable or actor")
	}
	return fmt.Sprintf("/v1/tenants/%s/%s/%s/%s?%s", ref.Tenant, ref.Kind.Plural(), ref.Name, verb, toParameters(request).Encode()), faults.Err()
}

// CopyOutput writes one source of an executable's output to w, byte for byte, until
// the run has ended. It goes on where it was after a restart of the server, and
// returns how many bytes were rotated away before it could read them.
func (c *Client) CopyOutput(ctx context.Context, tenant, name string, source v1.LogsRequest_Source, w io.Writer) (missed int64, err error) {
	out := &countingWriter{to: w}
	for heard, attempt, last := time.Now(), 0, false; ; attempt++ {
		var log *Log
		if log, err = c.Logs(ctx, kinds.Executable.Ref(tenant, name), &v1.LogsRequest{Source: source, Follow: true, Offset: out.count}); err == nil {
			missed, out.count = missed+max(0, log.Dropped-out.count), max(out.count, log.Dropped)
			_, err = io.Copy(out, log)
			_ = log.Close() // it was only read
			heard, attempt = time.Now(), 0
		}
		if out.err != nil || err == nil && last {
			return missed, out.err
		}
		// A worker that shuts down ends its logs too, so the end counts only once the run's has been seen.
		if err == nil {
			var run *v1.Executable
			if run, err = Get[*v1.Executable](ctx, c, tenant, name); run.GetStatus().GetState().Ended() {
				last = true
				continue
			}
		}
		if coded, ok := errors.AsType[*v1.Error](err); ok && coded.GetCode() != v1.Error_UNAVAILABLE {
			return missed, err
		}
		if time.Since(heard) > c.timeout {
			return missed, call{}.unanswered(err)
		}
		if err := waits.Sleep(ctx, backoff.Delay(attempt)); err != nil {
			return missed, err
		}
	}
}

type countingWriter struct {
	to    io.Writer
	count int64
	err   error
}

func (c *countingWriter) Write(piece []byte) (n int, _ error) {
	n, c.err = c.to.Write(piece)
	c.count += int64(n)
	return n, c.err
}

// Attach connects to the terminal of an executable or an actor, in the frames of
// package hmp. It waits for a program that has yet to start. Ctx bounds the connection's life.
func (c *Client) Attach(ctx context.Context, ref kinds.Ref, request *v1.AttachRequest) (net.Conn, error) {
	path, err := c.inspectPath(ref, subjects.Attach, request)
	if err != nil {
		return nil, err
	}
	socket, err := c.dial(ctx, ref, path)
	if err != nil {
		return nil, err
	}
	return websocket.NetConn(ctx, socket, websocket.MessageBinary), nil
}

func (c *Client) dial(ctx context.Context, ref kinds.Ref, path string) (*websocket.Conn, error) {
	//nolint:bodyclose // Dial does
	socket, reply, err := websocket.Dial(ctx, c.http.live(ctx).base()+path, &websocket.DialOptions{
		HTTPClient: c.http.client, HTTPHeader: http.Header{"Authorization": {"Bearer " + c.http.token}},
	})
	if err == nil {
		return socket, nil
	}
	if reply != nil && reply.Body != nil {
		text, _ := io.ReadAll(reply.Body) // Dial has read it, and keeps its start
		if failure := readFailure(text); failure != nil {
			return nil, failure
		}
	}
	return nil, apierr.New(v1.Error_UNAVAILABLE, "cannot connect to %s: %v", ref, err)
}
