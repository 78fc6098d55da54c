//go:build linux

// Package network gives a sandbox on a worker a network of its own: two anonymous namespaces, joined by a veth pair.
// The sandbox has one, and the worker has sockets in the other, the gateway. No route leads from there to the worker's
// own network, whose interfaces and firewall stay as they are. Both vanish with the last process that holds them.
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

	"github.com/roost/roost/proto/sys/retry"
	"github.com/roost/roost/workers/runtime/thread"
)

// vethEnd is one end of the veth pair. The addresses are the same for all sandboxes, so they stay valid in restored
// memory.
type vethEnd struct {
	name string
	ip   netip.Addr
	mac  net.HardwareAddr
}

var (
	gatewayEnd = vethEnd{"gateway", netip.MustParseAddr("192.0.0.1"), net.HardwareAddr{2, 0, 0, 0, 0, 1}}
	sandboxEnd = vethEnd{"eth0", netip.MustParseAddr("192.0.0.2"), net.HardwareAddr{2, 0, 0, 0, 0, 2}}
)

// Addresses returns the sandbox's own address, and that of its name server.
func Addresses() (own, nameServer netip.Addr) { return sandboxEnd.ip, gatewayEnd.ip }

// Network is that of one sandbox.
type Network struct {
	gateway *os.File
	// inside is the sandbox's namespace. It is nil for a network from Find.
	inside *os.File

	// ctx ends at Close, and with it the listeners and all connections that they have accepted.
	ctx    context.Context
	cancel context.CancelFunc
	active sync.WaitGroup
}

func newNetwork() *Network {
	n := &Network{}
	n.ctx, n.cancel = context.WithCancel(context.Background())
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
		return n.addVeth(defaultRoute)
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

// unshare moves the calling thread into a new network namespace, and returns that.
func unshare() (*os.File, error) {
	if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
		return nil, os.NewSyscallError("unshare", err)
	}
	// With IPv6 on, the kernel would send packets of its own accord. A kernel may lack the setting.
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

// addVeth joins the two namespaces. The calling thread must be in the gateway.
func (n *Network) addVeth(defaultRoute bool) error {
	attributes := netlink.NewLinkAttrs()
	attributes.Name, attributes.HardwareAddr = gatewayEnd.name, gatewayEnd.mac
	veth := netlink.NewVeth(attributes)
	veth.PeerName, veth.PeerHardwareAddr, veth.PeerNamespace = sandboxEnd.name, sandboxEnd.mac, netlink.NsFd(n.inside.Fd())
	if err := netlink.LinkAdd(veth); err != nil {
		return fmt.Errorf("add a veth pair: %w", err)
	}
	// The gateway's end is last: one that comes up before its peer waits for the kernel to notice the carrier.
	if err := join(n.inside); err != nil {
		return err
	}
	if err := sandboxEnd.configure(gatewayEnd, defaultRoute); err != nil {
		return err
	}
	if err := join(n.gateway); err != nil {
		return err
	}
	return gatewayEnd.configure(sandboxEnd, false)
}

func (e vethEnd) configure(peer vethEnd, defaultRoute bool) error {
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

// InGateway calls run on a disposable thread in the gateway.
func (n *Network) InGateway(run func() error) error {
	return thread.RunDisposable(func() error {
		if err := join(n.gateway); err != nil {
			return err
		}
		return run()
	})
}

// Dial connects to a port of the sandbox. gVisor drops a connection that overflows a listen backlog, and the kernel
// would try again only after a second. So each attempt gets a short timeout, until ctx ends.
func (n *Network) Dial(ctx context.Context, port uint16) (conn net.Conn, err error) {
	timeouts := retry.Backoff{First: 25 * time.Millisecond, Max: time.Second}
	err = n.InGateway(func() error {
		for attempt := 0; ; attempt++ {
			dialer := net.Dialer{Timeout: timeouts.Delay(attempt)}
			conn, err = dialer.DialContext(ctx, "tcp4", netip.AddrPortFrom(sandboxEnd.ip, port).String())
			if failure, ok := errors.AsType[net.Error](err); !ok || !failure.Timeout() || ctx.Err() != nil || n.ctx.Err() != nil {
				return err
			}
		}
	})
	return conn, err
}

// Close ends all that passes through the worker, and lets go of the namespaces.
func (n *Network) Close() {
	n.cancel()
	n.active.Wait()
	_, _ = n.gateway.Close(), n.inside.Close() // either may be nil
}
