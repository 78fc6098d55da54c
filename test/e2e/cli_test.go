package e2e_test

import (
	"bufio"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/roost/roost/test/internal/harness"
)

func TestTheCLIThroughEachEndpoint(t *testing.T) {
	s := serve(t)
	for tenant, env := range map[string][]string{
		"local": {"ROOST_DATA_DIR=" + s.DataDir},
		"nats":  {"ROOST_NATS_URL=" + s.NATSURL, "ROOST_ROUTER_URL=" + s.RouterURL, "ROOST_TOKEN=" + s.Token},
		"http":  {"ROOST_HTTP_URL=" + s.HTTPURL, "ROOST_ROUTER_URL=" + s.RouterURL, "ROOST_TOKEN=" + s.Token + "\r"},
	} {
		roost := func(line string) string {
			t.Helper()
			result := s.run(env, "", program("roost"), append([]string{"-t", tenant}, strings.Fields(line)...)...)
			return result.out + result.err
		}
		equal(t, roost("tenant create "+tenant), `tenant "`+tenant+"\" created, READY\n")
		contains(t, roost("template create t -e A=b=c --suspend-after 1h -- "+program("guest")+" word"), "created")
		contains(t, roost("actor create a --template t -l team=ml"), "created, SUSPENDED")
		equal(t, doc(roost("actor resume a -o json")).at("resumed"), "true")
		contains(t, roost("actor call a /path -d body"), `"URI":"/path"`, `"A=b=c"`, `"Args":["word"]`)
		contains(t, roost("actor ls --state running -l team=ml"), "NAME  STATE", "a     RUNNING")
		contains(t, roost("actor delete a -y"), "FAILED_PRECONDITION", "force")
		contains(t, roost("actor suspend a"), "is SUSPENDED")
		equal(t, len(doc(roost("snapshot list -l actor=a -o json")).each("metadata")), 1)
		contains(t, roost("template get t -o yaml"), "kind: Template\n", "suspendAfter: 3600s")
		contains(t, roost("actor rm a -y"), "deleted")
		contains(t, roost("actor history a"), "ActorSuspended", "ActorDeleted")
		contains(t, roost("actor get a"), "NOT_FOUND")
		contains(t, roost("actor call a"), "NOT_FOUND")
		contains(t, roost("actor list"), "No actors")
	}
}

func TestCLIFaults(t *testing.T) {
	s := serve(t)
	for line, want := range map[string]outcome{
		"actr list":                   {code: 2, err: `did you mean "actor"?`},
		"actor resum a":               {code: 2, err: `did you mean "resume"?`},
		"actor get":                   {code: 2, err: "a NAME is required"},
		"actor list -o xml":           {code: 2, err: "must be table, json or yaml"},
		"template create t":           {code: 2, err: "then -- and the program"},
		"serve --queue-length 0":      {code: 2, err: "--queue-length: must be more than 0"},
		"serve --http-addr 7070":      {code: 2, err: "is not host:port"},
		"actor create a":              {code: 1, err: "spec.template: is required"},
		"actor list -t default.actor": {code: 1, err: `tenant: "default.actor" must be`},
		"apply -f /no/such/file":      {code: 1, err: "no such file"},
	} {
		got := s.cli(strings.Fields(line)...)
		equal(t, got.code, want.code)
		contains(t, got.err, want.err)
	}
	contains(t, s.run([]string{"ROOST_SLOTS=many", "ROOST_DATA_DIR=" + s.DataDir}, "", program("roost"), "serve").err, "ROOST_SLOTS")
	for _, url := range []string{"ROOST_NATS_URL=" + s.NATSURL, "ROOST_HTTP_URL=" + s.HTTPURL} {
		contains(t, s.run([]string{url, "ROOST_TOKEN=wrong"}, "", program("roost"), "tenant", "list").err, "UNAUTHENTICATED")
	}
	s.stop()
	contains(t, s.run([]string{"ROOST_NATS_URL=" + s.NATSURL, "ROOST_TOKEN=x"}, "", program("roost"), "tenant", "list").err, "is `roost serve` running?")
}

func TestApply(t *testing.T) {
	s := serve(t)
	apply := func(text string) outcome {
		return s.run([]string{"ROOST_DATA_DIR=" + s.DataDir}, text, program("roost"), "apply", "-f", "-")
	}
	const actor, template, tenant = "kind: Actor\nmetadata: {tenant: acme, name: a, labels: {v: 1.10}}\nspec: {template: t}\n---\n",
		"kind: Template\nmetadata: {tenant: acme, name: t}\nspec: {executable: {executablePath: sh, args: ['null', '~', '1']}}\n---\n",
		"kind: Tenant\nmetadata: {name: acme}\n"

	equal(t, apply(tenant+"---\nkind: Actor\nspce: {}\n"), outcome{code: 1, err: "roost: stdin:5: spce: unknown field; did you mean \"spec\"?\n"})
	equal(t, len(s.get("/v1/tenants").each("metadata")), 1)

	const report = "tenant \"acme\" created\ntemplate \"acme/t\" created\nactor \"acme/a\" created\n"
	equal(t, apply(actor+template+tenant), outcome{out: report})
	printed := strings.Join([]string{
		s.cli("tenant", "get", "acme", "-o", "yaml").out,
		s.cli("template", "get", "t", "-t", "acme", "-o", "yaml").out,
		s.cli("actor", "get", "a", "-t", "acme", "-o", "yaml").out,
	}, "---\n")
	equal(t, apply(printed), outcome{out: strings.ReplaceAll(report, "created", "unchanged")})

	contains(t, apply(strings.Replace(template, "sh,", "bash,", 1)).err, `stdin:3: spec.executable.executablePath: differs from that of template "acme/t"`)
	contains(t, apply(strings.Replace(actor, "name: a", "name: A", 1)).err, `stdin:2: metadata.name: "A" must be`)
}

func TestTheCLIWatchesUntilInterrupted(t *testing.T) {
	s := serve(t)
	watch := exec.CommandContext(t.Context(), program("roost"), "template", "watch", "--after", "0", "-o", "json")
	watch.Env = harness.Environment("ROOST_DATA_DIR=" + s.DataDir)
	output, err := watch.StdoutPipe()
	must(t, err)
	must(t, watch.Start())
	s.template("t", "", spec("", "true"))
	line, err := bufio.NewReader(output).ReadString('\n')
	must(t, err)
	equal(t, doc(line).at("object.spec.executable.executablePath"), "true")
	must(t, watch.Process.Signal(os.Interrupt))
	must(t, watch.Wait())
}
