package e2e_test

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"

	"github.com/roost/roost/commands/client"
	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/test/internal/harness"
)

const (
	actorA = "/v1/tenants/default/actors/a"
	// insideEnv is for the actor "a" of the tests below.
	insideEnv = `"env":[{"name":"GREETING","value":"hello"}],`
)

var insideFlags = []string{"--max-copy-bytes", "4000000", "--drain-timeout", "100ms"}

func TestLookInsideAProcess(t *testing.T) {
	for _, where := range []string{"embedded", "remote"} {
		t.Run(where, func(t *testing.T) {
			var s *server
			if where == "embedded" {
				s = serve(t, insideFlags...)
			} else {
				s = serveWorkers(t, insideFlags...)
				s.worker("w", insideFlags[2:]...)
			}
			s.actorOf("a", "", spec(insideEnv, program("guest")))
			s.checkInside()
		})
	}
}

// sh runs a script in the actor "a", by one POST.
func (s *server) sh(script string) doc {
	return s.api(http.MethodPost, actorA+"/exec?command=sh&command=-c&command="+url.QueryEscape(script), "").body
}

func (s *server) checkInside() {
	c, err := client.Connect(s.t.Context(), client.Config{HTTPURL: s.HTTPURL, Token: s.Token})
	must(s.t, err)
	defer c.Close()
	s.checkExec(c)
	s.checkExecEnds(c)
	s.checkExecDuringSnapshots(c)
	s.checkExecTerminal()
	s.checkCopies()
}

func (s *server) checkExec(c *client.Client) {
	t := s.t
	equal(t, s.sh(`echo $GREETING; [ "$PWD" = "$ROOST_DATA_DIR" ] && printf 'at home\377' >&2; exit 3`).pick("exitCode", "stdout", "stderr"), "3 hello\n at home\uFFFD")
	events := s.events("a")
	equal(t, s.api(http.MethodPost, actorA+"/exec?command=tr&command=a-z&command=A-Z", "input").body.at("stdout"), "INPUT")
	equal(t, s.sh(`head -c 2000000 /dev/zero | tr '\0' x`).at("truncated"), "true")
	equal(t, s.sh(`kill -KILL $$`).at("exitCode"), "137")
	equal(t, s.sh(`sleep 300 & echo left running`).at("stdout"), "left running\n")
	equal(t, s.cli("actor", "exec", "a", "-e", "GREETING=a b", "--dir", "/tmp", "--", "sh", "-c", `echo "$GREETING|$1|$2|$(pwd)"; echo no >&2; exit 7`, "", "", "&x=%"),
		outcome{7, "a b||&x=%|/tmp\n", "no\n"})
	missing := s.cli("actor", "exec", "a", "--", "no-such-program")
	contains(t, fmt.Sprint(missing.code, missing.err), "127roost: ", `"no-such-program"`)
	equal(t, s.cli("actor", "exec", "nobody", "--", "true").code, 125)
	for query, field := range map[string]string{"": "command", "command=a%00": "command", "command=env&env=X": "env", "command=sh&cols=99999": "cols", "command=sh&tty=1": "tty"} {
		equal(t, s.api(http.MethodPost, actorA+"/exec?"+query, "").body.pick("error.code", "error.fields.0.path"), "INVALID_ARGUMENT "+field)
	}
	input, output := make([]byte, 3<<20), &bytes.Buffer{}
	_, _ = rand.Read(input)
	code, err := c.Exec(t.Context(), "default", "a", &v1.ExecRequest{Command: []string{"cat"}}, client.Streams{Stdin: bytes.NewReader(input), Stdout: output})
	must(t, err)
	equal(t, code == 0 && bytes.Equal(output.Bytes(), input), true)
	equal(t, s.events("a"), events)
}

