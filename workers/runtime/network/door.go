//go:build linux

package network

import (
	"context"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/netip"
	"time"

	"golang.org/x/net/netutil"
)

const doorPort = 80

// SelfURL is the same in every sandbox, so restored memory finds the door on any worker.
func SelfURL() string { return "http://" + gatewayEnd.ip.String() }

// ServeSelfAPI answers the sandbox at SelfURL. Nothing else can reach that listener, so it needs no proof of who asks.
func (n *Network) ServeSelfAPI(door http.Handler) error {
	var listener net.Listener
	err := n.InGateway(func() (err error) {
		listener, err = new(net.ListenConfig).Listen(n.open, "tcp4", netip.AddrPortFrom(gatewayEnd.ip, doorPort).String())
		return err
	})
	if err != nil {
		return fmt.Errorf("its door cannot be opened: %w", err)
	}
	server := &http.Server{
		Handler: door, BaseContext: func(net.Listener) context.Context { return n.open }, ErrorLog: log.New(io.Discard, "", 0),
		ReadHeaderTimeout: dialTimeout, IdleTimeout: time.Minute, MaxHeaderBytes: 64 << 10,
	}
	context.AfterFunc(n.open, func() { _ = server.Close() })
	n.active.Go(func() { _ = server.Serve(netutil.LimitListener(listener, maxConnections)) }) // it ends only when it is closed
	return nil
}
