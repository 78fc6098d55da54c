// Package protocol is what a server and a worker agree on. It runs on both.
//
// A worker reaches its server through a Transport, which carries two things. The session is a Conn on
// which the worker joins, gets its assignments, renews its lease and leaves. The Service is the calls
// that it makes beside the session: reports, launch specs and snapshots.
//
// There are two transports. A worker in another process uses a WebSocket and the HTTP routes of this
// package. The worker inside a single server uses a Pipe and direct calls. Package fleet is the server's
// end of both, and package link the worker's. Calls in the other direction are in package ingress.
package protocol

import (
	"context"
	"io"
	"net/http"
	"time"

	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/workers/protocol/report"
)

// Version rises with each change that the other end must know of.
const Version = 1

// JoinTimeout bounds each step of a join, before there is a lease to go by.
const JoinTimeout = 10 * time.Second

// Transport is one worker's way to its server.
type Transport interface {
	Service
	// Dial opens the connection for a new session.
	Dial(ctx context.Context) (WorkerConn, error)
	// FailOver turns to another server, if there is one, and ends the calls to the present one.
	FailOver()
}

// Service is what a worker asks of its server. Send, Upload, Download and ServeSelf try once.
// The other calls wait for a server that is out of reach, until their context ends.
type Service interface {
	// Sender takes the worker's reports.
	report.Sender
	// LaunchSpec returns an actor's launch spec. It is empty if there is no such actor with that uid.
	LaunchSpec(ctx context.Context, actor kinds.Ref, uid string) (*v1.ActorBrief, error)
	// Executable returns the state and the ports of any worker's executable, or nil if there is none.
	Executable(ctx context.Context, ref kinds.Ref) (*v1.Executable, error)
	// Secrets returns an executable's resolved secrets. They are empty unless it is this worker's.
	Secrets(ctx context.Context, executable kinds.Ref, uid string) (*v1.Confidences, error)
	// Gone returns those of the tenant prefixes whose tenants are deleted, and those of the cache keys that no snapshot has.
	Gone(ctx context.Context, keys []string) ([]string, error)
	// KeepLogs stores the end of an actor's logs.
	KeepLogs(ctx context.Context, actor kinds.Ref, uid string, logs *v1.KeptLogs) error
	// Upload durably stores the archive that write produces, and returns its tenant prefix and its content.
	// It returns ABORTED for any attempt but the current one.
	Upload(ctx context.Context, upload Upload, write func(io.Writer) error) (*v1.SnapshotSpec, error)
	// Download opens a snapshot's archive. A read that fails with UNAVAILABLE says nothing about the archive.
	Download(ctx context.Context, snapshot kinds.Ref) (io.ReadCloser, error)
	// ServeSelf answers a request that an actor's program has sent to its own API.
	ServeSelf(w http.ResponseWriter, r *http.Request, actor kinds.Ref, uid string)
}

// Upload names the pending snapshot of one attempt of an actor.
type Upload struct {
	Actor   kinds.Ref
	UID     string
	Attempt uint64
	Scope   v1.SnapshotSpec_Scope
}
