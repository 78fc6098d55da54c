package link

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"

	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/codec"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
	"github.com/roost/roost/proto/sys/trace"
	"github.com/roost/roost/workers/protocol"
)

// endpoint is a route with its wildcards filled in.
type endpoint struct{ method, path string }

func at(route protocol.Route, values ...string) endpoint {
	return endpoint{route.Method(), route.Path(values...)}
}

// query is a call that changes nothing. It tries until the server answers or ctx ends.
func (r *Remote) query(ctx context.Context, to endpoint, body []byte, reply proto.Message) error {
	return retryWhileUnavailable(ctx, func() error {
		ctx, cancel := context.WithTimeout(ctx, requestTimeout)
		defer cancel()
		return r.call(ctx, to, bytes.NewReader(body), reply)
	})
}

// call makes one request, and decodes its reply.
func (r *Remote) call(ctx context.Context, to endpoint, body io.Reader, reply proto.Message) error {
	answer, err := r.open(ctx, to, body)
	if err != nil {
		return err
	}
	defer func() { _ = answer.Close() }()
	wire, err := io.ReadAll(io.LimitReader(answer, protocol.MaxMessageBytes))
	if err != nil {
		return err
	}
	return proto.Unmarshal(wire, reply)
}

// open makes one request to the current server, and returns the body of a success.
func (r *Remote) open(ctx context.Context, to endpoint, body io.Reader) (_ io.ReadCloser, err error) {
	base, ctx, done := r.servers.pick(ctx)
	defer func() {
		if err != nil {
			done()
		}
	}()
	request, err := http.NewRequestWithContext(ctx, to.method, base+to.path, body)
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+r.token)
	if traceparent := trace.From(ctx); traceparent != "" {
		request.Header.Set(subjects.HeaderTraceparent, traceparent)
	}
	response, err := r.client.Do(request)
	if err != nil {
		return nil, unavailable(err)
	}
	if response.StatusCode == http.StatusOK {
		return &replyBody{body: response.Body, done: done}, nil
	}
	defer func() { _ = response.Body.Close() }()
	return nil, errorOf(response)
}

// errorOf returns the server's error. An answer without one is from something in between, such as a proxy.
func errorOf(response *http.Response) error {
	var failure v1.ErrorReply
	text, _ := io.ReadAll(io.LimitReader(response.Body, protocol.MaxMessageBytes)) // then the status has to do
	if codec.UnmarshalReply(text, &failure) == nil && failure.GetError() != nil {
		return failure.GetError()
	}
	return unavailable(errors.New("something else answered " + response.Status))
}

func unavailable(err error) error {
	return apierr.New(v1.Error_UNAVAILABLE, "the server cannot be reached: %v", err)
}

// replyBody reports a broken connection as UNAVAILABLE, at every later read too, so that
// an archive which did not arrive is not taken for one that is damaged.
type replyBody struct {
	body   io.ReadCloser
	broken error
	// done releases the request's context.
	done func()
}

func (b *replyBody) Read(buffer []byte) (int, error) {
	if b.broken != nil {
		return 0, b.broken
	}
	n, err := b.body.Read(buffer)
	if err != nil && !errors.Is(err, io.EOF) {
		b.broken = unavailable(err)
		return n, b.broken
	}
	return n, err
}

func (b *replyBody) Close() error {
	defer b.done()
	return b.body.Close()
}
