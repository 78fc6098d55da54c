package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/google/uuid"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/roost/roost/commands/client"
	"github.com/roost/roost/proto/apierr"
	"github.com/roost/roost/proto/hmp"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

const (
	// detachKey is Ctrl-].
	detachKey        = 0x1d
	reconnectTimeout = 30 * time.Second
	reconnectDelay   = 250 * time.Millisecond
)

var (
	errDetached = errors.New("detached")
	errBroken   = apierr.New(v1.Error_UNAVAILABLE, "the connection to the terminal broke")
)

func (a *app) attachCommand(kind kinds.Kind) *cobra.Command {
	return &cobra.Command{
		Use: "attach NAME", Short: "Use a program's terminal; Ctrl-] detaches", Args: oneName,
		RunE: a.connected(func(ctx context.Context, c *client.Client, args []string) error {
			ref := kind.Ref(a.tenant, args[0])
			code, err := a.attach(ctx, c, ref)
			switch {
			case errors.Is(err, errDetached) || ctx.Err() != nil:
				a.notice("Detached; %s goes on.", ref)
				return nil //nolint:nilerr // leaving is no failure
			case err == nil && code < 0:
				return fmt.Errorf("the program of %s was ended by a signal", ref)
			case err == nil:
				return exitError{code: int(code)}
			}
			return err
		}),
	}
}

// console returns the descriptor of standard input, if that is a terminal.
func (a *app) console() (int, bool) {
	file, ok := a.in.(*os.File)
	if !ok {
		return 0, false
	}
	return int(file.Fd()), term.IsTerminal(int(file.Fd()))
}

func (a *app) terminalSize() (hmp.Size, bool) {
	fd, ok := a.console()
	if !ok {
		return hmp.Size{}, false
	}
	width, height, err := term.GetSize(fd)
	return hmp.Size{Width: uint32(max(width, 0)), Height: uint32(max(height, 0))}, err == nil
}

// attachment is one use of a terminal, over as many connections as it takes.
type attachment struct {
	*app
	// typed closes on the detach key.
	typed   chan []byte
	resized chan os.Signal
}

// attach returns the program's exit code, or errDetached.
func (a *app) attach(ctx context.Context, c *client.Client, ref kinds.Ref) (int32, error) {
	request := &v1.AttachRequest{ClientId: uuid.NewString()}
	conn, err := c.Attach(ctx, ref, request)
	if err != nil {
		return 0, err
	}
	fd, interactive := a.console()
	if interactive {
		before, err := term.MakeRaw(fd)
		if err != nil {
			return 0, errors.Join(err, conn.Close())
		}
		defer func() { _ = term.Restore(fd, before) }() // the terminal has gone
	}
	session := attachment{app: a, typed: make(chan []byte), resized: make(chan os.Signal, 1)}
	signal.Notify(session.resized, syscall.SIGWINCH)
	defer signal.Stop(session.resized)
	go session.readKeys(interactive)
	code, err := session.serve(conn)
	for errors.Is(err, errBroken) && ctx.Err() == nil {
		if conn, err = session.reconnect(func() (net.Conn, error) { return c.Attach(ctx, ref, request) }); err == nil {
			code, err = session.serve(conn)
		}
	}
	return code, err
}

// reconnect drops what is typed meanwhile, except the keys that mean to leave.
func (s attachment) reconnect(dial func() (net.Conn, error)) (net.Conn, error) {
	const interruptKey = 0x03
	_, _ = fmt.Fprint(s.err, "\r\nroost: the connection broke; trying again\r\n")
	for broke := time.Now(); ; {
		var typed chan []byte
		if _, interactive := s.console(); interactive {
			typed = s.typed
		}
		select {
		case keys, open := <-typed:
			if !open || bytes.IndexByte(keys, interruptKey) >= 0 {
				return nil, errDetached
			}
		case <-time.After(reconnectDelay):
		}
		if conn, err := dial(); apierr.Code(err) != v1.Error_UNAVAILABLE || time.Since(broke) > reconnectTimeout {
			return conn, err
		}
	}
}

// readKeys ends quietly with its input, since the program may still have output.
func (s attachment) readKeys(interactive bool) {
	for {
		keys := make([]byte, 4096)
		n, err := s.in.Read(keys)
		keys, detach := keys[:n], false
		if interactive {
			keys, _, detach = bytes.Cut(keys, []byte{detachKey})
		}
		if len(keys) > 0 {
			s.typed <- keys
		}
		if detach {
			close(s.typed)
		}
		if detach || err != nil {
			return
		}
	}
}

// serve closes the connection. A frame that cannot be sent shows in the reading.
func (s attachment) serve(conn net.Conn) (code int32, err error) {
	shown := make(chan struct{})
	go func() {
		defer close(shown)
		code, err = s.show(conn)
	}()
	defer func() { _ = conn.Close() }()
	s.sendSize(conn)
	for {
		select {
		case <-shown:
			return code, err
		case <-s.resized:
			s.sendSize(conn)
		case keys, open := <-s.typed:
			if !open {
				_ = conn.Close()
				<-shown
				return 0, errDetached
			}
			_ = hmp.Frame{Type: hmp.Input, Payload: keys}.Send(conn)
		}
	}
}

func (s attachment) sendSize(conn net.Conn) {
	if size, known := s.terminalSize(); known {
		_ = hmp.ResizeFrame(size).Send(conn)
	}
}

func (s attachment) show(conn net.Conn) (int32, error) {
	for {
		frame, err := hmp.Read(conn)
		switch {
		case err != nil:
			return 0, errBroken
		case frame.Type == hmp.Exit:
			return frame.ExitCode()
		case frame.Type == hmp.Output || frame.Type == hmp.StateSync:
			if _, err := s.out.Write(frame.Payload); err != nil {
				return 0, err
			}
		}
	}
}
