package link

import (
	"cmp"
	"context"
	"errors"
	"io"
	"os"

	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/sys/disk"
	"github.com/roost/roost/workers/protocol"
	"github.com/roost/roost/workers/snapshots"
)

// Server is the server as an agent sees it: the calls of a transport, and the saving and restoring of whole directories.
type Server struct {
	protocol.Service
	// Cache gets a copy of each archive that passes. It is nil for the embedded worker, which reads the snapshot store itself.
	Cache *snapshots.Cache
}

// Save stores a data directory or a checkpoint as the pending snapshot of the actor's attempt. It tries again while
// the server or its store is out of reach, until ctx ends. The archive is streamed, so it needs no room on the worker's disk.
func (s Server) Save(ctx context.Context, actor *v1.Actor, scope v1.SnapshotSpec_Scope, from string) (stored *v1.SnapshotSpec, err error) {
	upload := protocol.Upload{
		Actor: kinds.RefOf(actor), UID: actor.GetMetadata().GetUid(), Attempt: actor.GetStatus().GetAttempt(), Scope: scope,
	}
	err = retryWhileUnavailable(ctx, func() error {
		stored, err = s.upload(ctx, upload, from)
		return err
	})
	return stored, err
}

func (s Server) upload(ctx context.Context, upload protocol.Upload, from string) (*v1.SnapshotSpec, error) {
	if s.Cache == nil {
		return s.Upload(ctx, upload, func(to io.Writer) error { return snapshots.Pack(ctx, to, from) })
	}
	cached := s.Cache.NewPendingArchive(upload.Scope)
	defer cached.Discard()
	stored, err := s.Upload(ctx, upload, func(to io.Writer) error { return snapshots.Pack(ctx, io.MultiWriter(to, cached), from) })
	if err == nil {
		cached.Keep(stored)
	}
	return stored, err
}

// Restore fills an empty directory from a snapshot. It tries again as Save does.
func (s Server) Restore(ctx context.Context, snapshot *v1.Snapshot, into string) error {
	return retryWhileUnavailable(ctx, func() error {
		archive, err := s.Download(ctx, kinds.RefOf(snapshot))
		if err != nil {
			return err
		}
		defer func() { _ = archive.Close() }() // it was only read
		err = s.unpack(ctx, archive, snapshot, into)
		if apierr.Code(err) == v1.Error_UNAVAILABLE {
			// The next try needs an empty directory too.
			return cmp.Or(errors.Join(disk.RemoveAll(into), os.Mkdir(into, 0o700)), err)
		}
		return err
	})
}

func (s Server) unpack(ctx context.Context, archive io.Reader, snapshot *v1.Snapshot, into string) error {
	if s.Cache == nil {
		return snapshots.Unpack(ctx, archive, snapshot, into)
	}
	cached := s.Cache.NewPendingArchive(snapshot.GetSpec().GetContent().GetScope())
	defer cached.Discard()
	err := snapshots.Unpack(ctx, io.TeeReader(archive, cached), snapshot, into)
	if err == nil {
		cached.Keep(snapshot.GetSpec())
	}
	return err
}

// retryWhileUnavailable repeats a try until it ends in anything but UNAVAILABLE, or ctx ends.
func retryWhileUnavailable(ctx context.Context, try func() error) error {
	for range backoff.Attempts(ctx) {
		if err := try(); apierr.Code(err) != v1.Error_UNAVAILABLE {
			return err
		}
	}
	return ctx.Err()
}
