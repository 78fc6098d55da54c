package e2e_test

import (
	"strings"
	"testing"
)

func TestTheCLISaysWhatToDoNext(t *testing.T) {
	s := serve(t)
	s.actor("broken", "", "false")
	contains(t, s.cli("actor", "call", "broken").err, "`roost actor describe broken -t default` shows its status")
	contains(t, s.cli("template", "create", "broken", "--", "true").err, "A template never changes")

	reader := []string{"ROOST_DATA_DIR=" + s.DataDir, "ROOST_TOKEN=" + strings.TrimSpace(s.cli("token", "create", "reader", "--read").out)}
	contains(t, s.run(reader, "", program("roost"), "actor", "list", "-t", "acme").err, "name the token's own with -t default")
	contains(t, s.run(reader, "", program("roost"), "actor", "resume", "broken").err, "a token that may do more")
	contains(t, s.run(reader, "", program("roost"), "status", "--wait", "1h").err, "PERMISSION_DENIED")
}

func TestEnvAndAWaitForStatusKeepToTheirDataDirectory(t *testing.T) {
	s := serve(t)
	const token = `it's $(text)`
	env := []string{"ROOST_DATA_DIR=" + s.DataDir, "ROOST_TOKEN=" + token, "NATS_CA=another"}
	shown := s.run(env, "", "sh", "-c", `eval "$("$0" env)" && echo "$NATS_URL|$ROOST_HTTP_URL|$NATS_TOKEN|${NATS_CA-none}"`, program("roost"))
	equal(t, shown, outcome{out: s.NATSURL + "|" + s.HTTPURL + "|" + token + "|none\n"})

	s.stop()
	for _, line := range []string{"env", "status --wait 100ms"} {
		got := s.cli(strings.Fields(line)...)
		equal(t, got.code, 1)
		contains(t, got.err, "no server is ready on "+s.DataDir)
	}
}
