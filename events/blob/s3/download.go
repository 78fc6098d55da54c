package s3

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/minio/minio-go/v7"

	"github.com/roost/roost/events/blob"
)

// object reads from one GET request, and sends a new one for a read that follows a seek.
type object struct {
	store *Store
	ctx   context.Context
	key   string
	etag  string
	size  int64

	offset, bodyOffset int64
	body               io.ReadCloser
	watch              *watchdog
	// err stays, so that a broken download is never taken for a short object.
	err error
}

// Open implements blob.Store.
func (s *Store) Open(ctx context.Context, key string) (blob.Object, error) {
	o := &object{store: s, ctx: ctx, key: key}
	info, err := o.request(minio.GetObjectOptions{})
	if err != nil {
		return nil, err
	}
	o.etag, o.size = info.ETag, info.Size
	if o.size < 0 {
		return nil, errors.Join(o.translate(errors.New("the answer has no length")), o.Close())
	}
	return o, nil
}

// ReadAt implements blob.Store.
func (s *Store) ReadAt(ctx context.Context, key string, into []byte, offset int64) error {
	if len(into) == 0 {
		return nil
	}
	var options minio.GetObjectOptions
	if err := options.SetRange(offset, offset+int64(len(into))-1); err != nil {
		return err
	}
	o := &object{store: s, ctx: ctx, key: key, size: int64(len(into))}
	info, err := o.request(options)
	if err != nil {
		return err
	}
	if info.Size >= 0 && info.Size < o.size {
		err = blob.ErrTooShort
	} else {
		_, err = io.ReadFull(o, into)
	}
	return cmp.Or(err, o.Close())
}

func (o *object) request(options minio.GetObjectOptions) (info minio.ObjectInfo, err error) {
	if err := blob.CheckKey(o.key); err != nil {
		return info, err
	}
	o.watch = o.store.watch(o.ctx)
	o.body, info, _, err = o.store.core.GetObject(o.watch.ctx, o.store.bucket, o.store.prefix+o.key, options)
	o.watch.pause()
	if err != nil {
		o.watch.close()
		o.body = nil
	}
	o.bodyOffset = o.offset
	return info, o.translate(err)
}

func (o *object) translate(err error) error { return o.store.translate(o.ctx, "a read of "+o.key, err) }

func (o *object) Size() int64 { return o.size }

func (o *object) Read(into []byte) (int, error) {
	if o.err == nil && o.offset >= o.size {
		return 0, io.EOF
	}
	if o.err == nil && o.offset != o.bodyOffset {
		o.err = o.resume()
	}
	if o.err != nil {
		return 0, o.err
	}
	o.watch.resume()
	n, err := o.body.Read(into)
	o.watch.pause()
	o.offset, o.bodyOffset = o.offset+int64(n), o.offset+int64(n)
	if err != nil && o.offset < o.size {
		o.err = o.translate(fmt.Errorf("it broke off: %w", err))
	}
	return n, o.err
}

func (o *object) resume() error {
	var options minio.GetObjectOptions
	if err := errors.Join(o.Close(), options.SetRange(o.offset, o.size-1), options.SetMatchETag(o.etag)); err != nil {
		return err
	}
	_, err := o.request(options)
	return err
}

func (o *object) Seek(offset int64, whence int) (int64, error) {
	switch whence {
	case io.SeekCurrent:
		offset += o.offset
	case io.SeekEnd:
		offset += o.size
	}
	if offset < 0 {
		return 0, errors.New("seek before the start")
	}
	o.offset = offset
	return offset, nil
}

func (o *object) Close() error {
	if o.body != nil {
		_ = o.body.Close() // it was only read
		o.watch.close()
	}
	o.body, o.bodyOffset = nil, -1
	return nil
}
