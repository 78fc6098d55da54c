package s3

import (
	"bytes"
	"context"
	"crypto/md5"
	"encoding/base64"
	"io"
	"time"

	"github.com/minio/minio-go/v7"

	"github.com/roost/roost/events/blob"
	"github.com/roost/roost/proto/apierr"
)

const (
	// An upload holds smallBytes in memory at most, until it gets a slot in Store.buffers.
	smallBytes      = 256 << 10
	maxLargeUploads = 16
	// S3 takes 10,000 parts, so the later ones are four times as large: about 290 GiB in all, or 78 GiB with equal parts.
	maxParts   = 10000
	partBytes  = 8 << 20
	smallParts = 1000
	// slowestBytesPerSecond adds to a request's time-out for its body.
	slowestBytesPerSecond = 128 << 10
	// abortTimeout is short, since the sweeper removes an upload whose abort has failed.
	abortTimeout = 2 * time.Second
)

// upload sends what is written to it in parts, or in one request if it is less than one.
type upload struct {
	*Store
	ctx    context.Context
	name   string
	buffer []byte
	large  bool
	id     string
	parts  []minio.CompletePart
	err    error
}

// Put implements blob.Store.
func (s *Store) Put(ctx context.Context, key string, write func(io.Writer) error) error {
	if err := blob.CheckKey(key); err != nil {
		return err
	}
	u := &upload{Store: s, ctx: ctx, name: s.prefix + key}
	err := write(u)
	if u.err != nil {
		err = u.err // write may have dropped its code
	} else if err == nil {
		err = u.finish()
	}
	if u.large {
		<-s.buffers
	}
	if err != nil && u.id != "" {
		aborting, cancel := context.WithTimeout(context.WithoutCancel(ctx), abortTimeout)
		defer cancel()
		_ = s.abort(aborting, u.name, u.id)
	}
	return err
}

func (s *Store) abort(ctx context.Context, name, id string) error {
	return s.call(ctx, "the end of an upload", func(ctx context.Context) error {
		return s.core.AbortMultipartUpload(ctx, s.bucket, name, id)
	})
}

func (u *upload) Write(data []byte) (written int, _ error) {
	if !u.large && u.err == nil && len(u.buffer)+len(data) > smallBytes {
		select {
		case u.buffers <- struct{}{}:
			u.large = true
		case <-u.ctx.Done():
			u.err = u.ctx.Err()
		}
	}
	for u.err == nil && written < len(data) {
		room := u.partSize(len(u.parts)+1) - len(u.buffer)
		if room == 0 {
			u.err = u.sendPart()
			continue
		}
		taken := min(room, len(data)-written)
		u.buffer, written = append(u.buffer, data[written:][:taken]...), written+taken
	}
	return written, u.err
}

// partSize takes a part's number, which counts from 1.
func (s *Store) partSize(number int) int {
	if s.equalParts || number <= smallParts {
		return partBytes
	}
	return 4 * partBytes
}

// send gives a request the buffer, and the checksum by which the server refuses it if it changes on the way.
func (u *upload) send(request func(ctx context.Context, body io.Reader, size int64, checksum string) error) error {
	ctx, cancel := context.WithTimeout(u.ctx, u.timeout+time.Duration(len(u.buffer)/slowestBytesPerSecond)*time.Second)
	defer cancel()
	sum := md5.Sum(u.buffer)
	err := request(ctx, bytes.NewReader(u.buffer), int64(len(u.buffer)), base64.StdEncoding.EncodeToString(sum[:]))
	return u.translate(u.ctx, "a write", err)
}

func (u *upload) sendPart() error {
	if len(u.parts) == maxParts {
		return apierr.Precondition("the snapshot store %s takes no object of more than %d parts", u.Store, maxParts)
	}
	if u.id == "" {
		err := u.call(u.ctx, "a write", func(ctx context.Context) (err error) {
			u.id, err = u.core.NewMultipartUpload(ctx, u.bucket, u.name, minio.PutObjectOptions{ServerSideEncryption: u.encryption})
			return err
		})
		if err != nil {
			return err
		}
	}
	return u.send(func(ctx context.Context, body io.Reader, size int64, checksum string) error {
		number := len(u.parts) + 1
		part, err := u.core.PutObjectPart(ctx, u.bucket, u.name, u.id, number, body, size,
			minio.PutObjectPartOptions{Md5Base64: checksum, DisableContentSha256: true})
		u.parts, u.buffer = append(u.parts, minio.CompletePart{PartNumber: number, ETag: part.ETag}), u.buffer[:0]
		return err
	})
}

func (u *upload) finish() error {
	if u.id == "" {
		return u.send(func(ctx context.Context, body io.Reader, size int64, checksum string) error {
			_, err := u.core.PutObject(ctx, u.bucket, u.name, body, size, checksum, "",
				minio.PutObjectOptions{DisableContentSha256: true, ServerSideEncryption: u.encryption})
			return err
		})
	}
	if err := u.sendPart(); err != nil {
		return err
	}
	// Joining the parts takes a server longer the more there are.
	ctx, cancel := context.WithTimeout(u.ctx, u.timeout+time.Duration(len(u.parts))*time.Second)
	defer cancel()
	_, err := u.core.CompleteMultipartUpload(ctx, u.bucket, u.name, u.id, u.parts, minio.PutObjectOptions{})
	return u.translate(u.ctx, "a write", err)
}
