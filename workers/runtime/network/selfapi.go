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

const selfAPIPort = 80

// SelfURL is where a sandbox reaches the API about itself. It is the same in every sandbox, so it stays valid in
// memory that is restored on another worker.
func SelfURL() string { return "http://" + gatewayEnd.ip.String() }

// ServeSelfAPI answers the sandbox at SelfURL. Nothing else can reach that listener, so requests need no
// authentication.
func (n *Network) ServeSelfAPI(handler http.Handler) error {
	var listener net.Listener
	err := n.InGateway(func() (err error) {
		listener, err = new(net.ListenConfig).Listen(n.ctx, "tcp4", netip.AddrPortFrom(gatewayEnd.ip, selfAPIPort).String())
		return err
	})
	if err != nil {
		return fmt.Errorf("its self API cannot be served: %w", err)
	}
	server := &http.Server{
		Handler: handler, BaseContext: func(net.Listener) context.Context { return n.ctx }, ErrorLog: log.New(io.Discard, "", 0),
		ReadHeaderTimeout: dialTimeout, IdleTimeout: time.Minute, MaxHeaderBytes: 64 << 10,
	}
	context.AfterFunc(n.ctx, func() { _ = server.Close() })
	n.active.Go(func() { _ = server.Serve(netutil.LimitListener(listener, maxConnections)) }) // it ends only when it is closed
	return nil
}
