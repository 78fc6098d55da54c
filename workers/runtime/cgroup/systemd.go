//go:build linux

package cgroup

import (
	"crypto/rand"
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

func isUnit(dir string) bool {
	return slices.Contains([]string{".service", ".scope", ".slice"}, filepath.Ext(dir))
}

// isDelegated reads the extended attributes that systemd puts on the group of a unit with Delegate=.
func isDelegated(dir string) bool {
	return slices.ContainsFunc([]string{"trusted.delegate", "user.delegate"}, func(name string) bool {
		value := make([]byte, 1)
		_, err := unix.Getxattr(dir, name, value)
		return err == nil && value[0] == '1'
	})
}

// newScope leaves this process in its unit, which has its journal and its restarts. A scope needs a
// process, so it gets a helper. systemd removes the scope once that and its last sandbox have ended.
func newScope(path string) (string, *helper, error) {
	name := "roost-sandboxes-" + strings.ToLower(rand.Text()[:8])
	holder, err := startHelper("/", "", append([]string{"systemd-run"}, scopeFlags(name, path)...)...)
	if err != nil {
		return "", nil, err
	}
	scope, err := groupOf(holder.pid)
	if err == nil && filepath.Base(scope.Unified) != name+".scope" {
		err = errors.New("systemd-run started its command in " + scope.Unified)
	}
	return scope.Unified, holder, err
}

// resetAtExit switches a unit's controllers off when this process ends, however it does. The kernel would otherwise
// refuse systemd the next start for as long as a sandbox lives. That takes the sandboxes' limits away, so they are
// frozen first; see LostLimits.
func resetAtExit(dir string) (*helper, error) {
	return startHelper(dir, `exec 2>/dev/null # no one reads it by then
for file in `+Prefix+`*/cgroup.freeze; do [ ! -e "$file" ] || echo 1 >"$file"; done
echo -cpu -memory -pids >cgroup.subtree_control`)
}

// scopeFlags keep the scope under the limits of the unit's slice. At a shutdown it stops after the unit, which saves
// its sandboxes first.
func scopeFlags(name, path string) []string {
	flags := []string{
		"--scope", "--quiet", "--collect", "--no-ask-password", "--unit=" + name, "--description=Roost's sandboxes",
		"--property=Delegate=yes", "--property=TasksMax=infinity",
	}
	slice := "system.slice"
	for unit := range strings.SplitSeq(strings.TrimPrefix(path, "/"), "/") {
		if filepath.Ext(unit) != ".slice" {
			if isUnit(unit) {
				flags = append(flags, "--property=Before="+unit)
			}
			break
		}
		slice = unit
	}
	return append(flags, "--slice="+slice)
}
