package compat_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/roost/roost/proto/kinds"
)

func TestEveryEventIsStored(t *testing.T) {
	t.Parallel()
	var records []record
	for _, name := range storedNames(t) {
		records = append(records, unpack(t, name, t.TempDir()))
	}
	if lacking := eventsMissingFrom(t, records...); len(lacking) > 0 {
		t.Fatalf("no stored directory holds %s; docs/internals/formats.md says how to add one", strings.Join(lacking, ", "))
	}
}

func eventsMissingFrom(t *testing.T, records ...record) (lacking []string) {
	t.Helper()
	newest := map[kinds.EventType]uint32{}
	for _, stored := range records {
		for _, history := range stored.Histories {
			for _, text := range history {
				event := parse[change](t, text)
				newest[event.Type] = max(newest[event.Type], event.SchemaVersion)
			}
		}
	}
	for event, schema := range kinds.Events() {
		if newest[event] != schema.Version {
			lacking = append(lacking, fmt.Sprintf("%s of version %d", event, schema.Version))
		}
	}
	return lacking
}

func TestWhatWasStoredOpens(t *testing.T) {
	t.Parallel()
	for _, name := range storedNames(t) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, stored := copyOf(t, name)
			s.check(stored)
			if logs := s.cli("-t", "acme", "executable", "logs", "job"); logs != "done\n" {
				t.Errorf("the logs on the worker's disk are %q", logs)
			}
		})
		t.Run(name+" from its backup", func(t *testing.T) {
			t.Parallel()
			s, stored := copyOf(t, name)
			must(t, os.RemoveAll(s.DataDir))
			s.cli("admin", "restore", filepath.Join(filepath.Dir(s.DataDir), backupEntry))
			s.check(stored)
		})
	}
}

// copyOf returns a server that is not started.
func copyOf(t *testing.T, name string) (server, record) {
	t.Helper()
	dir := openDir(t)
	stored, s := unpack(t, name, dir), newServer(t, dir, bin)
	s.unprivileged(dir)
	return s, stored
}

func (s server) check(stored record) {
	s.t.Helper()
	must(s.t, s.Start(s.t.Context()))
	s.compare(stored)
	s.wakeKeepsake(stored.Token)
	s.cli("admin", "verify") // it replays the whole log, the archive too
}

// openDir is t.TempDir without a parent that keeps other users out.
func openDir(t *testing.T) string {
	t.Helper()
	dir := t.TempDir()
	must(t, os.Chmod(filepath.Dir(dir), 0o755))
	t.Cleanup(func() { must(t, makeRemovable(dir)) })
	return dir
}

// makeRemovable is for unpacked code, which is read-only.
func makeRemovable(dir string) error {
	return filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.IsDir() {
			return err
		}
		return os.Chmod(path, 0o700)
	})
}

// unprivileged has root run the server as nobody.
func (s server) unprivileged(dir string) {
	const nobody = 65534
	if os.Geteuid() != 0 {
		return
	}
	must(s.t, filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
		return errors.Join(err, os.Lchown(path, nobody, nobody))
	}))
	s.Launch = func(cmd *exec.Cmd) error {
		cmd.Dir, cmd.Env = dir, append(cmd.Env, "HOME="+dir)
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
		return cmd.Start()
	}
}

// compare allows for what a start and the passing of time add: an object that has moved on is compared only as it was.
func (s server) compare(stored record) {
	s.t.Helper()
	current := s.objects()
	for path, want := range stored.Objects {
		s.expect(path+" in the past", s.api(http.MethodGet, path+"?at="+stored.Position, ""), stored.Past[path])
		if got := current[path]; got != nil && parse[object](s.t, got) == parse[object](s.t, want) {
			s.expect(path, got, want)
		}
	}
	for path, want := range stored.Histories {
		got, _ := s.list(path + "/history")
		if len(got) < len(want) {
			s.t.Fatalf("%s has %d events, and had %d", path, len(got), len(want))
		}
		for i := range want {
			s.expect(path+"/history", got[i], want[i])
		}
		if current[path] != nil && stored.Objects[path] == nil && len(got) == len(want) {
			s.t.Errorf("%s was deleted, and is back", path)
		}
	}
	for path := range stored.Objects {
		if got, _ := s.list(path + "/history"); current[path] == nil && len(got) == len(stored.Histories[path]) {
			s.t.Errorf("%s is in no list, and no event has deleted it", path)
		}
	}
}

func (s server) expect(path string, got, want json.RawMessage) {
	s.t.Helper()
	if !covers(parse[any](s.t, got), parse[any](s.t, want)) {
		s.t.Errorf("%s is\n%s\nand was\n%s", path, got, want)
	}
}

// covers reports whether two JSON values are equal but for fields that a later build has added.
func covers(got, want any) bool {
	switch want := want.(type) {
	case map[string]any:
		fields, same := got.(map[string]any)
		for key, value := range want {
			same = same && covers(fields[key], value)
		}
		return same
	case []any:
		items, same := got.([]any)
		for i, item := range want {
			same = same && len(items) == len(want) && covers(items[i], item)
		}
		return same
	}
	return got == want
}

func (s server) wakeKeepsake(token string) {
	s.t.Helper()
	tenant, name, _ := strings.Cut(keepsake, "/")
	if logs := s.cli("-t", tenant, "actor", "logs", name); !strings.Contains(logs, keepsakeLine) {
		s.t.Errorf("its logs are %q", logs)
	}
	if count := s.call(token, keepsake, "/count"); count != "4" {
		s.t.Errorf("it counts %s", count)
	}
	if args := parse[struct{ Args []string }](s.t, []byte(s.call(token, keepsake, "/"))).Args; len(args) != 1 || args[0] != keepsakeSecret {
		s.t.Errorf("its program was given %q", args)
	}
}
