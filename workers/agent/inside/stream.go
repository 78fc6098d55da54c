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
	// knockInterval is how often a caller is written to while its input waits, since its leaving cannot be read then.
	knockInterval = 500 * time.Millisecond
	// cutPatience is how long a caller that reads nothing may hold up an actor's sleep.
	cutPatience = time.Second
	// linger is how long a caller has to read the last frame and hang up. Closing first could cost it output.
	linger = 30 * time.Second
)

// stream is a command's caller, who speaks the frames of package hmp over a WebSocket.
type stream struct {
	conn  net.Conn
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
	present, gone := context.WithCancel(context.Background())
	context.AfterFunc(present, func() { _ = socket.CloseNow() }) // it may be closed already
	s := &stream{conn: websocket.NetConn(context.Background(), socket, websocket.MessageBinary), gone: gone, awake: a.Awake}
	go s.listen(c)

	code, err := a.run(present, c, frames{s, hmp.Output}, frames{s, hmp.ErrorOutput})
	if err != nil {
		_ = s.send(hmp.Frame{Type: hmp.Failure, Payload: codec.JSON.EncodeError(apierr.From(err))}) // the caller has gone
	} else {
		_ = s.send(hmp.ExitFrame(code)) // likewise
	}
	lingering := time.AfterFunc(linger, gone)
	context.AfterFunc(present, func() { lingering.Stop() })
	return nil
}

// listen passes over frames that it does not know, and input that the command does not take.
func (s *stream) listen(c *command) {
	defer s.gone()
	for {
		frame, err := hmp.ReadAtMost(s.conn, maxInputFrame)
		switch {
		case err != nil:
			return
		case c.input == nil:
		case frame.Type == hmp.Input:
			s.knockWhile(func() { _, _ = c.input.Write(frame.Payload) })
		case frame.Type == hmp.EndInput:
			s.knockWhile(c.endInput)
		case frame.Type == hmp.Resize && c.request.GetTerminal():
			if size, err := frame.Size(); err == nil {
				_ = terminal.SetSize(c.input, size) // no terminal can have that size
			}
		}
	}
}

func (s *stream) knockWhile(feed func()) {
	fed := make(chan struct{})
	defer close(fed)
	defer time.AfterFunc(knockInterval, func() {
		for s.send(hmp.Frame{Type: hmp.Output}) == nil {
			select {
			case <-fed:
				return
			case <-time.After(knockInterval):
			}
		}
	}).Stop()
	feed()
}

func (s *stream) send(frame hmp.Frame) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	patience := time.AfterFunc(ingress.ReaderPatience, s.gone)
	defer patience.Stop()
	sending, sent := context.WithCancel(context.Background())
	defer sent()
	defer context.AfterFunc(s.awake, func() {
		select {
		case <-sending.Done():
		case <-time.After(cutPatience):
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
