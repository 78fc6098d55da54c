package agent

import (
	"context"
	"io"
	"net/http"
	"path/filepath"
	"strconv"

	"github.com/coder/websocket"

	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
	"github.com/roost/roost/workers/agent/node"
	"github.com/roost/roost/workers/protocol/ingress"
	"github.com/roost/roost/workers/runtime/launch"
	"github.com/roost/roost/workers/runtime/logs"
	"github.com/roost/roost/workers/runtime/terminal"
)

// Forward implements ingress.Ingress.
func (a *Agent) Forward(w http.ResponseWriter, r *http.Request, uid string, attempt uint64) bool {
	return a.actors.Forward(w, r, uid, attempt)
}

// ServeInside implements ingress.Ingress.
func (a *Agent) ServeInside(w http.ResponseWriter, r *http.Request, call *v1.InsideCall) error {
	return a.actors.ServeInside(w, r, call)
}

// IdleActors implements ingress.Ingress.
func (a *Agent) IdleActors(context.Context) (*v1.IdleActors, error) { return a.actors.Idle(), nil }

// Evict implements ingress.Ingress.
func (a *Agent) Evict(_ context.Context, uid string, attempt uint64) error {
	return a.actors.Evict(uid, attempt)
}

// Preempt implements ingress.Ingress.
func (a *Agent) Preempt(_ context.Context, uid string, attempt uint64) error {
	return a.actors.Preempt(uid, attempt)
}

func (a *Agent) outputOf(kind kinds.Kind, uid string) node.Output {
	uid = filepath.Base(uid)
	if kind == kinds.Executable {
		return a.executables.Output(uid)
	}
	return a.actors.Output(uid)
}

// endedLogs are the logs in a folder whose program no longer writes, so that a reader stops at their end.
func (a *Agent) endedLogs(folder string) *logs.Set {
	set := a.node.Launcher.Logs(folder)
	set.Close()
	return set
}

// ReadActorLog implements ingress.Ingress.
func (a *Agent) ReadActorLog(ctx context.Context, call *v1.ActorLogCall, each func(*v1.LogPiece) error) error {
	output := a.outputOf(kinds.Actor, call.GetUid())
	if output.Logs == nil {
		output.Logs = a.endedLogs(output.Folder)
		// A folder that is being filled or removed may hold less than the server does.
		stream := output.Logs.Stream(call.GetRequest().GetSource())
		if stream == nil || stream.Size() < max(1, call.GetRequest().GetOffset()) {
			return nil
		}
	}
	return output.Logs.Send(ctx, call, each)
}

// ServeLogs implements ingress.Ingress.
func (a *Agent) ServeLogs(w http.ResponseWriter, r *http.Request, target *v1.IngressCall_Target, request *v1.LogsRequest) error {
	stream, err := a.logStream(target, request)
	if err != nil {
		return err
	}
	w.Header().Set(subjects.HeaderContentType, "text/plain; charset=utf-8")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	if stream == nil {
		return nil
	}
	reader, err := stream.Select(request)
	if err != nil {
		return err
	}
	defer reader.Close()
	w.Header().Set(subjects.HeaderLogDropped, strconv.FormatInt(reader.Dropped, 10))
	out := ingress.Flushing(w)
	_, err = out.Write(nil) // sends the headers, since the first line may be long in coming
	if err == nil {
		err = reader.CopyTo(r.Context(), out)
	}
	if err != nil {
		panic(http.ErrAbortHandler) // so that the caller does not take a part for the whole
	}
	return nil
}

// CopyLog implements ingress.Ingress.
func (a *Agent) CopyLog(ctx context.Context, to io.Writer, target *v1.IngressCall_Target, request *v1.LogsRequest) error {
	stream, err := a.logStream(target, request)
	if stream == nil {
		return err
	}
	reader, err := stream.Select(request)
	if err != nil {
		return err
	}
	defer reader.Close()
	return reader.CopyTo(ctx, to)
}

// logStream returns nil if the program has no such log. A request that follows a program which has yet to start gets ingress.ErrNotNow.
func (a *Agent) logStream(target *v1.IngressCall_Target, request *v1.LogsRequest) (*logs.Stream, error) {
	output := a.outputOf(kinds.Kind(target.GetKind()), target.GetUid())
	if output.Logs == nil {
		if request.GetFollow() && !target.GetOver() {
			return nil, ingress.ErrNotNow
		}
		output.Logs = a.endedLogs(output.Folder)
	}
	return output.Logs.Stream(request.GetSource()), nil
}

// ServeTerminal implements ingress.Ingress, with the terminal's frames over a WebSocket.
func (a *Agent) ServeTerminal(w http.ResponseWriter, r *http.Request, target *v1.IngressCall_Target, request *v1.AttachRequest) error {
	output := a.outputOf(kinds.Kind(target.GetKind()), target.GetUid())
	var live *terminal.Terminal
	if output.Run != nil {
		live = output.Run.Terminal()
	}
	switch {
	case output.Run == nil && !target.GetOver():
		return ingress.ErrNotNow
	case live == nil && (!target.GetOver() || !target.GetHadTerminal()):
		return apierr.New(v1.Error_FAILED_PRECONDITION, "no terminal is open: %s", target.GetDescription())
	case live != nil && live.Busy(request.GetClientId()):
		return apierr.New(v1.Error_FAILED_PRECONDITION, "another client is attached, and a terminal serves one at a time")
	}
	socket, err := websocket.Accept(w, r, nil)
	if err != nil {
		return nil //nolint:nilerr // Accept has answered
	}
	conn := websocket.NetConn(context.WithoutCancel(r.Context()), socket, websocket.MessageBinary)
	if live != nil {
		live.Serve(conn, request.GetClientId())
		return nil
	}
	terminal.Replay(conn, launch.UnseenOutput(output.Folder), target.GetExitCode())
	return nil
}
