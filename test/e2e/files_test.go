package e2e_test

import (
	"encoding/base64"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// shellIn runs a script that must succeed in a local directory, and returns what it printed.
func (s *server) shellIn(dir, script string) string {
	s.t.Helper()
	ran := s.run(nil, "", "sh", "-ec", `cd "$0"; `+script, dir)
	if ran.code != 0 {
		s.t.Fatalf("%s: %+v", script, ran)
	}
	return ran.out
}

func (s *server) copy(from, to string) {
	s.t.Helper()
	if copied := s.cli("actor", "cp", from, to); copied.code != 0 || strings.Contains(copied.err, "left behind") {
		s.t.Fatalf("cp %q %q: %+v", from, to, copied)
	}
}

func TestACopyKeepsNamesThatAreNotUTF8(t *testing.T) {
	s := serveWorkers(t)
	s.worker("w")
	s.actor("a", "", program("guest"))
	local, back := t.TempDir(), t.TempDir()
	for _, name := range []string{"caf\xe9", "caf\xe8"} {
		if err := os.WriteFile(filepath.Join(local, name), []byte(name), 0o600); err != nil {
			t.Skip("this file system takes only UTF-8 names:", err)
		}
		s.copy(filepath.Join(local, name), "a:")
		s.copy("a:"+name, back)
	}
	s.copy(local, "a:dir\xff")
	s.reach("suspend", "a")
	s.copy("a:dir\xff", back)
	const listing = `LC_ALL=C; printf '%s ' caf* dir*/*; cat caf* dir*/*`
	const want = "caf\xe8 caf\xe9 dir\xff/caf\xe8 dir\xff/caf\xe9 caf\xe8caf\xe9caf\xe8caf\xe9"
	equal(t, s.cli("actor", "exec", "a", "--", "sh", "-c", listing).out, want)
	equal(t, s.shellIn(back, listing), want)

	// A parameter that holds text is refused, and not changed.
	equal(t, s.api(http.MethodPost, actorA+"/exec?command=pwd&directory=dir%FF", "").body.pick("error.fields.0.path", "error.fields.0.message"), "directory must be UTF-8")
}

func TestExecOverHTTPKeepsBytesAndTheEndOfLongOutput(t *testing.T) {
	s := serve(t)
	s.actor("a", "", program("guest"))
	equal(t, s.sh(`printf 'é\n'`).pick("stdout", "stdoutBytes", "stdoutDropped", "truncated"), "é\n   ")

	var everyByte []byte
	for b := range 256 {
		everyByte = append(everyByte, byte(b))
	}
	binary := s.api(http.MethodPost, actorA+"/exec?command=tee&command=/dev/stderr", string(everyByte)).body
	encoded := base64.StdEncoding.EncodeToString(everyByte)
	equal(t, binary.pick("stdoutBytes", "stderrBytes"), encoded+" "+encoded)

	long := s.sh(`head -c 3000000 /dev/zero | tr '\0' x; echo 'error: it failed'; echo short >&2`)
	equal(t, long.pick("truncated", "stdoutDropped", "stderrDropped", "stderr"), "true 1951441  short\n")
	equal(t, long.at("stdout") == strings.Repeat("x", 1<<20-17)+"error: it failed\n", true)
}

func TestASnapshotKeepsTheTimesOfLinksAndDistantTimes(t *testing.T) {
	s := serve(t)
	s.actor("a", "", program("guest"))
	const times = `stat -c '%n %y' future past dir link dangling`
	before := s.sh(`set -e; mkdir dir; touch -d @10000000000.5 future dir; touch -d @-1000000000.25 past
		ln -s future link; ln -s /nowhere dangling; touch -h -d @1234567890 link; touch -h -d @9999999999 dangling; ` + times).at("stdout")
	contains(t, before, "future 2286-", "past 1938-", "link 2009-")
	s.reach("suspend", "a")
	equal(t, s.sh(times).at("stdout"), before)
}

func TestAVirtualEnvironmentIsCopiedWhole(t *testing.T) {
	if _, err := exec.LookPath("python3"); err != nil {
		t.Skip("python3 is not installed")
	}
	s, local := serve(t), t.TempDir()
	s.actor("a", "", program("guest"))
	const listing = `find . -printf '%p %y %m %l\n' | LC_ALL=C sort`
	want := s.shellIn(local, `python3 -m venv --without-pip venv; cd venv; `+listing)
	contains(t, want, " l 777 /")

	s.copy(filepath.Join(local, "venv"), "a:")
	s.reach("suspend", "a")
	equal(t, s.sh(`cd venv; `+listing).at("stdout"), want)
	equal(t, s.sh(`venv/bin/python -c 'import sys; print(sys.prefix != sys.base_prefix)'`).at("stdout"), "True\n")
	// The second copy replaces the links of the first, and does not write through them.
	for range 2 {
		s.copy("a:venv/.", filepath.Join(local, "back"))
		equal(t, s.shellIn(local, `cd back; `+listing), want)
	}
}

func TestNoCopyWritesThroughALink(t *testing.T) {
	s, local, outside := serve(t), t.TempDir(), t.TempDir()
	s.actor("a", "", program("guest"))
	s.shellIn(local, `mkdir first second second/door; ln -s `+outside+` first/door; echo x > second/door/planted; tar -cf both.tar -C first door -C ../second door/planted`)
	both, err := os.ReadFile(filepath.Join(local, "both.tar"))
	must(t, err)
	contains(t, s.api(http.MethodPut, actorA+"/files?path=both", string(both), "Content-Type", "application/x-tar").body.at("error.message"), "door/planted", "file exists")

	s.copy(local+"/first/.", "a:")
	contains(t, s.cli("actor", "cp", local+"/second/.", "a:").err, "which a folder cannot replace")
	equal(t, s.cli("actor", "cp", local+"/second/door/planted", "a:door/").code, 1)
	s.copy(local+"/second", "a:")
	contains(t, s.cli("actor", "cp", "a:second/.", local+"/first").err, "which a folder cannot replace")
	equal(t, s.shellIn(outside, `ls -A`), "")
}

func TestAnIgnoreFileIsReadAsGitReadsIt(t *testing.T) {
	s, code := serve(t), t.TempDir()
	for _, name := range []string{"key1", "keys", "Icon\r", "Icon", "aa", "a-", "ab", "[open"} {
		must(t, os.WriteFile(filepath.Join(code, name), nil, 0o600))
	}
	must(t, os.WriteFile(filepath.Join(code, ".roostignore"), []byte("# caf\xe9\nkey[[:digit:]]\nIcon[\r]\na[a-]\n[open\n"), 0o600))
	equal(t, s.cli("template", "create", "a", "--from", code, "--", program("guest")).code, 0)
	s.do("default.actor.create", createBody("a", "a"))
	equal(t, s.sh(`LC_ALL=C ls -A "$ROOST_CODE_DIR"`).at("stdout"), "Icon\n[open\nab\nkeys\n")
}
