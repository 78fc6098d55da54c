package harness

import (
	"errors"
	"fmt"
	"os"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// Namespace is a network namespace, which lasts while it is open.
type Namespace struct{ *os.File }

// EnterNewNamespace moves the calling thread into one that has only a loopback. The caller
// has locked the thread, and never unlocks it.
func EnterNewNamespace() (Namespace, error) {
	if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
		return Namespace{}, os.NewSyscallError("unshare", err)
	}
	file, err := os.Open("/proc/thread-self/ns/net")
	return Namespace{file}, errors.Join(err, Configure("lo"))
}

// Enter moves the calling thread there.
func (n Namespace) Enter() error { return unix.Setns(int(n.Fd()), unix.CLONE_NEWNET) }

// Path names it for other processes.
func (n Namespace) Path() string { return fmt.Sprintf("/proc/%d/fd/%d", os.Getpid(), n.Fd()) }

// Cable joins the calling thread's namespace to it, with an eth0 in each.
func (n Namespace) Cable() error {
	attributes := netlink.NewLinkAttrs()
	attributes.Name = "eth0"
	cable := netlink.NewVeth(attributes)
	cable.PeerName, cable.PeerNamespace = "eth0", netlink.NsFd(n.Fd())
	return netlink.LinkAdd(cable)
}

// Configure brings up an interface of the calling thread's namespace, with addresses such as "10.0.0.1/24".
func Configure(name string, addresses ...string) error {
	link, err := netlink.LinkByName(name)
	if err != nil {
		return err
	}
	for _, text := range addresses {
		address, err := netlink.ParseAddr(text)
		if err == nil {
			err = netlink.AddrReplace(link, address)
		}
		if err != nil {
			return err
		}
	}
	return netlink.LinkSetUp(link)
}