// background starts a script, and returns once that has printed a line, which it returns too.
func (s *server) background(ctx context.Context, c *client.Client, script string, stdin io.Reader) (string, <-chan error) {
	printed, out := io.Pipe()
	ended := make(chan error, 1)
	go func() {
		_, err := c.Exec(ctx, "default", "a", &v1.ExecRequest{Command: []string{"sh", "-c", script}}, client.Streams{Stdin: stdin, Stdout: out})
		ended <- err
		_ = out.CloseWithError(err)
	}()
	line, err := bufio.NewReader(printed).ReadString('\n')
	must(s.t, err)
	return strings.TrimSpace(line), ended
}

func (s *server) checkExecEnds(c *client.Client) {
	t := s.t
	const stubborn = `trap '' TERM HUP; sleep 300 & echo $!; wait`
	runs := func(pid string) bool {
		return s.sh(`grep -s '^State:.[^Z]' /proc/`+pid+`/status; echo looked`).at("stdout") != "looked\n"
	}
	// The second caller has filled every buffer with input that is never read.
	for _, stdin := range []io.Reader{nil, rand.Reader} {
		ctx, leave := context.WithCancel(t.Context())
		pid, ended := s.background(ctx, c, stubborn, stdin)
		equal(t, runs(pid), true)
		leave()
		equal(t, <-ended, context.Canceled)
		await(t, "the command to end with its caller", func() bool { return !runs(pid) })
	}
	for _, verb := range []string{"pause", "suspend"} {
		pid, ended := s.background(t.Context(), c, stubborn, nil)
		s.reach(verb, "a")
		equal(t, apierr.Code(<-ended), v1.Error_ABORTED)
		equal(t, runs(pid), false)
	}
}

func (s *server) checkExecDuringSnapshots(c *client.Client) {
	t := s.t
	input, typed := io.Pipe()
	_, ended := s.background(t.Context(), c, `echo began; read word; echo "$word" > heard`, input)
	saved := make(chan doc, 1)
	go func() {
		saved <- s.api(http.MethodPost, "/v1/commands/default/actor/snapshot", `{"name":"a","wait":"80s"}`).body
	}()
	for len(saved) == 0 {
		equal(t, s.sh(`echo runs`).pick("stdout", "stderr"), "runs\n ")
	}
	equal(t, (<-saved).pick("error", "actor.status.state"), " RUNNING")
	_, err := io.WriteString(typed, "afterwards\n")
	must(t, errors.Join(err, typed.Close(), <-ended))
	equal(t, s.sh(`cat heard`).at("stdout"), "afterwards\n")
	s.reach("revert", "a")
	equal(t, s.sh(`[ -e heard ]`).at("exitCode"), "1")
}

func (s *server) checkExecTerminal() {
	c := s.console(nil, "actor", "exec", "a")
	c.retype(`echo "size $(stty size) $TERM"`, "size 30 90 xterm-256color")
	must(s.t, pty.Setsize(c.terminal, &pty.Winsize{Cols: 100, Rows: 40}))
	c.retype(`echo "size $(stty size)"`, "size 40 100")
	c.press("sh -c 'echo sleeps $((1+1)); exec sleep 300'\r")
	c.await("sleeps 2")
	c.press("\x03")
	c.retype("echo back $((2+2))", "back 4")
	c.press("exit 9\r")
	equal(s.t, c.exitCode(), 9)
}

