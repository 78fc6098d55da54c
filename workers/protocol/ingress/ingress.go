// Package ingress is the calls that a server makes to a worker: routed requests, logs, terminals, commands,
// copies, and evictions. It runs on both. The embedded worker is called directly, and any other through
// a Client on the server and a Handler on the worker.
package ingress

import (
	"context"
	"io"
	"net/http"

	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// Ingress is what a server can ask of one worker.
type Ingress interface {
	// Forward proxies a request to the given attempt of an actor. If it returns false,
	// nothing was read, sent or answered, and the request can be tried again.
	Forward(w http.ResponseWriter, r *http.Request, uid string, attempt uint64) bool
	// ServeLogs and ServeTerminal have written nothing if they return an error.
	ServeLogs(w http.ResponseWriter, r *http.Request, target *v1.IngressCall_Target, request *v1.LogsRequest) error
	ServeTerminal(w http.ResponseWriter, r *http.Request, target *v1.IngressCall_Target, request *v1.AttachRequest) error
	// CopyLog is ServeLogs for the server's own use: it writes only the text.
	CopyLog(ctx context.Context, to io.Writer, target *v1.IngressCall_Target, request *v1.LogsRequest) error
	// ServeInside runs a command in an awake actor, or copies files. It has written nothing if it returns an error.
	ServeInside(w http.ResponseWriter, r *http.Request, call *v1.InsideCall) error
	// ReadActorLog gives no piece at all if the worker has nothing of that log.
	ReadActorLog(ctx context.Context, call *v1.ActorLogCall, each func(*v1.LogPiece) error) error
	// IdleActors are those that could give up their slots now.
	IdleActors(ctx context.Context) (*v1.IdleActors, error)
	// Evict returns once the log has an idle actor on its way to sleep, or ErrNotNow.
	Evict(ctx context.Context, uid string, attempt uint64) error
	// Preempt is Evict for an actor that may be held or have open requests, which are then cut off.
	Preempt(ctx context.Context, uid string, attempt uint64) error
}

// ErrNotNow means that the worker is not in the state that the caller has read. The caller reads again and retries.
var ErrNotNow = apierr.New(v1.Error_UNAVAILABLE, "the worker is not ready for this")

// Lookup returns nil for a worker that cannot be reached.
type Lookup func(worker string) Ingress
