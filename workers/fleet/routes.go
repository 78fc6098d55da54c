package fleet

import (
	"errors"
	"io"
	"io/fs"
	"net/http"
	"strconv"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/commands/access"
	"github.com/roost/roost/commands/api/respond"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/codec"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
	"github.com/roost/roost/proto/sys/trace"
	"github.com/roost/roost/workers/fleet/desk"
	"github.com/roost/roost/workers/protocol/link"
)

// Mount adds the routes that workers call. Each needs a token for the worker that it names.
func (f *Fleet) Mount(mux *http.ServeMux) {
	const root = link.Root + "{worker}"
	handle := func(pattern string, serve http.HandlerFunc) {
		mux.HandleFunc(pattern, f.guard(access.Work, f.forTenant(serve)))
	}
	mux.HandleFunc("GET "+root, f.guard(access.Join, f.join))
	for pattern, serve := range map[string]func(*http.Request) (proto.Message, error){
		"POST " + root + "/actors/{tenant}/report":      f.reportOn(kinds.Actor, &v1.ReportActorRequest{}),
		"POST " + root + "/executables/{tenant}/report": f.reportOn(kinds.Executable, &v1.ReportExecutableRequest{}),
		"GET " + root + "/actors/{tenant}/{name}/{uid}": func(r *http.Request) (proto.Message, error) {
			return f.counterFor(r).Brief(r.Context(), refIn(r, kinds.Actor), r.PathValue("uid"))
		},
		"GET " + root + "/executables/{tenant}/{name}": func(r *http.Request) (proto.Message, error) {
			return f.counterFor(r).Executable(r.Context(), refIn(r, kinds.Executable))
		},
		"GET " + root + "/executables/{tenant}/{name}/{uid}": func(r *http.Request) (proto.Message, error) {
			return f.counterFor(r).Confidences(r.Context(), refIn(r, kinds.Executable), r.PathValue("uid"))
		},
		"POST " + root + "/gone":                                          f.gone,
		"PUT " + root + "/actors/{tenant}/{name}/{uid}/logs":              f.keepLogs,
		"PUT " + root + "/actors/{tenant}/{name}/{uid}/{attempt}/{scope}": f.upload,
	} {
		handle(pattern, func(w http.ResponseWriter, r *http.Request) { f.answer(w, r, serve) })
	}
	// The code of a published template is another tenant's. The desk gives out only what an actor on the worker needs.
	mux.HandleFunc("GET "+root+"/snapshots/{tenant}/{name}", f.guard(access.Work, f.download))
}

func (f *Fleet) guard(action access.Action, serve http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if err := access.Check(f.config.Store, access.From(r.Context()), action, kinds.Worker.Ref("", r.PathValue("worker"))); err != nil {
			f.refuse(w, err)
			return
		}
		serve(w, r)
	}
}

// forTenant refuses a path that names a tenant which the token does not cover.
func (f *Fleet) forTenant(serve http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if tenant := r.PathValue("tenant"); tenant != "" {
			if err := access.CheckServes(f.config.Store, access.From(r.Context()), tenant); err != nil {
				f.refuse(w, err)
				return
			}
		}
		serve(w, r)
	}
}

func (f *Fleet) counterFor(r *http.Request) desk.Counter {
	return f.config.Desk.For(r.PathValue("worker"))
}

func refIn(r *http.Request, kind kinds.Kind) kinds.Ref {
	return kind.Ref(r.PathValue("tenant"), r.PathValue("name"))
}

func (f *Fleet) answer(w http.ResponseWriter, r *http.Request, serve func(*http.Request) (proto.Message, error)) {
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(f.config.TransferTimeout)) // a closed connection says so below
	var wire []byte
	reply, err := serve(r)
	if err == nil {
		wire, err = proto.Marshal(reply)
	}
	if err != nil {
		f.refuse(w, err)
		return
	}
	respond.Reply{Format: codec.Protobuf, Body: wire}.ToHTTP(w)
}

// refuse lets a worker try again after any fault of a server that is shutting down.
func (f *Fleet) refuse(w http.ResponseWriter, err error) {
	if f.serving.Err() != nil || apierr.Code(err) == v1.Error_CANCELLED {
		err = apierr.New(v1.Error_UNAVAILABLE, "the server is shutting down")
	}
	respond.Failure(codec.JSON, err).ToHTTP(w)
}

func (f *Fleet) reportOn(kind kinds.Kind, blank proto.Message) func(*http.Request) (proto.Message, error) {
	return func(r *http.Request) (proto.Message, error) {
		request := blank.ProtoReflect().New().Interface()
		if err := read(r, request); err != nil {
			return nil, err
		}
		ctx := trace.With(r.Context(), r.Header.Get(subjects.HeaderTraceparent))
		return &v1.ErrorReply{}, f.config.As(r.PathValue("worker")).Send(ctx, r.PathValue("tenant"), kind, subjects.Report, request)
	}
}

func read(r *http.Request, request proto.Message) error {
	wire, err := io.ReadAll(io.LimitReader(r.Body, link.MaxMessageBytes))
	if err != nil {
		return apierr.New(v1.Error_UNAVAILABLE, "the request broke off: %v", err)
	}
	if err := proto.Unmarshal(wire, request); err != nil {
		return apierr.New(v1.Error_INVALID_ARGUMENT, "the request cannot be read: %v", err)
	}
	return nil
}

func (f *Fleet) gone(r *http.Request) (_ proto.Message, err error) {
	areas := &v1.Areas{}
	if err = read(r, areas); err == nil {
		areas.Areas, err = f.config.Desk.Gone(r.Context(), areas.GetAreas())
	}
	return areas, err
}

func (f *Fleet) upload(r *http.Request) (proto.Message, error) {
	attempt, err := strconv.ParseUint(r.PathValue("attempt"), 10, 64)
	if err != nil {
		return nil, apierr.Invalid("attempt", "is not a number")
	}
	scope := v1.SnapshotSpec_Scope(v1.SnapshotSpec_Scope_value[r.PathValue("scope")])
	content, err := f.counterFor(r).Receive(r.Context(), refIn(r, kinds.Actor), r.PathValue("uid"), attempt, scope, func(to io.Writer) error {
		_, err := io.Copy(to, r.Body)
		if _, ownDisk := errors.AsType[*fs.PathError](err); err != nil && !ownDisk {
			return apierr.New(v1.Error_UNAVAILABLE, "the upload broke off: %v", err)
		}
		return err
	})
	if err != nil {
		// A worker that is still sending would see only a broken connection, and try again.
		_, _ = io.Copy(io.Discard, r.Body)
	}
	return content, err
}

func (f *Fleet) download(w http.ResponseWriter, r *http.Request) {
	file, err := f.counterFor(r).Fetch(r.Context(), refIn(r, kinds.Snapshot))
	if err != nil {
		f.refuse(w, err)
		return
	}
	defer func() { _ = file.Close() }() // it was only read
	controller := http.NewResponseController(w)
	_ = controller.SetWriteDeadline(time.Now().Add(f.config.TransferTimeout)) // a closed connection ends the copy
	defer func() { _ = controller.SetWriteDeadline(time.Time{}) }()
	w.Header().Set(subjects.HeaderContentType, "application/zstd")
	http.ServeContent(w, r, "", time.Time{}, file)
}
