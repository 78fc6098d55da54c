package terminal

import (
	"net"
	"slices"
	"time"

	"github.com/roost/roost/proto/hmp"
)

// client is the one connection that a terminal serves.
type client struct {
	id   string
	conn net.Conn
	gone chan struct{}
}

// Busy reports whether the terminal has a client that one with this id would have to wait for.
func (t *Terminal) Busy(id string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.blocker(id) != nil
}

// blocker returns the client that one with this id must wait for, or nil. It needs t.mu. A client that comes back
// under its id does not wait for its old connection, which may take long to be found dead.
func (t *Terminal) blocker(id string) *client {
	if t.client == nil || id != "" && id == t.client.id {
		return nil
	}
	return t.client
}

// Serve waits for its turn, and then serves conn until either side ends. It closes conn.
func (t *Terminal) Serve(conn net.Conn, id string) {
	c := &client{id: id, conn: conn, gone: make(chan struct{})}
	t.mu.Lock()
	for blocker := t.blocker(id); blocker != nil; blocker = t.blocker(id) {
		t.mu.Unlock()
		<-blocker.gone
		t.mu.Lock()
	}
	t.drop(t.client)
	t.client = c
	t.sendHello()
	t.mu.Unlock()

	go t.listen(c)
	<-c.gone
	_ = conn.Close()
}

// sendHello needs t.mu.
func (t *Terminal) sendHello() {
	t.send(hmp.HelloFrame(t.size))
	t.send(hmp.Frame{Type: hmp.StateSync})
	if len(t.unseen) > 0 && t.send(hmp.Frame{Type: hmp.Output, Payload: t.unseen}) {
		t.unseen = nil
	}
	if t.exit != nil {
		t.send(hmp.ExitFrame(*t.exit))
		t.drop(t.client)
	}
}

// listen handles a client's frames until it is gone. It ignores unknown frames and invalid sizes.
func (t *Terminal) listen(c *client) {
	for {
		frame, err := hmp.Read(c.conn)
		switch {
		case err != nil || frame.Type == hmp.Input && t.master != nil && !t.queue(frame.Payload):
			t.mu.Lock()
			t.drop(c)
			t.mu.Unlock()
			return
		case t.master == nil:
		case frame.Type == hmp.Resize:
			t.mu.Lock()
			if size, err := frame.Size(); err == nil && t.resize(size) == nil {
				t.send(hmp.ResizeFrame(size))
			}
			t.mu.Unlock()
		}
	}
}

// queue returns false if the program has left its input unread for too long.
func (t *Terminal) queue(input []byte) bool {
	for piece := range slices.Chunk(input, inputPieceBytes) {
		select {
		case t.input <- piece:
		case <-t.closed:
		case <-time.After(writeTimeout):
			return false
		}
	}
	return true
}

// send needs t.mu. It reports whether a client took the frame, and drops one that did not.
func (t *Terminal) send(frame hmp.Frame) bool {
	c := t.client
	if c == nil {
		return false
	}
	err := c.conn.SetWriteDeadline(time.Now().Add(writeTimeout))
	if err == nil {
		err = frame.Send(c.conn)
	}
	if err != nil || c.conn.SetWriteDeadline(time.Time{}) != nil {
		t.drop(c)
		return false
	}
	return true
}

// drop needs t.mu.
func (t *Terminal) drop(c *client) {
	if c != nil && c == t.client {
		t.client = nil
		close(c.gone)
	}
}
