package client

import (
	"cmp"
	"context"
	"io"
	"net"

	"github.com/coder/websocket"
	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/hmp"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

// Streams are the caller's side of a command. Each may be nil.
type Streams struct {
	// A read of Stdin that is under way may outlast the command.
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// Resize has each new size of a command's terminal.
	Resize <-chan hmp.Size
	// Connected is called once the actor is awake, before any stream is used.
	Connected func()
}

// Exec runs a command in an actor, which it wakes and keeps awake, and returns the exit code: 127 if the
// command could not start, and 128 more than the number of a signal that ended it. If ctx ends, so does
// the command. It is never tried twice.
func (c *Client) Exec(ctx context.Context, tenant, actor string, request *v1.ExecRequest, streams Streams) (code int, _ error) {
	ref, request := kinds.Actor.Ref(tenant, actor), proto.CloneOf(request)
	request.Stdin = streams.Stdin != nil
	path, err := c.inspectPath(ref, subjects.Exec, request)
	if err != nil {
		return 0, err
	}
	socket, err := c.dial(ctx, ref, path)
	if err != nil {
		return 0, cmp.Or(ctx.Err(), err)
	}
	defer func() { _ = socket.CloseNow() }() // all has been said
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	conn := websocket.NetConn(ctx, socket, websocket.MessageBinary)
	if streams.Connected != nil {
		streams.Connected()
	}
	if streams.Stdin != nil {
		go sendInput(conn, streams.Stdin, stop)
	}
	if streams.Resize != nil {
		go sendSizes(ctx, conn, streams.Resize)
	}
	code, err = receiveOutput(conn, streams)
	if err != nil {
		err = cmp.Or(context.Cause(ctx), err)
	}
	return code, err
}

// sendInput stops the command if its input cannot be read, since that must not look like the input's end.
func sendInput(conn net.Conn, from io.Reader, stop context.CancelCauseFunc) {
	for piece := make([]byte, 32<<10); ; {
		n, err := from.Read(piece)
		switch {
		case n > 0 && hmp.Frame{Type: hmp.Input, Payload: piece[:n]}.Send(conn) != nil:
			return
		case err == io.EOF:
			_ = hmp.Frame{Type: hmp.EndInput}.Send(conn) // a broken connection shows in the reading
			return
		case err != nil:
			stop(err)
			return
		}
	}
}

func sendSizes(ctx context.Context, conn net.Conn, sizes <-chan hmp.Size) {
	for {
		select {
		case <-ctx.Done():
			return
		case size, open := <-sizes:
			if !open || hmp.ResizeFrame(size).Send(conn) != nil {
				return
			}
		}
	}
}

func receiveOutput(conn net.Conn, streams Streams) (code int, _ error) {
	broken := apierr.New(v1.Error_UNAVAILABLE, "the connection broke before the command's end was known")
	outputs := map[hmp.Type]io.Writer{hmp.Output: streams.Stdout, hmp.ErrorOutput: streams.Stderr}
	for {
		frame, err := hmp.Read(conn)
		switch {
		case err != nil:
			return 0, broken
		case frame.Type == hmp.Exit:
			code, err := frame.ExitCode()
			return int(code), err
		case frame.Type == hmp.Failure:
			return 0, cmp.Or(readFailure(frame.Payload), broken)
		case outputs[frame.Type] != nil && len(frame.Payload) > 0:
			if _, err := outputs[frame.Type].Write(frame.Payload); err != nil {
				return 0, err
			}
		}
	}
}
