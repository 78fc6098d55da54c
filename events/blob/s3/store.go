// Package s3 is the snapshot store in a bucket.
package s3

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"strings"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/encrypt"
	"golang.org/x/sync/errgroup"

	"github.com/roost/roost/events/blob"
	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
)

const removalsAtOnce = 16

// Store implements blob.Store. It needs a server whose reads and listings see every finished write.
type Store struct {
	core           *minio.Core
	bucket, prefix string
	timeout        time.Duration
	// encryption is nil for the bucket's default.
	encryption encrypt.ServerSide
	equalParts bool
	// buffers is a semaphore for the uploads that may hold a whole part in memory.
	buffers chan struct{}
}

func (s *Store) String() string { return strings.TrimSuffix(Scheme+s.bucket+"/"+s.prefix, "/") }

// translate gives the library's error an API code. Ctx is the caller's, without this package's time-outs.
func (s *Store) translate(ctx context.Context, doing string, err error) error {
	if err == nil {
		return nil
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	reply, _ := errors.AsType[minio.ErrorResponse](err)
	refused := func(advice string) error {
		return apierr.New(v1.Error_FAILED_PRECONDITION, "the snapshot store %s refuses %s: %s (%s)%s",
			s, doing, strings.TrimSuffix(reply.Error(), "."), reply.Code, advice)
	}
	switch status := reply.StatusCode; {
	case reply.Code == minio.NoSuchKey:
		return fmt.Errorf("%s from the snapshot store %s: %w", doing, s, fs.ErrNotExist)
	case reply.Code == minio.NoSuchBucket:
		return refused("; create the bucket at " + s.core.EndpointURL().String())
	case status == http.StatusRequestedRangeNotSatisfiable:
		return blob.ErrTooShort
	case status == http.StatusForbidden || status == http.StatusUnauthorized:
		return refused("; check the access key, its secret and its rights")
	case status >= http.StatusInternalServerError || transientStatuses[status] || transientCodes[reply.Code]:
		return apierr.New(v1.Error_UNAVAILABLE, "the snapshot store %s is out of reach for %s: %v", s, doing, err)
	}
	return refused("")
}

// transientStatuses has 0 for no reply, 200 for a failure after the header of a long call, and nginx's 499.
var transientStatuses = map[int]bool{0: true, http.StatusOK: true, http.StatusRequestTimeout: true, http.StatusTooManyRequests: true, 499: true}

// transientCodes are the refusals that another try of the whole call can mend.
var transientCodes = map[string]bool{
	"RequestTimeout": true, "RequestError": true, "BadDigest": true, "IncompleteBody": true, "NoSuchUpload": true,
	"PreconditionFailed": true, "OperationAborted": true, "ConditionalRequestConflict": true, "InternalError": true, "ServiceUnavailable": true,
	"SlowDown": true, "SlowDownRead": true, "SlowDownWrite": true,
	"Throttling": true, "ThrottlingException": true, "KMS.ThrottlingException": true,
	"RequestLimitExceeded": true, "RequestThrottled": true, "ExpiredToken": true, "ExpiredTokenException": true, "TokenRefreshRequired": true,
}

// call bounds one request.
func (s *Store) call(ctx context.Context, doing string, request func(context.Context) error) error {
	inTime, cancel := context.WithTimeout(ctx, s.timeout)
	defer cancel()
	return s.translate(ctx, doing, request(inTime))
}

func (s *Store) folderPrefix(folder string) (string, error) {
	if folder == "" {
		return s.prefix, nil
	}
	return s.prefix + folder + "/", blob.CheckKey(folder)
}

// list gives visit keys without the store's prefix.
func (s *Store) list(ctx context.Context, folder string, deep bool, visit func(blob.Info) error) error {
	prefix, err := s.folderPrefix(folder)
	if err != nil {
		return err
	}
	watch := s.watch(ctx)
	defer watch.close()
	for object := range s.core.ListObjectsIter(watch.ctx, s.bucket, minio.ListObjectsOptions{Prefix: prefix, Recursive: deep}) {
		watch.pause()
		if object.Err != nil {
			return s.translate(ctx, "a listing", object.Err)
		}
		if err := visit(blob.Info{Key: strings.TrimPrefix(object.Key, s.prefix), Size: object.Size, Time: object.LastModified}); err != nil {
			return err
		}
		watch.resume()
	}
	// The library ends a listing without an error once its context has ended.
	return s.translate(ctx, "a listing", context.Cause(watch.ctx))
}

// Walk implements blob.Store.
func (s *Store) Walk(ctx context.Context, folder string, visit func(blob.Info) error) error {
	return s.list(ctx, folder, true, func(info blob.Info) error {
		if blob.CheckKey(info.Key) != nil {
			return nil //nolint:nilerr // such as a console's marker for a folder
		}
		return visit(info)
	})
}

// Folders implements blob.Store.
func (s *Store) Folders(ctx context.Context, folder string) (names []string, err error) {
	err = s.list(ctx, folder, false, func(info blob.Info) error {
		if name, isFolder := strings.CutSuffix(strings.TrimPrefix(info.Key, folder+"/"), "/"); isFolder && blob.CheckKey(name) == nil {
			names = append(names, name)
		}
		return nil
	})
	return names, err
}

// MakeFolder implements blob.Store. A bucket needs none, so a tenant can be made during an outage.
func (s *Store) MakeFolder(_ context.Context, folder string) error { return blob.CheckKey(folder) }

// Remove implements blob.Store.
func (s *Store) Remove(ctx context.Context, key string) error {
	if err := blob.CheckKey(key); err != nil {
		return err
	}
	return s.remove(ctx, key)
}

func (s *Store) remove(ctx context.Context, key string) error {
	err := s.call(ctx, "a removal", func(ctx context.Context) error {
		return s.core.RemoveObject(ctx, s.bucket, s.prefix+key, minio.RemoveObjectOptions{})
	})
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// RemoveFolder implements blob.Store.
func (s *Store) RemoveFolder(ctx context.Context, folder string) error {
	if err := blob.CheckKey(folder); err != nil {
		return err
	}
	removals, removing := errgroup.WithContext(ctx)
	removals.SetLimit(removalsAtOnce)
	unlisted := s.list(removing, folder, true, func(info blob.Info) error {
		removals.Go(func() error { return s.remove(removing, info.Key) })
		return nil
	})
	if err := removals.Wait(); err != nil {
		return err
	}
	return unlisted
}

// RemoveIncomplete implements blob.Store. It takes one page of them at a call.
func (s *Store) RemoveIncomplete(ctx context.Context, before time.Time) error {
	const pageSize = 1000
	var page minio.ListMultipartUploadsResult
	err := s.call(ctx, "a listing of uploads", func(ctx context.Context) (err error) {
		page, err = s.core.ListMultipartUploads(ctx, s.bucket, s.prefix, "", "", "", pageSize)
		if minio.ToErrorResponse(err).Code == minio.NoSuchUpload {
			return nil // how some servers say that there are none
		}
		return err
	})
	for i := 0; i < len(page.Uploads) && err == nil; i++ {
		if upload := page.Uploads[i]; !upload.Initiated.IsZero() && upload.Initiated.Before(before) {
			err = s.abort(ctx, upload.Key, upload.UploadID)
		}
	}
	return err
}

// watchdog ends a context once the server has been silent for too long. Time that the caller takes does not count.
type watchdog struct {
	ctx     context.Context
	cancel  context.CancelCauseFunc
	timer   *time.Timer
	timeout time.Duration
}

func (s *Store) watch(ctx context.Context) *watchdog {
	w := &watchdog{timeout: s.timeout}
	w.ctx, w.cancel = context.WithCancelCause(ctx)
	w.timer = time.AfterFunc(s.timeout, func() { w.cancel(fmt.Errorf("no answer within %s", s.timeout)) })
	return w
}

func (w *watchdog) resume() { w.timer.Reset(w.timeout) }
func (w *watchdog) pause()  { w.timer.Stop() }

func (w *watchdog) close() {
	w.pause()
	w.cancel(nil)
}
