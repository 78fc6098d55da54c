package faults_test

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"syscall"
	"testing"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/roost/roost/test/internal/harness"
)

const (
	// The machines and the clients share one network, from a range for examples.
	network     = "203.0.113."
	clientsHost = network + "1"
	bridgeName  = "hub"
	diskBytes   = 1 << 30
)

// machine is a network namespace on the test's bridge, and a disk image that can lose power.
type machine struct {
	host      string
	namespace harness.Namespace
	// image is empty for a machine that uses the test's own disk.
	image, mount string
}

// makeNetwork needs a process with network and mount namespaces of its own.
func makeNetwork(t *testing.T) {
	t.Helper()
	must(t, unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""))
	must(t, netlink.LinkAdd(&netlink.Bridge{LinkAttrs: netlink.LinkAttrs{Name: bridgeName, TxQLen: -1, HardwareAddr: net.HardwareAddr{2, 0, 0, 0, 0, 1}}}))
	must(t, errors.Join(harness.Configure("lo"), harness.Configure(bridgeName, clientsHost+"/24")))
}

// onOwnThread is for what enters a namespace: the thread ends with it.
func onOwnThread(run func() error) error {
	result := make(chan error)
	go func() {
		runtime.LockOSThread()
		result <- run()
	}()
	return <-result
}

func newMachine(t *testing.T, number int) *machine {
	t.Helper()
	m := &machine{host: fmt.Sprint(network, 10+number)}
	must(t, onOwnThread(func() (err error) {
		m.namespace, err = harness.EnterNewNamespace()
		return err
	}))
	t.Cleanup(func() { _ = m.namespace.Close() })
	bridge, err := netlink.LinkByName(bridgeName)
	must(t, err)
	cable := netlink.NewVeth(netlink.LinkAttrs{Name: fmt.Sprint("port", number), TxQLen: -1, MasterIndex: bridge.Attrs().Index, Flags: net.FlagUp})
	cable.PeerName, cable.PeerNamespace = "eth0", netlink.NsFd(m.namespace.Fd())
	must(t, netlink.LinkAdd(cable))
	must(t, m.inside(func() error { return harness.Configure("eth0", m.host+"/24") }))
	return m
}

func (m *machine) inside(run func() error) error {
	return onOwnThread(func() error {
		if err := m.namespace.Enter(); err != nil {
			return err
		}
		return run()
	})
}

func (m *machine) launch(cmd *exec.Cmd) error { return m.inside(cmd.Start) }

// setReachable has all that the machine sends to another go to an address that nobody has, so it vanishes without an error.
func (m *machine) setReachable(other *machine, reachable bool) error {
	return m.inside(func() error {
		link, err := netlink.LinkByName("eth0")
		if err != nil {
			return err
		}
		nobody := &netlink.Neigh{LinkIndex: link.Attrs().Index, IP: net.ParseIP(other.host), State: netlink.NUD_PERMANENT, HardwareAddr: net.HardwareAddr{2, 0, 0, 0, 0, 0xff}}
		if reachable {
			return netlink.NeighDel(nobody)
		}
		return netlink.NeighSet(nobody)
	})
}

func run(name string, args ...string) error {
	if said, err := exec.Command(name, args...).CombinedOutput(); err != nil { //nolint:noctx // it is also run when the test has ended
		return fmt.Errorf("%s %v: %w: %s", name, args, err, said)
	}
	return nil
}

// addDisk mounts a new ext4 at a path.
func (m *machine) addDisk(t *testing.T, mount string) {
	t.Helper()
	m.image, m.mount = mount+".img", mount
	must(t, errors.Join(os.Mkdir(mount, 0o700), os.WriteFile(m.image, nil, 0o600), os.Truncate(m.image, diskBytes)))
	// No blocks are kept for root, so a full disk is full for the server too.
	must(t, run("mkfs.ext4", "-q", "-m", "0", "-E", "lazy_itable_init=1,lazy_journal_init=1", m.image))
	must(t, m.mountDisk())
	t.Cleanup(func() { must(t, unix.Unmount(mount, unix.MNT_DETACH)) })
}

// mountDisk has ext4 write nothing unasked for minutes, so that a power cut has much to take.
func (m *machine) mountDisk() error {
	return run("mount", "-o", "loop,commit=300,noauto_da_alloc,noinit_itable", m.image, m.mount)
}

// cutPower has ext4 drop every write that was not synced, and take no more.
func (m *machine) cutPower() error {
	const shutdown, withoutFlush = 0x8004587d, 2 // EXT4_IOC_SHUTDOWN and EXT4_GOING_FLAGS_NOLOGFLUSH
	var disk, outside syscall.Stat_t
	dir, err := os.Open(m.mount)
	if err != nil {
		return err
	}
	defer func() { _ = dir.Close() }()
	if err := errors.Join(syscall.Fstat(int(dir.Fd()), &disk), syscall.Stat(filepath.Dir(m.mount), &outside)); err != nil || disk.Dev == outside.Dev {
		return errors.Join(err, fmt.Errorf("%s is not the image's mount, so it must not be shut down", m.mount))
	}
	return unix.IoctlSetPointerInt(int(dir.Fd()), shutdown, withoutFlush)
}

// restorePower needs the machine's processes to have ended.
func (m *machine) restorePower() error {
	err := harness.Await("the disk to be let go of", func() (bool, error) {
		err := unix.Unmount(m.mount, 0)
		if errors.Is(err, unix.EBUSY) {
			return false, nil // a process that is being started holds a copy of every descriptor
		}
		return true, err
	})
	if err != nil {
		return err
	}
	// A sandbox's mount namespace may still hold the dead file system, which a mount of the same file would get again.
	if err := run("cp", "--sparse=always", m.image, m.image+".new"); err != nil {
		return err
	}
	if err := os.Rename(m.image+".new", m.image); err != nil {
		return err
	}
	return m.mountDisk()
}

// fillDisk returns what undoes that.
func (m *machine) fillDisk() (free func() error, _ error) {
	file, err := os.CreateTemp(m.mount, "ballast")
	if err != nil {
		return nil, err
	}
	var disk unix.Statfs_t
	err = unix.Fstatfs(int(file.Fd()), &disk)
	if err == nil {
		err = unix.Fallocate(int(file.Fd()), 0, 0, int64(disk.Bavail)*disk.Bsize)
	}
	if errors.Is(err, unix.ENOSPC) {
		err = nil // it has what there was
	}
	return func() error { return os.Remove(file.Name()) }, errors.Join(err, file.Close())
}