func (s *server) checkCopies() {
	t, local, outside := s.t, s.t.TempDir(), s.t.TempDir()
	at := func(name string) string { return filepath.Join(local, name) }
	cp := func(from, to string) outcome { return s.cli("actor", "cp", from, to) }
	inLocal := func(script string) string {
		return s.run(nil, "", "sh", "-ec", `cd "$0"; `+script, local).out
	}
	must(t, os.WriteFile(filepath.Join(outside, "secret"), []byte("secret"), 0o600))
	inLocal(`mkdir -p 'tree/a b' tree/empty; echo one > 'tree/a b/é'; echo 'echo ran' > tree/run; chmod 4755 tree/run; ln -s ../run 'tree/a b/in'; ln -s ` + outside + ` tree/out; mkfifo tree/pipe
		head -c 4000001 /dev/zero > big`)

	s.reach("suspend", "a")
	contains(t, cp(at("big"), "a:").err, "more than 4000000 bytes", "--max-copy-bytes")
	equal(t, s.status("a").at("state"), "SUSPENDED")
	contains(t, cp(at("tree"), "a:").err, `"pipe" is left behind`, "Copied 13 bytes in 2 file(s)")
	equal(t, cp(at("tree/run"), "a:tree/empty").code, 0)
	equal(t, s.sh(`cd tree; cat 'a b/é'; sh 'a b/in'; stat -c %a run empty/run; ls -A`).at("stdout"), "one\nran\n755\n755\na b\nempty\nout\nrun\n")
	equal(t, s.api(http.MethodPut, actorA+"/files?path=tree/run", "new").body, `{"files":"1","bytes":"3"}`)
	equal(t, s.get(actorA+"/files?path=tree/run"), "new")

	equal(t, s.sh(`ln -s `+outside+` tree/host; ln -s ../.. tree/up; ln -s `+outside+`/secret planted; head -c 4000001 /dev/zero > big`).at("exitCode"), "0")
	equal(t, cp("a:tree", at("back")).code, 0)
	equal(t, inLocal(`cd back; cat 'a b/é' 'a b/in'; readlink host up; ls -A`), "one\nnew"+outside+"\n../..\na b\nempty\nhost\nout\nrun\nup\n")
	for _, path := range []string{"tree/host/secret", "planted", "tree/up/lineage.json", "../lineage.json", outside + "/secret"} {
		equal(t, path+" "+fmt.Sprint(cp("a:"+path, at("stolen")).code != 0, cp(at("tree/run"), "a:"+path).code != 0), path+" true true")
	}
	contains(t, cp("a:big", at("stolen")).err, "more than 4000000 bytes")
	contains(t, cp("a:nothing", at("stolen")).err, `"nothing" does not exist`)
	equal(t, inLocal(`ls -A; ls -A `+outside+`; cat `+outside+`/secret`), "back\nbig\ntree\nsecret\nsecret")
	equal(t, s.sh(`rm big; ls -A | grep -v count`).at("stdout"), "planted\ntree\n")
}

func TestACommandKeepsItsActorAwake(t *testing.T) {
	s := serve(t)
	s.actor("a", `"idle":{"suspendAfter":"200ms"},`, program("guest"))
	s.actor("b", `"idle":{"suspendAfter":"400ms"},`, program("guest"))
	flag, raise := flagFile(t)
	ended := make(chan doc, 1)
	go func() { ended <- s.sh("touch " + flag + ".began; " + awaitFlag(flag) + "echo done") }()
	await(t, "the command to begin", func() bool { return exists(flag + ".began") })
	s.route("b", "/count")
	s.awaitState("b", "SUSPENDED")
	equal(t, s.status("a").at("state"), "RUNNING")
	raise()
	equal(t, (<-ended).at("stdout"), "done\n")
	s.awaitState("a", "SUSPENDED")
}

func TestACommandFindsItsActorsCodeReadOnly(t *testing.T) {
	s, code := serve(t), t.TempDir()
	must(t, os.WriteFile(filepath.Join(code, "note"), []byte("shipped"), 0o600))
	equal(t, s.cli("template", "create", "a", "--from", code, "--", program("guest")).code, 0)
	s.do("default.actor.create", createBody("a", "a"))
	equal(t, s.sh(`cd "$ROOST_CODE_DIR"; touch added; echo more >> note; ls; cat note`).at("stdout"), "note\nshipped")
}

// counting prints a line at each start, and leaves another unfinished until the next.
const counting = `echo "rest"; echo x >> starts; echo "start $(wc -l < starts)"; printf 'the '; exec "$0"`

