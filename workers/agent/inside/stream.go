package inside

import (
	"context"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/coder/websocket"

	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/codec"
	"github.com/roost/roost/proto/hmp"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/workers/protocol/ingress"
	"github.com/roost/roost/workers/runtime/terminal"
)

const (
	maxInputFrame = 1 << 20
	// keepAliveInterval is how often a caller gets an empty frame while the command does not take its input.
	// Nothing is read from the caller then, so only a failed write shows that it has gone.
	keepAliveInterval = 500 * time.Millisecond
	// abortTimeout is how long a caller that reads nothing may hold up an actor's sleep.
	abortTimeout = time.Second
	// linger is how long a caller has to read the last frame and hang up. Closing first could cost it output.
	linger = 30 * time.Second
)

// stream is a command's caller, who speaks the frames of package hmp over a WebSocket.
type stream struct {
	conn net.Conn
	// gone hangs up on the caller, which stops the command.
	gone  context.CancelFunc
	awake context.Context

	mu sync.Mutex
}

func (a Actor) execStreamed(w http.ResponseWriter, r *http.Request, request *v1.ExecRequest) error {
	c, err := newCommand(request)
	if err != nil {
		return err
	}
	defer c.close()
	socket, err := websocket.Accept(w, r, nil)
	if err != nil {
		return nil // Accept has answered
	}
	connected, gone := context.WithCancel(context.Background())
	context.AfterFunc(connected, func() { _ = socket.CloseNow() }) // it may be closed already
	s := &stream{conn: websocket.NetConn(context.Background(), socket, websocket.MessageBinary), gone: gone, awake: a.Awake}
	go s.listen(c)

	code, err := a.run(connected, c, frames{s, hmp.Output}, frames{s, hmp.ErrorOutput})
	if err != nil {
		_ = s.send(hmp.Frame{Type: hmp.Failure, Payload: codec.JSON.EncodeError(apierr.From(err))}) // fails only if the caller has gone
	} else {
		_ = s.send(hmp.ExitFrame(code)) // likewise
	}
	lingerTimer := time.AfterFunc(linger, gone)
	context.AfterFunc(connected, func() { lingerTimer.Stop() })
	return nil
}

// listen passes the caller's frames to the command. It ignores unknown frames, and input for a command that takes none.
func (s *stream) listen(c *command) {
	defer s.gone()
	for {
		frame, err := hmp.ReadAtMost(s.conn, maxInputFrame)
		switch {
		case err != nil:
			return
		case c.input == nil:
		case frame.Type == hmp.Input:
			s.keepAliveWhile(func() { _, _ = c.input.Write(frame.Payload) })
		case frame.Type == hmp.EndInput:
			s.keepAliveWhile(c.endInput)
		case frame.Type == hmp.Resize && c.request.GetTerminal():
			if size, err := frame.Size(); err == nil {
				_ = terminal.SetSize(c.input, size) // fails only for a size that no terminal can have
			}
		}
	}
}

func (s *stream) keepAliveWhile(feed func()) {
	fed := make(chan struct{})
	defer close(fed)
	defer time.AfterFunc(keepAliveInterval, func() {
		for s.send(hmp.Frame{Type: hmp.Output}) == nil {
			select {
			case <-fed:
				return
			case <-time.After(keepAliveInterval):
			}
		}
	}).Stop()
	feed()
}

func (s *stream) send(frame hmp.Frame) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	deadline := time.AfterFunc(ingress.ReaderTimeout, s.gone)
	defer deadline.Stop()
	sending, sent := context.WithCancel(context.Background())
	defer sent()
	defer context.AfterFunc(s.awake, func() {
		select {
		case <-sending.Done():
		case <-time.After(abortTimeout):
			s.gone()
		}
	})()
	err := frame.Send(s.conn)
	if err != nil {
		s.gone()
	}
	return err
}

// frames sends each write as one frame of a type.
type frames struct {
	*stream
	of hmp.Type
}

func (f frames) Write(piece []byte) (int, error) {
	return len(piece), f.send(hmp.Frame{Type: f.of, Payload: piece})
}
