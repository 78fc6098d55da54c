// Package inside serves what a caller does in an awake actor: it runs commands there, and
// copies files into and out of its data directory.
package inside

import (
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/workers/runtime/launch"
)

// Actor is one that is awake.
type Actor struct {
	Run *launch.Run
	// Scratch is a directory beside DataDir that the program does not see.
	DataDir, Scratch string
	// Awake ends when all in it must stop at once.
	Awake context.Context
	// Frozen reports whether nothing in it may run now, not even to end.
	Frozen func() bool
	// Moving is held to start a command or to put a copy in place, neither of which a snapshot may see half of.
	Moving      sync.Locker
	CopyTimeout time.Duration
}

var errCut = apierr.New(v1.Error_ABORTED, "the actor's program was paused or stopped, or has ended")

// Serve has written nothing if it returns an error. Once it returns, it no longer touches the actor.
func (a Actor) Serve(w http.ResponseWriter, r *http.Request, call *v1.InsideCall) error {
	switch {
	case call.GetCopyIn() != nil:
		return a.copyIn(w, r, call)
	case call.GetCopyOut() != nil:
		return a.copyOut(w, call)
	case len(call.GetExec().GetCommand()) == 0:
		return apierr.New(v1.Error_UNIMPLEMENTED, "this worker does not know the call")
	case r.Method == http.MethodPost:
		return a.execWhole(w, r, call.GetExec())
	}
	return a.execStreamed(w, r, call.GetExec())
}
