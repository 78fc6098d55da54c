//go:build linux

package sandbox

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	v1 "github.com/roost/roost/proto/roost/v1"
)

// rootWith returns a new root directory with these files.
func rootWith(t *testing.T, files map[string]string) string {
	t.Helper()
	root := t.TempDir()
	for name, text := range files {
		path := filepath.Join(root, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)); err != nil {
			t.Fatal(err)
		}
	}
	return root
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func TestTheProcessRunsAsTheImagesUser(t *testing.T) {
	root := rootWith(t, map[string]string{
		"etc/passwd": "root:x:0:0::/root:/bin/sh\nbroken\napp:x:1000:1001::/home/app:/bin/sh\n",
		"etc/group":  "staff:x:50:\n",
	})
	for user, want := range map[string]string{
		"":          "0:0 [HOME=/root] capable=true",
		"app":       "1000:1001 [HOME=/home/app] capable=false",
		"1000":      "1000:1001 [HOME=/home/app] capable=false",
		"app:staff": "1000:50 [HOME=/home/app] capable=false",
		"7:8":       "7:8 [HOME=/] capable=false",
	} {
		got, err := processOf(Spec{User: user}, root, limitsOf(nil))
		if err != nil {
			t.Fatal(user, err)
		}
		equal(t, user, fmt.Sprintf("%d:%d %s capable=%t", got.User.UID, got.User.GID, got.Env, got.Capabilities.Effective != nil), want)
		equal(t, "no new privileges", got.NoNewPrivileges, true)
	}
	for _, user := range []string{"stranger", "app:strangers", "-1", "4294967296"} {
		if _, err := processOf(Spec{User: user}, root, limitsOf(nil)); err == nil {
			t.Errorf("the user %q was accepted", user)
		}
	}
	own, _ := processOf(Spec{Env: []string{"HOME=/data"}}, root, limitsOf(nil))
	equal(t, "the spec's own HOME", fmt.Sprint(own.Env), "[HOME=/data]")
}

func TestALinkInTheRootFindsNoUserOfTheWorker(t *testing.T) {
	outside, root := rootWith(t, map[string]string{"passwd": "app:x:1000:1000::/:/bin/sh\n"}), t.TempDir()
	if err := os.Symlink(outside, filepath.Join(root, "etc")); err != nil {
		t.Fatal(err)
	}
	if user, _, err := lookUpUser(root, "app"); err == nil {
		t.Errorf("it found %v", user)
	}
}

func TestTheBundleBindsOnlyWritableMountsDirectly(t *testing.T) {
	s := &Sandbox{record: record{ID: "id"}, limits: limitsOf(&v1.Limits{Disk: "1Mi"}), layout: layout{mounts: []Mount{
		{Host: "/worker/data", Path: "/data", Writable: true}, {Host: "/worker/models", Path: "/models"},
	}}}
	config := s.ociConfig("/network")
	var mounts []string
	for _, mount := range config.Mounts {
		mounts = append(mounts, fmt.Sprint(mount.Source, " ", mount.Destination, " ", mount.Options))
	}
	equal(t, "mounts", strings.Join(mounts, "\n"), `proc /proc []
tmpfs /tmp [mode=1777 size=1048576]
/worker/data /data [bind rw nosuid nodev]
/run/id/stage/1 /models [bind ro nosuid nodev]`)
	equal(t, "root", config.Root.Path, "/run/id/stage/root")
	equal(t, "namespaces", fmt.Sprint(config.Linux.Namespaces), "[{pid } {ipc } {uts } {mount } {network /network}]")
}
