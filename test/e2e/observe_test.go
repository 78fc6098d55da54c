package e2e_test

import (
	"bufio"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/creack/pty"

	"github.com/roost/roost/test/internal/harness"
)

// following is a command that goes on printing.
type following struct {
	t     *testing.T
	cmd   *exec.Cmd
	lines *bufio.Reader
}

func (s *server) following(line string, env ...string) following {
	s.t.Helper()
	cmd := exec.CommandContext(s.t.Context(), program("roost"), strings.Fields(line)...)
	cmd.Env = harness.Environment(append(env, "ROOST_DATA_DIR="+s.DataDir)...)
	output, err := cmd.StdoutPipe()
	must(s.t, err)
	must(s.t, cmd.Start())
	return following{s.t, cmd, bufio.NewReader(output)}
}

func (f following) next(parts ...string) {
	f.t.Helper()
	line, err := f.lines.ReadString('\n')
	must(f.t, err)
	contains(f.t, line, parts...)
}

func (f following) interrupt() {
	f.t.Helper()
	must(f.t, f.cmd.Process.Signal(os.Interrupt))
	must(f.t, f.cmd.Wait())
}

func TestWait(t *testing.T) {
	s := serve(t)
	flag, raise := flagFile(t)
	equal(t, s.cli("exe", "create", "job", "--", "sh", "-c", `until [ -e "$0" ]; do sleep 0.02; done; exit 3`, flag).code, 0)
	for line, want := range map[string]outcome{
		"wait exe/job --for running,finished":                 {out: `executable "default/job" is RUNNING`},
		"exe wait job --for healthy":                          {out: "is RUNNING"},
		"wait tenant default --for condition=paused=false":    {out: "is READY"},
		"wait actor/none --for delete":                        {out: "does not exist"},
		"wait exe/job --for status.exitCode=0 --timeout 50ms": {code: 3, err: "is RUNNING; it has not met"},
		"wait actor/none --for running":                       {code: 1, err: "`roost actor list -t default` shows"},
		"wait exe/job --for ready":                            {code: 2, err: "must be one of PENDING"},
		"wait exe/job --for status.exitcod=0":                 {code: 2, err: `did you mean "exitCode"?`},
		"wait job --for running":                              {code: 2, err: "unknown kind"},
	} {
		got := s.piped("", line)
		equal(t, got.code, want.code)
		contains(t, got.out, want.out)
		contains(t, got.err, want.err)
	}

	// On a terminal it says how things stand, which also shows that it has begun.
	cmd := exec.CommandContext(t.Context(), program("roost"), "wait", "exe/job", "--for", "status.exitCode=3", "--timeout", "80s")
	cmd.Env = harness.Environment("ROOST_DATA_DIR=" + s.DataDir)
	terminal, err := pty.Start(cmd)
	must(t, err)
	defer func() { must(t, terminal.Close()) }()
	shown := following{t, cmd, bufio.NewReader(terminal)}
	shown.next(`s] executable "default/job" is RUNNING`)
	raise()
	rest, _ := io.ReadAll(shown.lines) // a terminal ends with an error
	must(t, cmd.Wait())
	contains(t, string(rest), "is FINISHED")
	contains(t, s.piped("", "wait exe/job --for running --timeout 1h").err, "that is final")
}

