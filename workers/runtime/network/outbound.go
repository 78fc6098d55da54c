//go:build linux

package network

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"

	"github.com/google/nftables"
	"github.com/google/nftables/expr"
	"golang.org/x/sys/unix"
)

const (
	dnsPort = 53
	// relayPort takes every TCP connection that comes from the sandbox, except those to its self API.
	relayPort = 1
)

// AllowOutbound has the worker make the connections that the policy allows, and answer DNS by
// its name servers. The sandbox's packets never leave the gateway.
func (n *Network) AllowOutbound(policy Policy, nameServers NameServers) error {
	return n.intercept(
		func(ctx context.Context, accepted net.Conn) (net.Conn, error) {
			return connectFor(ctx, accepted, policy, nameServers)
		},
		func(query []byte) []byte { return nameServers.resolve(n.ctx, query) })
}

// RefuseOutbound lets nothing out, and calls tried for each connection and each DNS query.
func (n *Network) RefuseOutbound(tried func()) error {
	connect := func(context.Context, net.Conn) (net.Conn, error) {
		tried()
		return nil, errForbidden
	}
	return n.intercept(connect, func([]byte) []byte {
		tried()
		return nil
	})
}

// intercept gives the sandbox's TCP connections to connect, and its DNS queries to resolve.
func (n *Network) intercept(connect func(context.Context, net.Conn) (net.Conn, error), resolve func(query []byte) []byte) error {
	var (
		listener net.Listener
		queries  net.PacketConn
	)
	err := n.InGateway(func() (err error) {
		var config net.ListenConfig
		config.SetMultipathTCP(false) // whose sockets do not tell where a connection was going
		if listener, err = config.Listen(n.ctx, "tcp4", netip.AddrPortFrom(gatewayEnd.ip, relayPort).String()); err != nil {
			return err
		}
		n.relay(listener, connect)
		if queries, err = config.ListenPacket(n.ctx, "udp4", netip.AddrPortFrom(gatewayEnd.ip, dnsPort).String()); err != nil {
			return err
		}
		n.serveDNS(queries, resolve)
		if n.inside == nil {
			return nil // the rule is still there
		}
		return redirect()
	})
	if err != nil {
		return fmt.Errorf("its outbound access cannot be set up: %w", err)
	}
	return nil
}

// redirect adds the nftables rules that send the sandbox's TCP connections to relayPort.
func redirect() error {
	// Closing the connection waits for the kernel to tidy up, which takes longer than all the rest.
	conn, err := nftables.New(nftables.AsLasting())
	if err != nil {
		return err
	}
	defer func() { go conn.CloseLasting() }() //nolint:errcheck // the rule is in force or not by then
	table := conn.AddTable(&nftables.Table{Family: nftables.TableFamilyIPv4, Name: "roost"})
	chain := conn.AddChain(&nftables.Chain{
		Table: table, Name: "out", Type: nftables.ChainTypeNAT,
		Hooknum: nftables.ChainHookPrerouting, Priority: nftables.ChainPriorityNATDest,
	})
	const addressOffset, portOffset = 16, 2 // of the destination, in the headers of IPv4 and TCP
	conn.AddRule(&nftables.Rule{Table: table, Chain: chain, Exprs: []expr.Any{
		&expr.Payload{Base: expr.PayloadBaseNetworkHeader, Offset: addressOffset, Len: 4, DestRegister: 1},
		&expr.Cmp{Op: expr.CmpOpEq, Register: 1, Data: gatewayEnd.ip.AsSlice()},
		&expr.Payload{Base: expr.PayloadBaseTransportHeader, Offset: portOffset, Len: 2, DestRegister: 1},
		&expr.Cmp{Op: expr.CmpOpEq, Register: 1, Data: binary.BigEndian.AppendUint16(nil, selfAPIPort)},
		&expr.Verdict{Kind: expr.VerdictAccept},
	}})
	conn.AddRule(&nftables.Rule{Table: table, Chain: chain, Exprs: []expr.Any{
		&expr.Meta{Key: expr.MetaKeyL4PROTO, Register: 1},
		&expr.Cmp{Op: expr.CmpOpEq, Register: 1, Data: []byte{unix.IPPROTO_TCP}},
		&expr.Immediate{Register: 1, Data: binary.BigEndian.AppendUint16(nil, relayPort)},
		&expr.Redir{RegisterProtoMin: 1},
	}})
	return conn.Flush()
}

var errForbidden = errors.New("the sandbox may not connect there")

// connectFor dials the original destination of a redirected connection, if the policy allows that.
func connectFor(ctx context.Context, accepted net.Conn, policy Policy, nameServers NameServers) (net.Conn, error) {
	to, err := destinationOf(accepted)
	if err != nil {
		return nil, err
	}
	if to == netip.AddrPortFrom(gatewayEnd.ip, dnsPort) {
		return nameServers.dial(ctx)
	}
	own, err := ownAddresses()
	if err != nil || !policy.allows(to, own) {
		return nil, errors.Join(err, errForbidden)
	}
	return new(net.Dialer).DialContext(ctx, "tcp4", to.String())
}

// destinationOf is where a connection was going before it was redirected.
func destinationOf(conn net.Conn) (to netip.AddrPort, err error) {
	tcp, ok := conn.(*net.TCPConn)
	if !ok {
		return to, errors.ErrUnsupported
	}
	raw, err := tcp.SyscallConn()
	if err != nil {
		return to, err
	}
	closed := raw.Control(func(fd uintptr) {
		var original *unix.IPv6Mreq // only used as a buffer for a sockaddr_in
		if original, err = unix.GetsockoptIPv6Mreq(int(fd), unix.SOL_IP, unix.SO_ORIGINAL_DST); err == nil {
			to = netip.AddrPortFrom(netip.AddrFrom4([4]byte(original.Multiaddr[4:8])), binary.BigEndian.Uint16(original.Multiaddr[2:4]))
		}
	})
	return to, errors.Join(closed, err)
}
