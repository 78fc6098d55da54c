//go:build linux

package sandbox

import (
	"os"
	"path/filepath"
	"testing"
)

func TestAPathBelongsToItsInnermostMount(t *testing.T) {
	files, err := newRuntime(Settings{}).layoutOf(Spec{Root: "/worker/root", Mounts: []Mount{
		{Host: "/worker/models", Path: "/data/models"}, {Host: "/worker/data", Path: "/data", Writable: true, Own: true},
	}})
	equal(t, "error", err, nil)
	for path, want := range map[string]struct {
		host     string
		writable bool
	}{
		"/data/file":        {"", true},
		"/data/models/file": {"/worker/models/file", false},
		"/database":         {"/worker/root/database", false},
		"/etc/hosts":        {"", false},
	} {
		equal(t, "host path of "+path, files.hostPath(path), want.host)
		equal(t, "writable "+path, files.writable(path), want.writable)
	}
}

func TestTheWorkersOwnFilesCannotBeMounted(t *testing.T) {
	top := rootWith(t, map[string]string{"private/keys/key": "", "private-not/file": ""})
	equal(t, "error", os.Symlink(filepath.Join(top, "private"), filepath.Join(top, "link")), nil)
	r := newRuntime(Settings{Private: []string{filepath.Join(top, "private")}})
	for name, allowed := range map[string]bool{
		"private-not": true, "private": false, "private/keys": false, "link/keys": false, ".": false, "missing": false,
	} {
		equal(t, name, r.CheckMountable(filepath.Join(top, name)) == nil, allowed)
	}
}
