package protocol

import (
	"context"
	"errors"
	"time"

	"google.golang.org/protobuf/proto"

	v1 "github.com/roost/roost/proto/roost/v1"
)

// Conn is one end of a session. It sends messages of type Out and receives those of type In, each in order.
// Any number of goroutines may send, and one receives. A timeout that passes ends the connection.
//
// A session goes like this:
//
//	worker                    server
//	hello                 ->
//	                      <-  refusal; or each actor and executable of the worker, and then welcome
//	                      <-  actor, executable, … whenever one changes
//	heartbeat             ->
//	                      <-  heartbeat, which renews the lease
//	leaving               ->
//	                      <-  drained, once its actors are suspended
//	left                  ->
//	                      <-  Close(Finished)
type Conn[Out, In proto.Message] interface {
	// Send may hand over the message itself, so neither end may change it afterwards.
	Send(ctx context.Context, message Out, timeout time.Duration) error
	// Receive returns the next message.
	Receive(ctx context.Context, timeout time.Duration) (In, error)
	// Dispatch calls handle with each further message, and returns the error that ended the connection.
	// Handle may run inside the other end's Send, so it must not block.
	Dispatch(ctx context.Context, timeout time.Duration, handle func(In)) error
	// Close is safe to repeat. The first reason counts.
	Close(reason CloseReason)
}

// ServerConn is the server's end of a session.
type ServerConn = Conn[*v1.LinkDown, *v1.LinkUp]

// WorkerConn is the worker's end of a session.
type WorkerConn = Conn[*v1.LinkUp, *v1.LinkDown]

// CloseReason says why an end closes its connection.
type CloseReason int

const (
	// Aborted drops the connection without waiting for the other end.
	Aborted CloseReason = iota
	// Refused follows a refusal, and lets it arrive first.
	Refused
	// Finished confirms that the worker has left. The other end gets ErrFinished.
	Finished
)

// ErrFinished means that the other end has closed the connection with Finished.
var ErrFinished = errors.New("the session is finished")
