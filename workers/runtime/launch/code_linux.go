package launch

import (
	"os"

	"golang.org/x/sys/unix"

	"github.com/roost/roost/workers/runtime/thread"
)

// withReadOnlyCode calls start in a mount namespace where the bundle is read-only, since file modes do not stop root.
// A root without the right to mount starts the program unprotected.
func (r *Run) withReadOnlyCode(start func() error) error {
	code, has := r.code()
	if !has || os.Geteuid() != 0 {
		return start()
	}
	return thread.RunDisposable(func() error {
		err := unix.Unshare(unix.CLONE_NEWNS)
		if err == nil {
			err = unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, "")
		}
		if err == nil {
			err = unix.Mount(code.Host, code.Host, "", unix.MS_BIND, "")
		}
		if err == nil {
			_ = unix.Mount("", code.Host, "", unix.MS_BIND|unix.MS_REMOUNT|unix.MS_RDONLY, "") // on failure only the modes protect it
		}
		return start()
	})
}
