package protocol

import (
	"context"
	"time"

	"github.com/coder/websocket"
	"google.golang.org/protobuf/proto"

	v1 "github.com/roost/roost/proto/roost/v1"
)

// MaxMessageBytes bounds a message on the wire. It has room for the largest object.
const MaxMessageBytes = 8 << 20

// ServerSocket returns the server's end of a session over a WebSocket.
func ServerSocket(conn *websocket.Conn) ServerConn {
	conn.SetReadLimit(MaxMessageBytes)
	return socket[*v1.LinkDown, *v1.LinkUp]{conn, func() *v1.LinkUp { return &v1.LinkUp{} }}
}

// WorkerSocket returns the worker's end of a session over a WebSocket.
func WorkerSocket(conn *websocket.Conn) WorkerConn {
	conn.SetReadLimit(MaxMessageBytes)
	return socket[*v1.LinkUp, *v1.LinkDown]{conn, func() *v1.LinkDown { return &v1.LinkDown{} }}
}

// socket carries each message as protobuf, in one binary WebSocket message.
type socket[Out, In proto.Message] struct {
	conn       *websocket.Conn
	newMessage func() In
}

func (s socket[Out, In]) Send(ctx context.Context, message Out, timeout time.Duration) error {
	wire, err := proto.Marshal(message)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return s.conn.Write(ctx, websocket.MessageBinary, wire)
}

func (s socket[Out, In]) Receive(ctx context.Context, timeout time.Duration) (In, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	message := s.newMessage()
	_, wire, err := s.conn.Read(ctx)
	if websocket.CloseStatus(err) == websocket.StatusNormalClosure {
		return message, ErrFinished
	}
	if err != nil {
		return message, err
	}
	return message, proto.Unmarshal(wire, message)
}

func (s socket[Out, In]) Dispatch(ctx context.Context, timeout time.Duration, handle func(In)) error {
	for {
		message, err := s.Receive(ctx, timeout)
		if err != nil {
			return err
		}
		handle(message)
	}
}

// Close has no error to return, since the connection is gone in any case.
func (s socket[Out, In]) Close(reason CloseReason) {
	switch reason {
	case Finished:
		_ = s.conn.Close(websocket.StatusNormalClosure, "")
	case Refused:
		_ = s.conn.Close(websocket.StatusPolicyViolation, "")
	case Aborted:
		_ = s.conn.CloseNow()
	}
}
