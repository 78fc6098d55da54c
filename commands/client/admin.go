package client

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"strconv"

	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/codec"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

// Status says how the servers and workers stand, as the server that answers sees it. It works without a writer.
func (c *Client) Status(ctx context.Context) (*v1.Status, error) {
	if c.http == nil {
		return nil, errNeedsHTTP
	}
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	answer, err := c.http.live(ctx).fetch(ctx, http.MethodGet, "/v1/status", nil, nil)
	if err != nil {
		return nil, err
	}
	status := &v1.Status{}
	return status, codec.UnmarshalReply(answer.body, status)
}

// Verify has the server check its log's hash chain, and its views against a
// replay. It takes as long as that does, so only ctx bounds it.
func (c *Client) Verify(ctx context.Context) (*v1.VerifyReport, error) {
	if c.http == nil {
		return nil, errNeedsHTTP
	}
	answer, err := c.http.live(ctx).fetch(ctx, http.MethodPost, "/v1/admin/verify", nil, nil)
	if err != nil {
		return nil, err
	}
	report := &v1.VerifyReport{}
	return report, codec.UnmarshalReply(answer.body, report)
}

// Backup streams a backup of the server, which holds the keys to all secrets. The server first saves
// the actors that have unsaved data, and refuses with FAILED_PRECONDITION if it cannot. Only ctx bounds it.
func (c *Client) Backup(ctx context.Context) (io.ReadCloser, error) {
	return c.BackupWith(ctx, &v1.BackupRequest{})
}

// BackupWith is Backup with the request's parameters.
func (c *Client) BackupWith(ctx context.Context, request *v1.BackupRequest) (io.ReadCloser, error) {
	if c.http == nil {
		return nil, errNeedsHTTP
	}
	parameters := url.Values{"allowUnsaved": {strconv.FormatBool(request.GetAllowUnsaved())}}
	if wait := request.GetWait(); wait != nil {
		parameters.Set("wait", wait.AsDuration().String())
	}
	reply, err := c.http.live(ctx).open(ctx, http.MethodPost, "/v1/admin/backup?"+parameters.Encode(), nil, nil)
	if err != nil {
		return nil, err
	}
	if reply.StatusCode != http.StatusOK {
		_ = reply.Body.Close() // it is of no use
		return nil, apierr.New(v1.Error_UNKNOWN, "the server answered %s", reply.Status)
	}
	return reply.Body, nil
}

// DrainWorker has a worker take nothing new, and suspends its actors. With a wait it returns once it is DRAINED.
func (c *Client) DrainWorker(ctx context.Context, request *v1.DrainWorkerRequest, options ...Option) (*v1.WorkerReply, error) {
	reply := &v1.WorkerReply{}
	return reply, c.Command(ctx, "", kinds.Worker, subjects.Drain, request, reply, options...)
}

// ResumeWorker ends a drain.
func (c *Client) ResumeWorker(ctx context.Context, request *v1.ResumeWorkerRequest, options ...Option) (*v1.WorkerReply, error) {
	reply := &v1.WorkerReply{}
	return reply, c.Command(ctx, "", kinds.Worker, subjects.Resume, request, reply, options...)
}

// DeleteWorker forgets a worker that is OFFLINE or LOST.
func (c *Client) DeleteWorker(ctx context.Context, request *v1.DeleteWorkerRequest, options ...Option) (*v1.WorkerReply, error) {
	reply := &v1.WorkerReply{}
	return reply, c.Command(ctx, "", kinds.Worker, subjects.Delete, request, reply, options...)
}
