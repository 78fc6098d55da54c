package client

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"iter"
	"net/http"
	"strconv"
	"time"

	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/codec"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
	"github.com/roost/roost/proto/sys/waits"
)

// Watch yields the changes that request selects, in order and each once, until ctx
// ends. An empty tenant means all. It reconnects by itself, and ends with an error
// if that fails for the client's Timeout. After OUT_OF_RANGE, list again.
// Without an HTTPURL it polls ten times a second.
func (c *Client) Watch(ctx context.Context, tenant string, request *v1.ChangesRequest) iter.Seq2[*v1.Change, error] {
	return func(yield func(*v1.Change, error) bool) {
		w := watch{client: c, tenant: tenant, yield: yield, request: &v1.ChangesRequest{Kind: request.GetKind(), Name: request.GetName()}}
		if request != nil {
			w.request.After = request.After
		}
		if err := w.run(ctx); !errors.Is(err, errStopped) {
			yield(nil, err)
		}
	}
}

var errStopped = errors.New("the caller stopped the watch")

type watch struct {
	client  *Client
	tenant  string
	request *v1.ChangesRequest
	yield   func(*v1.Change, error) bool
	// heard is when the server last sent anything.
	heard time.Time
}

func (w *watch) run(ctx context.Context) error {
	// "From now" is fixed first, so that a reconnection cannot skip anything.
	if w.request.After == nil {
		var page v1.ChangeList
		if err := w.client.Query(ctx, w.tenant, "", subjects.Changes, w.request, &page); err != nil {
			return err
		}
		w.request.After = new(page.GetPosition())
		if items := page.GetItems(); len(items) > 0 {
			w.request.After = new(items[0].GetPosition() - 1)
		}
	}
	if w.client.http == nil {
		return w.poll(ctx)
	}
	w.heard = time.Now()
	for attempt := 0; ; attempt++ {
		began := time.Now()
		err := w.stream(ctx)
		if coded, ok := errors.AsType[*v1.Error](err); errors.Is(err, errStopped) || ok && coded.GetCode() != v1.Error_UNAVAILABLE {
			return err
		}
		if err := waits.Sleep(ctx, backoff.Delay(attempt)); err != nil {
			return err
		}
		w.client.http.failOver(began)
		if time.Since(w.heard) > w.client.timeout {
			return call{}.unanswered(err)
		}
	}
}

// poll is the watch of a client that has only NATS.
func (w *watch) poll(ctx context.Context) error {
	const interval, pageSize = 100 * time.Millisecond, 100
	for w.request.PageSize = pageSize; ; {
		var page v1.ChangeList
		if err := w.client.Query(ctx, w.tenant, "", subjects.Changes, w.request, &page); err != nil {
			return err
		}
		for _, change := range page.GetItems() {
			if !w.yield(change, nil) {
				return errStopped
			}
		}
		w.request.After = new(page.GetPosition())
		if len(page.GetItems()) == pageSize {
			continue
		}
		if err := waits.Sleep(ctx, interval); err != nil {
			return err
		}
	}
}

// maxSilence is four of the server's default keepalives.
const maxSilence = time.Minute

// stream reads one connection to its end, so it always returns an error.
func (w *watch) stream(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	silence := time.AfterFunc(maxSilence, cancel)
	defer silence.Stop()
	reply, err := w.client.http.open(ctx, http.MethodGet, queryPath(call{tenant: w.tenant, verb: "watch", request: w.request}), nil, nil)
	if err != nil {
		return err
	}
	defer func() { _ = reply.Body.Close() }()
	// The server was there until now, however quiet.
	defer func() { w.heard = time.Now() }()

	var id, data []byte
	lines := bufio.NewScanner(reply.Body)
	lines.Buffer(nil, maxReplyBytes)
	for lines.Scan() {
		silence.Stop()
		field, value, _ := bytes.Cut(lines.Bytes(), []byte(": "))
		switch {
		case string(field) == "id":
			id = bytes.Clone(value)
		case string(field) == "data":
			data = bytes.Clone(value)
		case len(lines.Bytes()) == 0:
			if err := w.dispatch(id, data); err != nil {
				return err
			}
			id, data = nil, nil
		}
		silence.Reset(maxSilence)
	}
	return cmp.Or(lines.Err(), io.ErrUnexpectedEOF)
}

func (w *watch) dispatch(id, data []byte) error {
	if id == nil {
		return readFailure(data)
	}
	position, err := strconv.ParseUint(string(id), 10, 64)
	var change *v1.Change
	if err == nil && data != nil {
		change, err = codec.UnmarshalChange(data)
	}
	if err != nil {
		return apierr.New(v1.Error_INTERNAL, "the watch cannot be read: %v", err)
	}
	w.request.After = &position
	if change != nil && !w.yield(change, nil) {
		return errStopped
	}
	return nil
}
