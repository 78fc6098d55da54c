package client

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/bundle"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
	"github.com/roost/roost/proto/syntax/names"
	"github.com/roost/roost/proto/sys/waits"
)

// UploadCode stores a folder, and returns what a template's spec names it by. Nothing is sent of one that the
// tenant has already. Progress, which may be nil, hears how many bytes of how many are sent. Only ctx bounds a try.
func (c *Client) UploadCode(ctx context.Context, tenant string, folder *bundle.Folder, progress func(sent, total int64)) (*v1.Code, error) {
	if c.http == nil {
		return nil, errNeedsHTTP
	}
	if err := names.Check(tenant); err != nil {
		return nil, apierr.Invalid("tenant", "%v", err)
	}
	digest, size, err := folder.Measure()
	if err != nil {
		return nil, err
	}
	code := &v1.Code{Digest: digest}
	giveUp := time.Now().Add(c.timeout)
	for attempt := 0; ; attempt++ {
		err := c.http.live(ctx).upload(ctx, "/v1/tenants/"+tenant+"/bundles/"+code.GetDigest(), size, func(to io.Writer) error {
			return folder.Archive(&sentWriter{to: to, total: size, progress: progress})
		})
		if err == nil {
			return code, nil
		}
		if apierr.Code(err) != v1.Error_UNAVAILABLE || time.Now().After(giveUp) || waits.Sleep(ctx, backoff.Delay(attempt)) != nil {
			return nil, err
		}
	}
}

// upload sends the body only once the server has asked for it.
func (t *httpTransport) upload(ctx context.Context, path string, size int64, write func(io.Writer) error) error {
	body, pipe := io.Pipe()
	request, err := http.NewRequestWithContext(ctx, http.MethodPut, t.base()+path, body)
	if err != nil {
		return err
	}
	request.ContentLength = size
	request.Header = http.Header{"Authorization": {"Bearer " + t.token}, "Expect": {"100-continue"}, subjects.HeaderContentType: {"application/x-tar"}}
	written := make(chan error, 1)
	go func() {
		err := write(pipe)
		_ = pipe.CloseWithError(err)
		written <- err
	}()
	reply, err := t.client.Do(request)
	var text []byte
	if err == nil {
		text, err = io.ReadAll(io.LimitReader(reply.Body, maxReplyBytes))
		_ = reply.Body.Close()
	}
	_ = body.Close()
	switch unread := <-written; {
	case unread != nil && !errors.Is(unread, io.ErrClosedPipe):
		return unread
	case err != nil:
		return apierr.New(v1.Error_UNAVAILABLE, "the upload broke off: %v", err)
	case reply.StatusCode != http.StatusOK:
		return cmp.Or(readFailure(text), apierr.New(v1.Error_UNKNOWN, "the upload was answered with %s", reply.Status))
	}
	return nil
}

type sentWriter struct {
	to          io.Writer
	sent, total int64
	progress    func(sent, total int64)
}

func (w *sentWriter) Write(piece []byte) (int, error) {
	n, err := w.to.Write(piece)
	if w.sent += int64(n); n > 0 && w.progress != nil {
		w.progress(w.sent, w.total)
	}
	return n, err
}
