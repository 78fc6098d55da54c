package e2e_test

import (
	"net/http"
	"strings"
	"testing"
)

func TestASecretInUseIsNotDeleted(t *testing.T) {
	s := serve(t)
	equal(t, s.piped("value", "secret create key").code, 0)
	s.template("plain", "", spec("", program("roost-counter")))
	for _, line := range []string{
		"actor create a --template plain --secret K=key", "template create t --secret K=key -- true", "exe create e --secret K=key -- sleep 600",
		"replicaset create r --replicas 2 --secret K=key -- sleep 600", "pool create p --secret K=key -- true",
		"run --secret K=key -- true", // a run that has ended needs it no more
	} {
		s.succeeds(line)
	}
	refusal := s.cli("secret", "delete", "key", "-y")
	equal(t, refusal.code, 1)
	contains(t, refusal.err, `secret "default/key" is in use by actor "default/a", template "default/t", executable "default/e", replicaset "default/r", pool "default/p";`)
	equal(t, s.route("a", "/").status, http.StatusOK)

	s.succeeds("actor create b --template plain --secret K=key")
	contains(t, s.cli("secret", "delete", "key", "-y").err, "and 1 more")
	s.succeedTogether("actor update a --remove-env K", "actor delete b -y", "template delete t -y", "exe stop e", "replicaset delete r -y", "pool delete p -y")
	s.succeeds("secret delete key -y")
}

func TestASecretInUseGoesByForceOrWithItsTenant(t *testing.T) {
	s := serve(t)
	s.tenant("acme", "")
	s.succeeds("-t acme template create t --secret K=leaked --secret L=kept -- true")
	for _, name := range []string{"leaked", "kept"} {
		equal(t, s.piped("value", "-t acme secret create "+name).code, 0)
	}
	s.succeeds("-t acme secret delete leaked --force -y")
	s.succeeds("tenant delete acme --cascade -y")
	equal(t, len(s.get("/v1/secrets").each("metadata.name")), 0)
}

func TestPruneTakesASecretOnlyWithItsUsers(t *testing.T) {
	s := serve(t)
	s.tenant("acme", "")
	const (
		uses  = "env: [{name: K, secret: key}]"
		sleep = "{executablePath: sleep, args: ['600'], " + uses + "}"
		prune = "apply -f - --prune -l app=shop -y"
	)
	kept := shopDocument("Template", "plain", "{executable: {executablePath: sh}}")
	old := shopDocument("Secret", "key", "{value: v}") + shopDocument("Template", "t", "{executable: "+sleep+"}") + shopDocument("Actor", "a", "{template: t, "+uses+"}") +
		shopDocument("Executable", "e", sleep) + shopDocument("ReplicaSet", "r", "{replicas: 2, template: {spec: "+sleep+"}}")
	equal(t, s.piped(kept+old, "apply -f -").err, "")
	s.succeeds("-t acme actor create by-hand --template plain --secret K=key")

	refusal := s.piped(kept, prune)
	equal(t, refusal.code, 1)
	contains(t, refusal.err, `secret "acme/key" is in use by actor "acme/by-hand";`, "Nothing was changed")

	s.succeeds("-t acme actor delete by-hand -y")
	pruned := s.piped(kept, prune)
	equal(t, pruned.err, "")
	equal(t, strings.Count(pruned.out, " pruned\n"), 5)
}
