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
	listener, err := new(net.ListenConfig).Listen(n.open, "tcp", address)
	if err != nil {
		return err
	}
	n.relay(listener, func(ctx context.Context, _ net.Conn) (net.Conn, error) { return n.Dial(ctx, port) })
	return nil
}

// relay joins each connection that a listener takes to one that onward makes for it.
func (n *Network) relay(listener net.Listener, onward func(context.Context, net.Conn) (net.Conn, error)) {
	n.active.Go(func() {
		<-n.open.Done()
		_ = listener.Close() // which ends the loop below
	})
	n.active.Go(func() {
		places := make(chan struct{}, maxConnections)
		for n.open.Err() == nil {
			places <- struct{}{}
			taken, err := listener.Accept()
			if err != nil {
				if <-places; !errors.Is(err, net.ErrClosed) {
					time.Sleep(10 * time.Millisecond) // for want of file descriptors
				}
				continue
			}
			n.active.Go(func() {
				defer func() { <-places }()
				n.pass(taken, onward)
			})
		}
	})
}

func (n *Network) pass(taken net.Conn, onward func(context.Context, net.Conn) (net.Conn, error)) {
	inTime, cancel := context.WithTimeout(n.open, dialTimeout)
	made, err := onward(inTime, taken)
	if cancel(); err != nil {
		reset(taken)
		return
	}
	abort := func() {
		reset(taken)
		reset(made)
	}
	defer context.AfterFunc(n.open, abort)()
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
		pump(taken, made)
	}()
	pump(made, taken)
	<-answered
	_, _ = taken.Close(), made.Close() // both have ended
}

// reset closes a connection so that its peer sees an error, and not an end.
func reset(conn net.Conn) {
	if tcp, ok := conn.(*net.TCPConn); ok {
		_ = tcp.SetLinger(0) // it may be closed already
	}
	_ = conn.Close()
}