func TestLogsOutliveSleepAMoveAndALostWorker(t *testing.T) {
	s := serveWorkers(t, "--worker-lease", shortLease)
	s.worker("w1")
	w2 := s.worker("w2")
	s.actor("a", "", "sh", "-c", counting, program("guest"))
	ctx, cancel := context.WithTimeout(t.Context(), harness.Timeout)
	defer cancel()
	reply, err := open(ctx, http.MethodGet, s.HTTPURL+actorA+"/logs?follow&lineNumbers", nil, "Authorization", "Bearer "+s.Token)
	must(t, err)
	defer func() { must(t, reply.Body.Close()) }()
	follows := func(want string) {
		t.Helper()
		got := make([]byte, len(want))
		_, err := io.ReadFull(reply.Body, got)
		must(t, err)
		equal(t, string(got), want)
	}
	s.pin("a", "w1")
	s.reach("resume", "a")
	follows("1 rest\n2 start 1\n3 the ")
	dated := s.get(actorA + "/logs?timestamps&limit=2")
	s.reach("suspend", "a")
	equal(t, s.get(actorA+"/logs?timestamps&limit=2"), dated)
	equal(t, s.cli("actor", "logs", "a", "-n", "2").out, "start 1\nthe ")

	s.pin("a", "w2")
	s.reach("resume", "a")
	follows("rest\n4 start 2\n5 the ")
	equal(t, s.get(actorA+"/logs?timestamps&limit=2"), dated)
	s.reach("revert", "a")
	s.reach("resume", "a")
	follows("rest\n6 start 2\n7 the ")

	pid, err := strconv.Atoi(string(s.route("a", "/pid").body))
	must(t, err)
	w2.Kill()
	must(t, syscall.Kill(pid, syscall.SIGKILL))
	w2.awaitState("LOST")
	contains(t, s.cli("actor", "logs", "a", "--source", "stdout").err, "worker w2", "cannot be reached")
	s.pin("a", "w1")
	s.succeeds("actor resume a --force")
	follows("rest\n6 start 2\n7 the ")

	s.actor("broken", "", "sh", "-c", "echo no such module >&2; exit 1")
	s.actorVerb("resume", "broken")
	equal(t, s.cli("actor", "logs", "broken").err, "no such module\n")

	equal(t, len(s.files("snapshots/*/_logs/a.*")), 1)
	s.do("default.actor.delete", `{"name":"a","force":true,"wait":"80s"}`)
	rest, err := io.ReadAll(reply.Body)
	must(t, err)
	equal(t, string(rest), "")
	await(t, "its logs to be erased", func() bool { return len(s.files("snapshots/*/_logs/a.*")) == 0 })
	equal(t, len(s.files("snapshots/*/_logs/broken.*")), 1)
}

func TestKeptLogsAreBoundedAndStraysAreSwept(t *testing.T) {
	s := serve(t, "--sweep-interval", "50ms")
	s.actor("a", "", "sh", "-c", `seq 200000; exec "$0"`, program("guest"))
	s.reach("resume", "a")
	s.reach("suspend", "a")
	kept := string(s.get(actorA + "/logs?lineNumbers"))
	first, _, _ := strings.Cut(kept, "\n")
	equal(t, first, "162552 162552") // 256 KiB in lines of 7 bytes
	equal(t, strings.HasSuffix(kept, "\n200000 200000"), true)
	stored := s.files("snapshots/*/_logs/*")
	stray := filepath.Join(filepath.Dir(stored[0]), "a.an-earlier-uid")
	must(t, os.WriteFile(stray, nil, 0o600))
	await(t, "the stray to be erased", func() bool { return !exists(stray) })
	equal(t, exists(stored[0]), true)
}

func TestAnyServerOfAClusterLooksInside(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3, calm...)
	c.start()
	c.all[0].actor("a", "", "sh", "-c", counting, program("guest"))
	for i, s := range c.all {
		next := c.all[(i+1)%len(c.all)]
		equal(t, s.api(http.MethodPut, actorA+"/files?path=f", fmt.Sprint(i)).status, http.StatusOK)
		equal(t, next.cli("actor", "exec", "a", "--", "cat", "f"), outcome{0, fmt.Sprint(i), ""})
		s.reach("suspend", "a")
		equal(t, next.get(actorA+"/logs?tail=2"), doc(fmt.Sprint("start ", i+1, "\nthe")))
		equal(t, s.request("$SRV.PING", "").at("name"), "roost")
	}
}
