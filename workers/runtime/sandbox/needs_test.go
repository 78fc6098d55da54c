//go:build linux

package sandbox

import (
	"errors"
	"fmt"
	"path/filepath"
	"testing"

	v1 "github.com/roost/roost/proto/roost/v1"
)

func TestNeedsAreReadFromTheirStoredForm(t *testing.T) {
	found, err := readNeeds(rootWith(t, map[string]string{needsFile: `{"runscBuild":"b","cpuFeatures":"avx,sse",
		"files":[{"path":"/etc/ld.so.cache","size":1,"crc32c":2},{"path":"/usr/bin/sh","size":3,"crc32c":4}]}`}))
	equal(t, "needs", fmt.Sprint(found, err), "{b avx,sse false [{/usr/bin/sh 3 4}]} <nil>")

	for name, files := range map[string]map[string]string{"missing": nil, "cut short": {needsFile: `{"runscBuild"`}} {
		if _, err := Needs(rootWith(t, files)); err == nil || errors.Is(err, ErrMismatch) {
			t.Errorf("a file that is %s gives %v", name, err)
		}
	}
}

func TestACheckpointIsRestoredOnlyWhereItsNeedsAreMet(t *testing.T) {
	r := newRuntime(Settings{})
	r.platform = &v1.SandboxPlatform{RunscBuild: "b", CpuFeatures: "avx,sse"}
	mounted := rootWith(t, map[string]string{"same": "text", "changed": "next"})
	files := layout{mounts: []Mount{{Host: mounted, Path: "/lib"}}}
	was, err := r.fingerprint("", filepath.Join(mounted, "same"))
	if err != nil {
		t.Fatal(err)
	}
	withOpen := func(path string) needs {
		return needs{RunscBuild: "b", Files: []hostFile{{Path: path, Size: was.Size, Checksum: was.Checksum}}}
	}
	for name, c := range map[string]struct {
		saved needs
		want  error
	}{
		"fewer CPU features": {needs{RunscBuild: "b", CPUFeatures: "sse"}, nil},
		"more CPU features":  {needs{RunscBuild: "b", CPUFeatures: "avx,avx2"}, ErrMismatch},
		"another build":      {needs{RunscBuild: "a"}, ErrMismatch},
		"the same file":      {withOpen("/lib/same"), nil},
		"a changed file":     {withOpen("/lib/changed"), ErrMismatch},
		"a missing file":     {withOpen("/lib/missing"), ErrMismatch},
	} {
		dir := t.TempDir()
		equal(t, "error", c.saved.write(dir), nil)
		if _, err := r.checkRestorable(dir, files); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", name, err, c.want)
		}
	}
}
