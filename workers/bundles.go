package workers

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/google/uuid"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/roost/roost/commands/access"
	"github.com/roost/roost/commands/api/respond"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/bundle"
	"github.com/roost/roost/proto/codec"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
	"github.com/roost/roost/proto/syntax/names"
	"github.com/roost/roost/workers/fleet"
	"github.com/roost/roost/workers/snapshots"
)

const maxUploads = 32

// mountBundles adds the upload of code. All that can be refused is refused before the body is read.
func (s *Set) mountBundles(mux *http.ServeMux) {
	open := access.NewShares(maxUploads, access.Generous)
	mux.HandleFunc("PUT /v1/tenants/{tenant}/bundles/{digest}", func(w http.ResponseWriter, r *http.Request) {
		u, caller := upload{Set: s, tenant: r.PathValue("tenant"), digest: r.PathValue("digest")}, access.From(r.Context())
		reply := respond.Reply{Format: codec.JSON}
		err := cmp.Or(u.check(r.ContentLength), access.Check(s.config.Store, caller, access.Change, kinds.Template.Ref(u.tenant, "")))
		if err == nil && !open.Take(caller.Tenant(), 1) {
			err = apierr.New(v1.Error_RESOURCE_EXHAUSTED, "%d bundles are being uploaded already, of at most %d", open.Used(), maxUploads)
		} else if err == nil {
			defer open.Give(caller.Tenant(), 1)
			reply.Body, err = u.serve(w, r)
		}
		if err != nil {
			reply = respond.Failure(codec.JSON, err)
		}
		reply.ToHTTP(w)
	})
}

type upload struct {
	*Set
	tenant, digest string
}

func (u upload) check(size int64) error {
	var faults apierr.Faults
	faults.Check("tenant", names.Check(u.tenant))
	faults.Check("digest", names.CheckDigest(u.digest))
	if size <= 0 {
		faults.Add("Content-Length", "is required, and the body is a tar archive")
	} else if size > bundle.MaxBytes {
		faults.Add("Content-Length", "is %d: %v", size, bundle.ErrTooLarge)
	}
	return faults.Err()
}

func (u upload) serve(w http.ResponseWriter, r *http.Request) ([]byte, error) {
	var known *v1.Snapshot
	if err := u.config.Store.Read(func(s views.State) { known = s.Bundle(u.tenant, u.digest) }); err != nil {
		return nil, err
	}
	if known != nil {
		reply, err := u.reserve(r.Context(), known.GetMetadata().GetName(), 0, 0)
		if err == nil {
			return codec.MarshalJSON(reply)
		} else if apierr.Code(err) != v1.Error_NOT_FOUND {
			return nil, err
		}
	}
	// A new name each time, so that no earlier upload's erasure can meet this one.
	name, timeout := names.Generate("code", uuid.NewString()), u.config.Host.Timeouts.Snapshot
	reply, err := u.reserve(r.Context(), name, uint64(r.ContentLength), timeout)
	if err != nil {
		return nil, err
	}
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(timeout)) // a closed connection says so below
	content, err := u.store(r.Context(), fleet.PlaceOf(reply.GetSnapshot()), r.Body)
	finishing, cancel := context.WithTimeout(u.running, timeout)
	defer cancel()
	unfinished := u.config.Writer.As("system").Send(finishing, u.tenant, kinds.Snapshot, subjects.Finish, &v1.FinishBundleRequest{Name: name, Content: content})
	if err = cmp.Or(err, unfinished); err == nil {
		reply, err = u.reserve(finishing, name, 0, 0)
	}
	if err != nil {
		return nil, err
	}
	return codec.MarshalJSON(reply)
}

func (u upload) reserve(ctx context.Context, name string, size uint64, longer time.Duration) (*v1.SnapshotReply, error) {
	reply := &v1.SnapshotReply{}
	request := &v1.ReserveBundleRequest{Name: name, Digest: u.digest, SizeBytes: size, Keep: durationpb.New(u.config.KeepBundles + longer)}
	sender := u.config.Writer.As("admin")
	if caller := access.From(ctx); caller.Known() {
		sender = sender.For(caller)
	}
	return reply, sender.Call(ctx, kinds.Snapshot.Ref(u.tenant, name), subjects.Reserve, request, reply)
}

func (u upload) store(ctx context.Context, place snapshots.Place, body io.Reader) (*v1.SnapshotContent, error) {
	sum, sender := snapshots.NewDigest(), &uploader{body: body}
	from := io.TeeReader(sender, sum)
	content, err := u.service.Snapshots.Store(ctx, place, v1.SnapshotSpec_CODE, func(to io.Writer) error {
		return snapshots.Compress(to, func(to io.Writer) error { return bundle.Normalize(to, from) })
	})
	fault, faulty := errors.AsType[bundle.Fault](err)
	if err == nil || faulty {
		_, _ = io.Copy(io.Discard, from) // the digest is of all, and a caller that is still sending would see only a broken connection
	}
	switch got := sum.Content(v1.SnapshotSpec_CODE).GetDigest(); {
	case sender.broken != nil:
		return nil, apierr.New(v1.Error_UNAVAILABLE, "the upload broke off: %v", sender.broken)
	case faulty:
		return nil, apierr.New(v1.Error_INVALID_ARGUMENT, "%v", fault)
	case err == nil && got != u.digest:
		return nil, apierr.Invalid("digest", "is not that of the body, which is %s", got)
	}
	return content, err
}

// uploader tells a connection that broke from an archive that is cut short.
type uploader struct {
	body   io.Reader
	broken error
}

func (u *uploader) Read(buffer []byte) (int, error) {
	n, err := u.body.Read(buffer)
	if err != nil && !errors.Is(err, io.EOF) {
		u.broken = err
	}
	return n, err
}
