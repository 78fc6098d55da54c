package host

import (
	"context"
	"net/http"
	"strconv"
	"time"

	"github.com/coder/websocket"

	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
	"github.com/roost/roost/workers/internal/launch"
	"github.com/roost/roost/workers/internal/logs"
	"github.com/roost/roost/workers/internal/terminal"
)

// logWriteTimeout is long, since the reader may be a person with a pager.
const logWriteTimeout = time.Hour

// ErrNotHereYet means that the agent has yet to act on what the caller has read: read it again.
var ErrNotHereYet = apierr.New(v1.Error_UNAVAILABLE, "the worker has not started on it yet")

// inspected is what the agent has of an actor or an executable.
type inspected struct {
	folder string
	logs   *logs.Set
	// run is nil if no program has been launched, or it is long over.
	run *launch.Run
	// over is set if no program will come.
	over bool
}

func (a *Agent) inspect(object kinds.Object) inspected {
	uid := object.GetMetadata().GetUid()
	var found inspected
	a.mu.RLock()
	defer a.mu.RUnlock()
	switch o := object.(type) {
	case *v1.Executable:
		found.folder, found.over = a.runFolder(uid), o.GetStatus().GetState().Ended()
		if k := a.keepers[uid]; k != nil {
			found.logs, found.run = k.logs, k.run
		}
	case *v1.Actor:
		found.folder, found.over = string(a.folderOf(uid)), o.GetStatus().GetWorker() == ""
		if t := a.tenders[uid]; t != nil && t.serving != nil {
			found.logs, found.run = t.serving.logs, t.serving.run
		}
	}
	return found
}

// ServeLogs is the part of the ingress that reads logs. If it returns an error, nothing was written.
func (a *Agent) ServeLogs(w http.ResponseWriter, r *http.Request, object kinds.Object, request *v1.LogsRequest) error {
	found := a.inspect(object)
	if found.logs == nil {
		if request.GetFollow() && !found.over {
			return ErrNotHereYet
		}
		found.logs = a.launcher.Logs(found.folder)
		found.logs.Close()
	}
	w.Header().Set(subjects.HeaderContentType, "text/plain; charset=utf-8")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	stream := found.logs.Stream(request.GetSource())
	if stream == nil {
		return nil
	}
	reader, err := stream.Select(request)
	if err != nil {
		return err
	}
	defer reader.Close()
	w.Header().Set(subjects.HeaderLogDropped, strconv.FormatInt(reader.Dropped, 10))
	out := flusher{w, http.NewResponseController(w)}
	if _, err := out.Write(nil); err != nil || reader.CopyTo(r.Context(), out) != nil {
		panic(http.ErrAbortHandler) // so that the caller does not take a part for the whole
	}
	return nil
}

// flusher sends each piece at once.
type flusher struct {
	w          http.ResponseWriter
	controller *http.ResponseController
}

func (f flusher) Write(piece []byte) (int, error) {
	_ = f.controller.SetWriteDeadline(time.Now().Add(logWriteTimeout)) // a closed connection says so below
	defer func() { _ = f.controller.SetWriteDeadline(time.Time{}) }()
	n, err := f.w.Write(piece)
	if err == nil {
		err = f.controller.Flush()
	}
	return n, err
}

// ServeTerminal is the part of the ingress that carries a terminal's frames over a
// WebSocket. If it returns an error, nothing was written.
func (a *Agent) ServeTerminal(w http.ResponseWriter, r *http.Request, object kinds.Object, request *v1.AttachRequest) error {
	ref, found := kinds.RefOf(object), a.inspect(object)
	run, isRun := object.(*v1.Executable)
	var live *terminal.Terminal
	if found.run != nil {
		live = found.run.Terminal()
	}
	switch {
	case found.run == nil && !found.over:
		return ErrNotHereYet
	case live == nil && (!isRun || !found.over || run.GetStatus().GetTerminalSocketPath() == ""):
		state, message := ref.Kind.Status(object)
		return apierr.New(v1.Error_FAILED_PRECONDITION, "%s is %s and has no terminal open: %s", ref, state, message)
	case live != nil && live.Busy(request.GetClientId()):
		return apierr.New(v1.Error_FAILED_PRECONDITION, "another client is attached to %s, and a terminal serves one at a time", ref)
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
	code := int32(-1)
	if status := run.GetStatus(); status.ExitCode != nil {
		code = status.GetExitCode()
	}
	terminal.Replay(conn, launch.UnseenOutput(found.folder), code)
	return nil
}
