package launch

import (
	"os"

	"golang.org/x/sys/unix"

	"github.com/roost/roost/workers/runtime/thread"
)

// guardingCode runs start where the bundle is mounted read-only, since file modes do not stop root.
// Root without the right to mount goes without.
func (r *Run) guardingCode(start func() error) error {
	code, has := r.code()
	if !has || os.Geteuid() != 0 {
		return start()
	}
	return thread.Sacrifice(func() error {
		if unix.Unshare(unix.CLONE_NEWNS) == nil && unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, "") == nil && unix.Mount(code.Host, code.Host, "", unix.MS_BIND, "") == nil {
			_ = unix.Mount("", code.Host, "", unix.MS_BIND|unix.MS_REMOUNT|unix.MS_RDONLY, "") // then the modes have to do
		}
		return start()
	})
}
