// Package inside serves what a caller does in an awake actor: it runs commands there, and
// copies files into and out of its data directory. It runs on a worker.
package inside

import (
	"context"
	"net/http"
	"os"
	"sync"
	"time"

	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// Run is what this package uses of launch.Run, which documents the methods.
type Run interface {
	Exec(wanted, graceful context.Context, request *v1.ExecRequest, files [3]*os.File, started func()) (code int32, _ error)
	HasExited() bool
	DiskLimit() int64
}

// Actor is an awake actor.
type Actor struct {
	Run Run
	// Scratch is a directory beside DataDir that the program does not see.
	DataDir, Scratch string
	// Awake ends when all commands and copies must stop at once.
	Awake context.Context
	// Frozen reports whether the actor is frozen. Nothing in it may run then, not even to handle a signal.
	Frozen func() bool
	// SnapshotLock is held while a command starts or a copy is put in place, so that no snapshot has half of either.
	SnapshotLock sync.Locker
	CopyTimeout  time.Duration
}

var errAborted = apierr.New(v1.Error_ABORTED, "the actor's program was paused or stopped, or has ended")

// Serve carries out a call. It has written nothing if it returns an error. Once it returns, it no longer touches the actor.
func (a Actor) Serve(w http.ResponseWriter, r *http.Request, call *v1.InsideCall) error {
	switch {
	case call.GetCopyIn() != nil:
		return a.copyIn(w, r, call)
	case call.GetCopyOut() != nil:
		return a.copyOut(w, call)
	case len(call.GetExec().GetCommand()) == 0:
		return apierr.New(v1.Error_UNIMPLEMENTED, "this worker does not know the call")
	case r.Method == http.MethodPost:
		return a.execBuffered(w, r, call.GetExec())
	}
	return a.execStreamed(w, r, call.GetExec())
}
