//go:build linux

package network

import (
	"context"
	"errors"
	"io"
	"net"
	"time"
)

const (
	// maxConnections is for each listener. Further ones wait in its backlog.
	maxConnections = 256
	dialTimeout    = 10 * time.Second
)

// Publish passes the connections to an address of the worker on to a port of the sandbox.
func (n *Network) Publish(address string, port uint16) error {
	listener, err := new(net.ListenConfig).Listen(n.ctx, "tcp", address)
	if err != nil {
		return err
	}
	n.relay(listener, func(ctx context.Context, _ net.Conn) (net.Conn, error) { return n.Dial(ctx, port) })
	return nil
}

// relay joins each connection that a listener accepts to one that dial makes for it.
func (n *Network) relay(listener net.Listener, dial func(context.Context, net.Conn) (net.Conn, error)) {
	n.active.Go(func() {
		<-n.ctx.Done()
		_ = listener.Close() // which ends the loop below
	})
	n.active.Go(func() {
		slots := make(chan struct{}, maxConnections)
		for n.ctx.Err() == nil {
			slots <- struct{}{}
			accepted, err := listener.Accept()
			if err != nil {
				<-slots
				if !errors.Is(err, net.ErrClosed) {
					time.Sleep(10 * time.Millisecond) // most likely the worker is out of file descriptors
				}
				continue
			}
			n.active.Go(func() {
				defer func() { <-slots }()
				n.pass(accepted, dial)
			})
		}
	})
}

func (n *Network) pass(accepted net.Conn, dial func(context.Context, net.Conn) (net.Conn, error)) {
	ctx, cancel := context.WithTimeout(n.ctx, dialTimeout)
	dialled, err := dial(ctx, accepted)
	cancel()
	if err != nil {
		reset(accepted)
		return
	}
	abort := func() {
		reset(accepted)
		reset(dialled)
	}
	defer context.AfterFunc(n.ctx, abort)()
	pump := func(to, from net.Conn) {
		if _, err := io.Copy(to, from); err != nil {
			abort()
		} else if tcp, ok := to.(*net.TCPConn); ok {
			_ = tcp.CloseWrite() // the other pump finds out if it is broken
		}
	}
	answered := make(chan struct{})
	go func() {
		defer close(answered)
		pump(accepted, dialled)
	}()
	pump(dialled, accepted)
	<-answered
	_, _ = accepted.Close(), dialled.Close() // both have ended
}

// reset closes a connection so that its peer sees an error, and not an end.
func reset(conn net.Conn) {
	if tcp, ok := conn.(*net.TCPConn); ok {
		_ = tcp.SetLinger(0) // it may be closed already
	}
	_ = conn.Close()
}