func TestDescribeEventsAndWatch(t *testing.T) {
	s := serve(t)
	s.succeeds("pool create p --items x")
	listed := s.following("item list -w --state available")
	listed.next("NAME")
	listed.next("x ", "AVAILABLE")
	events := s.following("events -f -n 1", "ROOST_NATS_URL="+s.NATSURL, "ROOST_TOKEN="+s.Token)
	events.next("POSITION")
	events.next("item/x", "ItemCreated")
	one := s.following("item get x -w -o json")
	one.next(`"AVAILABLE"`)

	const owner = "evil\x1b[2J\u202e\u009b\nroost: forged"
	equal(t, s.cli("item", "acquire", "x", "--owner", owner).code, 0)
	listed.next("LEASED", `evil\x1b[2J\u202e\u009b\nroost: forged`)
	events.next("item/x", `evil\u001b[2J\u202e\u009b\n`)
	one.next(`evil\u001b[2J\u202e\u009b\n`)
	for _, line := range []string{"item describe x", "item get x -o yaml", "item get x -o json", "item history x", "events item/x", "events -A -o yaml", "item acquire x --owner me"} {
		got := s.piped("", line)
		if text := got.out + got.err; strings.ContainsAny(text, "\x1b\u202e\u009b") || strings.Contains(text, "\nroost: forged") || !strings.Contains(text, "evil") {
			t.Errorf("%s printed %q", line, text)
		}
	}
	s.succeeds("item create y --pool p")
	listed.next("y ", "AVAILABLE")
	s.succeeds("item delete y -y")
	listed.next(`item "default/y" deleted`)
	for _, f := range []following{listed, events, one} {
		f.interrupt()
	}

	described := s.cli("describe", "tenant/default", "-n", "1").out
	contains(t, described, "State:    READY\n", "Conditions:\n", "Provisioned  TRUE", "Events:\n", "TenantProvisioned")
	equal(t, strings.Contains(described, "TenantCreated"), false)
	contains(t, s.cli("events", "tenants").out, "TenantCreated", "TenantProvisioned")
}

func TestContextsAndCompletion(t *testing.T) {
	s := serve(t)
	s.succeeds("tenant create acme")
	s.succeeds("pool create alpha -t acme")
	s.succeeds("pool create beta -t acme")
	config := t.TempDir()
	roost := func(input, line string, env ...string) outcome {
		// Without a context it finds nothing, and so asks no default address.
		return s.run(append(env, "ROOST_CONFIG_DIR="+config, "XDG_STATE_HOME="+config), input, program("roost"), strings.Fields(line)...)
	}
	equal(t, roost(s.Token+"\r\n", "context create prod --token-stdin -t acme --http-url "+s.HTTPURL).code, 0)
	file := filepath.Join(config, "contexts", "prod.yaml")
	info, err := os.Stat(file)
	must(t, err)
	equal(t, info.Mode().Perm(), 0o600)
	contains(t, roost("", "context create prod --http-url "+s.HTTPURL).err, "already exists")
	contains(t, roost("", "context create ../x --http-url "+s.HTTPURL).err, "a context's name")
	contains(t, roost("", "pool list").err, "no token is in")
	contains(t, roost("", "pool list --context prd").err, `did you mean "prod"?`)
	contains(t, roost("", "pool list --context prod", "ROOST_NATS_URL="+s.NATSURL, "ROOST_TOKEN=another-servers").out, "alpha")

	equal(t, roost("", "context use prod").code, 0)
	contains(t, roost("", "pool list").out, "alpha")
	contains(t, roost("", "pool list", "ROOST_TOKEN=wrong").err, "UNAUTHENTICATED", `context "prod"`)
	contains(t, roost("", "pool list", "ROOST_DATA_DIR="+s.DataDir).err, `No pools in tenant "default"`)
	listed := roost("", "context list -o json").out
	equal(t, doc(listed).pick("items.0.name", "items.0.current"), "prod yes")
	equal(t, strings.Contains(listed, s.Token), false)

	for line, want := range map[string]string{
		"pool delete b": "beta", "describe pool/a": "pool/alpha", "wait pools a": "alpha", "pool get -t default a": "", "item list --pool a": "alpha",
		"pool list -t a": "acme", "context use p": "prod", "pool list --state a": "active deleting",
	} {
		offered, _, _ := strings.Cut(roost("", "__complete "+line).out, ":")
		equal(t, strings.Join(strings.Fields(offered), " "), want)
	}

	must(t, os.WriteFile(file, []byte("\ufeff# by hand\r\nhttp_url: "+s.HTTPURL+"\r\ntokenFile: ../token\r\ntenant: acme\r\n"), 0o600))
	must(t, os.WriteFile(filepath.Join(config, "token"), []byte(s.Token+"\n"), 0o600))
	contains(t, roost("", "pool list").out, "alpha")
	must(t, os.WriteFile(file, []byte("dataDir: x\ntokn: y\n"), 0o600))
	contains(t, roost("", "pool list").err, `prod.yaml:2: tokn: unknown field; did you mean "token"?`)
	equal(t, roost("", "context delete prod -y").code, 0)
	contains(t, roost("", "pool list").err, `there is no context "prod"`, "use --none")
}
