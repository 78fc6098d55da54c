package agent

import (
	"context"
	"net/http"
	"path/filepath"
	"strconv"

	"github.com/coder/websocket"

	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
	"github.com/roost/roost/workers/protocol/ingress"
	"github.com/roost/roost/workers/runtime/launch"
	"github.com/roost/roost/workers/runtime/logs"
	"github.com/roost/roost/workers/runtime/terminal"
)

// inspected is what the agent has of an actor or an executable.
type inspected struct {
	folder string
	logs   *logs.Set
	// run is nil if no program has been launched, or it is long over.
	run *launch.Run
}

func (a *Agent) inspect(target *v1.IngressCall_Target) (found inspected) {
	uid := filepath.Base(target.GetUid())
	a.mu.RLock()
	defer a.mu.RUnlock()
	if kinds.Kind(target.GetKind()) == kinds.Executable {
		if k := a.keepers[uid]; k != nil {
			found.logs, found.run = k.logs, k.run
		}
		found.folder = a.runFolder(uid)
		return found
	}
	if t := a.tenders[uid]; t != nil && t.program != nil {
		found.logs, found.run = t.program.logs, t.program.run
	}
	found.folder = string(a.folderOf(uid))
	return found
}

// ServeLogs implements ingress.Ingress.
func (a *Agent) ServeLogs(w http.ResponseWriter, r *http.Request, target *v1.IngressCall_Target, request *v1.LogsRequest) error {
	found := a.inspect(target)
	if found.logs == nil {
		if request.GetFollow() && !target.GetOver() {
			return ingress.ErrNotNow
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
	out := ingress.Flushing(w)
	if _, err := out.Write(nil); err != nil || reader.CopyTo(r.Context(), out) != nil {
		panic(http.ErrAbortHandler) // so that the caller does not take a part for the whole
	}
	return nil
}

// ServeTerminal implements ingress.Ingress, with the terminal's frames over a WebSocket.
func (a *Agent) ServeTerminal(w http.ResponseWriter, r *http.Request, target *v1.IngressCall_Target, request *v1.AttachRequest) error {
	found := a.inspect(target)
	var live *terminal.Terminal
	if found.run != nil {
		live = found.run.Terminal()
	}
	switch {
	case found.run == nil && !target.GetOver():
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
	terminal.Replay(conn, launch.UnseenOutput(found.folder), target.GetExitCode())
	return nil
}
