//go:build linux

// Package network gives a sandbox a network of its own: two nameless namespaces with a
// cable between them. The sandbox has one, and the worker has sockets in the other, the
// gateway. No route leads from there to the worker's own network, whose interfaces and
// firewall stay as they are. Both vanish with the last process that holds them.
package network

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"sync"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/roost/roost/workers/runtime/thread"
)

// end is one end of the cable. They are the same for all sandboxes, so restored memory finds what it knew.
type end struct {
	name string
	ip   netip.Addr
	mac  net.HardwareAddr
}

var (
	gatewayEnd = end{"gateway", netip.MustParseAddr("192.0.0.1"), net.HardwareAddr{2, 0, 0, 0, 0, 1}}
	sandboxEnd = end{"eth0", netip.MustParseAddr("192.0.0.2"), net.HardwareAddr{2, 0, 0, 0, 0, 2}}
)

// Addresses returns the sandbox's own, and its name server's.
func Addresses() (own, nameServer netip.Addr) { return sandboxEnd.ip, gatewayEnd.ip }

// Network is that of one sandbox.
type Network struct {
	gateway *os.File
	// inside is nil for a network that was found again.
	inside *os.File

	// open ends the listeners and all connections that they have taken.
	open   context.Context
	shut   context.CancelFunc
	active sync.WaitGroup
}

func newNetwork() *Network {
	n := &Network{}
	n.open, n.shut = context.WithCancel(context.Background())
	return n
}

// New makes a network. Without a default route the sandbox is told at once that it can reach nothing.
func New(defaultRoute bool) (*Network, error) {
	n := newNetwork()
	err := thread.RunDisposable(func() (err error) {
		if n.inside, err = unshare(); err != nil {
			return err
		}
		if n.gateway, err = unshare(); err != nil {
			return err
		}
		return n.wire(defaultRoute)
	})
	if err != nil {
		n.Close()
		return nil, fmt.Errorf("its network cannot be made: %w", err)
	}
	return n, nil
}

// Find returns the network in whose gateway a process runs.
func Find(pid int) (n *Network, err error) {
	n = newNetwork()
	n.gateway, err = os.Open(fmt.Sprintf("/proc/%d/ns/net", pid))
	return n, err
}

func unshare() (*os.File, error) {
	if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
		return nil, os.NewSyscallError("unshare", err)
	}
	// Without addresses of version 6, nothing is sent unasked. A kernel may lack the setting.
	_ = os.WriteFile("/proc/sys/net/ipv6/conf/default/disable_ipv6", []byte("1"), 0)
	return os.Open("/proc/thread-self/ns/net")
}

func join(namespace *os.File) error {
	conn, err := namespace.SyscallConn()
	if err != nil {
		return err
	}
	if closed := conn.Control(func(fd uintptr) { err = unix.Setns(int(fd), unix.CLONE_NEWNET) }); closed != nil {
		return closed
	}
	return os.NewSyscallError("setns", err)
}

// wire begins on a thread in the gateway.
func (n *Network) wire(defaultRoute bool) error {
	attributes := netlink.NewLinkAttrs()
	attributes.Name, attributes.HardwareAddr = gatewayEnd.name, gatewayEnd.mac
	cable := netlink.NewVeth(attributes)
	cable.PeerName, cable.PeerHardwareAddr, cable.PeerNamespace = sandboxEnd.name, sandboxEnd.mac, netlink.NsFd(n.inside.Fd())
	if err := netlink.LinkAdd(cable); err != nil {
		return fmt.Errorf("add a veth pair: %w", err)
	}
	// The gateway's end is last: one that comes up before its peer waits for the kernel to notice the carrier.
	if err := join(n.inside); err != nil {
		return err
	}
	if err := sandboxEnd.plugIn(gatewayEnd, defaultRoute); err != nil {
		return err
	}
	if err := join(n.gateway); err != nil {
		return err
	}
	return gatewayEnd.plugIn(sandboxEnd, false)
}

func (e end) plugIn(peer end, defaultRoute bool) error {
	const loopbackIndex, prefixBits = 1, 30
	link, err := netlink.LinkByName(e.name)
	if err != nil {
		return err
	}
	index := link.Attrs().Index
	err = errors.Join(
		netlink.LinkSetUp(&netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: loopbackIndex}}),
		netlink.AddrAdd(link, &netlink.Addr{IPNet: &net.IPNet{IP: e.ip.AsSlice(), Mask: net.CIDRMask(prefixBits, 32)}}),
		netlink.LinkSetUp(link),
		netlink.NeighAdd(&netlink.Neigh{LinkIndex: index, State: netlink.NUD_PERMANENT, IP: peer.ip.AsSlice(), HardwareAddr: peer.mac}))
	if err == nil && defaultRoute {
		err = netlink.RouteAdd(&netlink.Route{LinkIndex: index, Gw: peer.ip.AsSlice()})
	}
	return err
}

// SandboxPath is a file by which another process can join the sandbox's namespace.
func (n *Network) SandboxPath() string {
	return fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), n.inside.Fd())
}

// InGateway calls run on a thread in the gateway, which is given up afterwards.
func (n *Network) InGateway(run func() error) error {
	return thread.RunDisposable(func() error {
		if err := join(n.gateway); err != nil {
			return err
		}
		return run()
	})
}

// Dial connects to a port of the sandbox. gVisor drops a connection that overflows a
// listen backlog, and the kernel would try again only after a second, so this does sooner.
func (n *Network) Dial(ctx context.Context, port uint16) (conn net.Conn, err error) {
	const first, last = 20 * time.Millisecond, time.Second
	err = n.InGateway(func() error {
		for patience := first; ; patience = min(2*patience, last) {
			dialer := net.Dialer{Timeout: patience}
			conn, err = dialer.DialContext(ctx, "tcp4", netip.AddrPortFrom(sandboxEnd.ip, port).String())
			if failure, ok := errors.AsType[net.Error](err); !ok || !failure.Timeout() || ctx.Err() != nil || n.open.Err() != nil {
				return err
			}
		}
	})
	return conn, err
}

// Close ends all that passes through the worker, and lets go of the namespaces.
func (n *Network) Close() {
	n.shut()
	n.active.Wait()
	_, _ = n.gateway.Close(), n.inside.Close() // either may be nil
}
