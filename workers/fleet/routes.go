package fleet

import (
	"errors"
	"io"
	"io/fs"
	"net/http"
	"strconv"
	"time"

	"github.com/coder/websocket"
	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/commands/access"
	"github.com/roost/roost/commands/api/respond"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/codec"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
	"github.com/roost/roost/proto/sys/trace"
	"github.com/roost/roost/workers/protocol"
)

// Mount adds the routes that workers call. Each needs a token for the worker that it names.
func (f *Fleet) Mount(mux *http.ServeMux) {
	mux.HandleFunc(protocol.RouteJoin.Pattern(), f.authorize(access.Join, f.acceptSession))
	for route, serve := range map[protocol.Route]call{
		protocol.RouteReportActor:      f.reportOn(kinds.Actor, &v1.ReportActorRequest{}),
		protocol.RouteReportExecutable: f.reportOn(kinds.Executable, &v1.ReportExecutableRequest{}),
		protocol.RouteLaunchSpec:       f.launchSpec,
		protocol.RouteExecutable:       f.executable,
		protocol.RouteSecrets:          f.secrets,
		protocol.RouteGone:             f.gone,
		protocol.RouteKeepLogs:         f.keepLogs,
		protocol.RouteUpload:           f.upload,
	} {
		mux.HandleFunc(route.Pattern(), f.authorize(access.Work, f.authorizeTenant(f.handle(serve))))
	}
	// No check of the tenant: the code of a published template is another tenant's. The service gives out only what the worker's actors need.
	mux.HandleFunc(protocol.RouteDownload.Pattern(), f.authorize(access.Work, f.download))
}

// call serves a route whose reply is one message.
type call func(*http.Request) (proto.Message, error)

// acceptSession serves a worker's WebSocket to its end.
func (f *Fleet) acceptSession(w http.ResponseWriter, r *http.Request) {
	socket, err := websocket.Accept(w, r, nil)
	if err != nil {
		return // Accept has answered
	}
	caller := access.From(r.Context())
	f.serve(protocol.ServerSocket(socket), applicant{
		name: r.PathValue("worker"), remoteAddress: r.RemoteAddr, token: caller.Token(),
		serves: func(tenant string) bool { return access.CheckServes(f.config.Service.Store, caller, tenant) == nil },
	})
}

// authorize refuses a caller whose token is not for the worker in the path.
func (f *Fleet) authorize(action access.Action, serve http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		worker := kinds.Worker.Ref("", r.PathValue("worker"))
		if err := access.Check(f.config.Service.Store, access.From(r.Context()), action, worker); err != nil {
			f.refuse(w, err)
			return
		}
		serve(w, r)
	}
}

// authorizeTenant refuses a path that names a tenant which the token does not cover.
func (f *Fleet) authorizeTenant(serve http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if tenant := r.PathValue("tenant"); tenant != "" {
			if err := access.CheckServes(f.config.Service.Store, access.From(r.Context()), tenant); err != nil {
				f.refuse(w, err)
				return
			}
		}
		serve(w, r)
	}
}

func (f *Fleet) serviceFor(r *http.Request) WorkerService {
	return f.config.Service.For(r.PathValue("worker"))
}

func refIn(r *http.Request, kind kinds.Kind) kinds.Ref {
	return kind.Ref(r.PathValue("tenant"), r.PathValue("name"))
}

func (f *Fleet) handle(serve call) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(f.config.TransferTimeout)) // a closed connection fails the read too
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
}

// refuse lets a worker try again after any error of a server that is shutting down.
func (f *Fleet) refuse(w http.ResponseWriter, err error) {
	if f.serving.Err() != nil || apierr.Code(err) == v1.Error_CANCELLED {
		err = apierr.New(v1.Error_UNAVAILABLE, "the server is shutting down")
	}
	respond.Failure(codec.JSON, err).ToHTTP(w)
}

func (f *Fleet) reportOn(kind kinds.Kind, blank proto.Message) call {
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
	wire, err := io.ReadAll(io.LimitReader(r.Body, protocol.MaxMessageBytes))
	if err != nil {
		return apierr.New(v1.Error_UNAVAILABLE, "the request broke off: %v", err)
	}
	if err := proto.Unmarshal(wire, request); err != nil {
		return apierr.New(v1.Error_INVALID_ARGUMENT, "the request cannot be read: %v", err)
	}
	return nil
}

func (f *Fleet) launchSpec(r *http.Request) (proto.Message, error) {
	return f.serviceFor(r).LaunchSpec(r.Context(), refIn(r, kinds.Actor), r.PathValue("uid"))
}

func (f *Fleet) executable(r *http.Request) (proto.Message, error) {
	return f.serviceFor(r).Executable(r.Context(), refIn(r, kinds.Executable))
}

func (f *Fleet) secrets(r *http.Request) (proto.Message, error) {
	return f.serviceFor(r).Secrets(r.Context(), refIn(r, kinds.Executable), r.PathValue("uid"))
}

func (f *Fleet) gone(r *http.Request) (proto.Message, error) {
	asked := &v1.Areas{}
	if err := read(r, asked); err != nil {
		return nil, err
	}
	gone, err := f.config.Service.Gone(r.Context(), asked.GetAreas())
	return &v1.Areas{Areas: gone}, err
}

func (f *Fleet) keepLogs(r *http.Request) (proto.Message, error) {
	kept := &v1.KeptLogs{}
	if err := read(r, kept); err != nil {
		return nil, err
	}
	return &v1.ErrorReply{}, f.serviceFor(r).KeepLogs(r.Context(), refIn(r, kinds.Actor), r.PathValue("uid"), kept)
}

func (f *Fleet) upload(r *http.Request) (proto.Message, error) {
	attempt, err := strconv.ParseUint(r.PathValue("attempt"), 10, 64)
	if err != nil {
		return nil, apierr.Invalid("attempt", "is not a number")
	}
	scope := v1.SnapshotSpec_Scope(v1.SnapshotSpec_Scope_value[r.PathValue("scope")])
	upload := protocol.Upload{Actor: refIn(r, kinds.Actor), UID: r.PathValue("uid"), Attempt: attempt, Scope: scope}
	content, err := f.serviceFor(r).Upload(r.Context(), upload, func(to io.Writer) error {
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
	file, err := f.serviceFor(r).openNeeded(r.Context(), refIn(r, kinds.Snapshot))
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
