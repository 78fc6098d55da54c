package gateway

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

// maxUploads bounds the bundles that are being uploaded at once.
const maxUploads = 32

// uploadBundle takes a template's code. All that can be refused is refused before the body is read.
func (g *Gateway) uploadBundle(w http.ResponseWriter, r *http.Request) error {
	u := upload{Gateway: g, tenant: r.PathValue("tenant"), digest: r.PathValue("digest")}
	if err := u.check(r.ContentLength); err != nil {
		return err
	}
	caller := access.From(r.Context())
	if err := access.Check(g.config.Store, caller, access.Change, kinds.Template.Ref(u.tenant, "")); err != nil {
		return err
	}
	if !g.uploads.Take(caller.Tenant(), 1) {
		return apierr.New(v1.Error_RESOURCE_EXHAUSTED, "%d bundles are being uploaded already, of at most %d", g.uploads.Used(), maxUploads)
	}
	defer g.uploads.Give(caller.Tenant(), 1)
	body, err := u.serve(w, r)
	if err == nil {
		respond.Reply{Format: codec.JSON, Body: body}.ToHTTP(w)
	}
	return err
}

// upload is one request to store a bundle.
type upload struct {
	*Gateway
	tenant, digest string
}

func (u upload) check(size int64) error {
	var violations apierr.Faults
	violations.Check("tenant", names.Check(u.tenant))
	violations.Check("digest", names.CheckDigest(u.digest))
	if size <= 0 {
		violations.Add("Content-Length", "is required, and the body is a tar archive")
	} else if size > bundle.MaxBytes {
		violations.Add("Content-Length", "is %d: %v", size, bundle.ErrTooLarge)
	}
	return violations.Err()
}

// serve returns the body of the reply. A bundle that the tenant already has is only kept for longer.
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
	name, timeout := names.Generate("code", uuid.NewString()), u.config.TransferTimeout
	reply, err := u.reserve(r.Context(), name, uint64(r.ContentLength), timeout)
	if err != nil {
		return nil, err
	}
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(timeout)) // a closed connection says so below
	content, err := u.store(r.Context(), fleet.FolderOf(reply.GetSnapshot()), r.Body)
	finishing, cancel := context.WithTimeout(u.config.Running, timeout)
	defer cancel()
	// The log hears of a failure too: then there is no content.
	finish := &v1.FinishBundleRequest{Name: name, Content: content}
	finishErr := u.config.Writer.As("system").Send(finishing, u.tenant, kinds.Snapshot, subjects.Finish, finish)
	if err := cmp.Or(err, finishErr); err != nil {
		return nil, err
	}
	reply, err = u.reserve(finishing, name, 0, 0)
	if err != nil {
		return nil, err
	}
	return codec.MarshalJSON(reply)
}

// reserve logs the intent to store a bundle. Without a size, it puts off the expiry of one that exists.
func (u upload) reserve(ctx context.Context, name string, size uint64, longer time.Duration) (*v1.SnapshotReply, error) {
	reply := &v1.SnapshotReply{}
	request := &v1.ReserveBundleRequest{Name: name, Digest: u.digest, SizeBytes: size, Keep: durationpb.New(u.config.KeepBundles + longer)}
	sender := u.config.Writer.As("admin")
	if caller := access.From(ctx); caller.Known() {
		sender = sender.For(caller)
	}
	return reply, sender.Call(ctx, kinds.Snapshot.Ref(u.tenant, name), subjects.Reserve, request, reply)
}

func (u upload) store(ctx context.Context, folder snapshots.Folder, body io.Reader) (*v1.SnapshotContent, error) {
	sum, source := snapshots.NewDigest(), &uploadBody{body: body}
	from := io.TeeReader(source, sum)
	content, err := u.config.Service.Snapshots.Store(ctx, folder, v1.SnapshotSpec_CODE, func(to io.Writer) error {
		return snapshots.Compress(to, func(to io.Writer) error { return bundle.Normalize(to, from) })
	})
	violation, invalid := errors.AsType[bundle.Fault](err)
	if err == nil || invalid {
		// The digest is of the whole body, and a caller that is still sending would see only a broken connection.
		_, _ = io.Copy(io.Discard, from)
	}
	switch got := sum.Content(v1.SnapshotSpec_CODE).GetDigest(); {
	case source.broken != nil:
		return nil, apierr.New(v1.Error_UNAVAILABLE, "the upload broke off: %v", source.broken)
	case invalid:
		return nil, apierr.New(v1.Error_INVALID_ARGUMENT, "%v", violation)
	case err == nil && got != u.digest:
		return nil, apierr.Invalid("digest", "is not that of the body, which is %s", got)
	}
	return content, err
}

// uploadBody tells a connection that broke from an archive that is cut short.
type uploadBody struct {
	body   io.Reader
	broken error
}

func (u *uploadBody) Read(buffer []byte) (int, error) {
	n, err := u.body.Read(buffer)
	if err != nil && !errors.Is(err, io.EOF) {
		u.broken = err
	}
	return n, err
}
