package ingress

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"

	v1 "github.com/roost/roost/proto/roost/v1"
)

// CopyLog writes what ServeLogs would answer.
func CopyLog(ctx context.Context, in Ingress, target *v1.IngressCall_Target, request *v1.LogsRequest, to io.Writer) (err error) {
	r, err := http.NewRequestWithContext(ctx, http.MethodGet, "/", http.NoBody)
	if err != nil {
		return err
	}
	// A handler tells of a broken stream by this panic, which an HTTP server would catch.
	defer func() {
		if cause := recover(); cause == http.ErrAbortHandler { //nolint:errorlint // net/http compares it so too
			err = errors.New("the worker broke off")
		} else if cause != nil {
			panic(cause)
		}
	}()
	reply := &logReply{Writer: to, header: http.Header{}, status: http.StatusOK}
	if err := in.ServeLogs(reply, r, target, request); err != nil {
		return err
	}
	if reply.status != http.StatusOK {
		return fmt.Errorf("the worker answered with status %d", reply.status)
	}
	return ctx.Err()
}

// logReply passes the body of an answer on to a writer.
type logReply struct {
	io.Writer
	header http.Header
	status int
}

func (l *logReply) Header() http.Header    { return l.header }
func (l *logReply) WriteHeader(status int) { l.status = status }
func (l *logReply) Flush()                 {}
