package e2e_test

import (
	"bytes"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// holders returns the files under a directory that have the text in them.
func holdersOf(t *testing.T, dir, text string) (names []string) {
	t.Helper()
	must(t, filepath.WalkDir(dir, func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			if content, _ := os.ReadFile(name); bytes.Contains(content, []byte(text)) {
				names = append(names, name)
			}
		}
		return nil
	}))
	return names
}

func TestSecretReachesProgramsAndNothingElse(t *testing.T) {
	s := serve(t, "--worker-label", "name=local")
	s.worker("far")
	const value, uses = "correct {{horse}} $battery", `"env":[{"name":"KEY","secret":"db.key"}],`
	env := []string{"ROOST_DATA_DIR=" + s.DataDir}
	equal(t, s.run(env, "\ufeff"+value+"\r\n", program("roost"), "secret", "create", "db.key"), outcome{0, "secret \"default/db.key\" created\n", ""})

	s.actorOf("a", "", spec(uses, program("guest")))
	for _, worker := range []string{"local", "far"} {
		s.pin("a", worker)
		contains(t, s.route("a", "/").body.at("Env"), `"KEY=`+value+`"`)
		s.reach("suspend", "a")
		equal(t, s.cli("run", "--secret", "KEY=db.key", "--worker-selector", "name=far", "--", "sh", "-c", `test "${#KEY}" = 26`).code, 0)
	}
	s.execute("job", shell(uses+probes(`{"name":"p","executableProbe":{"executableTemplate":`+shell("", `echo "bad $KEY"; exit 1`)+`}}`), "sleep 600"))
	contains(t, string(s.awaitRun("job", "healthProbeResults", "bad [secret]")), `{"name":"KEY","secret":true}`)
	s.actorOf("leaky", "", shell(uses, `echo "bad $KEY"; exit 1`))
	contains(t, s.actorVerb("resume", "leaky").at("error.message"), "bad [secret]")
	s.do("default.pool.create", `{"metadata":{"name":"p"},"spec":{"minCount":1,"maxCount":1,"initialPhase":"dirty","janitor":{"executable":`+shell(uses, `echo "bad $KEY" >&2; exit 1`)+`}}}`)
	await(t, "the janitor to fail", func() bool { return strings.Contains(string(s.get("/v1/tenants/default/pools/p")), "bad [secret]") })

	// A retry is known as one, and so is another value under its id.
	update := func(to string) doc {
		return s.api(http.MethodPost, "/v1/commands/default/secret/update", `{"name":"db.key","spec":{"value":"`+to+`"}}`, "Roost-Command-Id", "once").body
	}
	equal(t, update("second value"), update("second value"))
	equal(t, update("third value").at("error.code"), "INVALID_ARGUMENT")
	contains(t, s.route("a", "/").body.at("Env"), "KEY=second value")

	seen := s.Log() + string(s.get("/v1/changes?after=0")+s.get("/v1/secrets")+s.get("/v1/tenants/default/secrets/db.key/history")) + s.cli("secret", "get", "db.key", "-o", "yaml").out
	s.stop()
	for _, text := range []string{"horse", "second value"} {
		equal(t, strings.Contains(seen, text), false)
		equal(t, len(holdersOf(t, filepath.Join(s.DataDir, "nats"), text))+len(holdersOf(t, filepath.Join(s.DataDir, "views"), text)), 0)
	}
	equal(t, len(holdersOf(t, filepath.Join(s.DataDir, "nats"), "bad [secret]")) > 0, true)

	must(t, os.RemoveAll(filepath.Join(s.DataDir, "keys")))
	s.start()
	contains(t, s.execute("keyless", shell(uses, "true")).pick("state", "message"), "FAILED_TO_START", "no longer has the key")
	s.do("default.secret.update", `{"name":"db.key","spec":{"value":"anew"}}`)
	// On the other worker, which also has to rejoin before it can stop cleanly.
	equal(t, s.output("rekeyed", shell(uses+`"workerSelector":{"matchLabels":{"name":"far"}},`, `printf %s "$KEY"`)), "anew")
}

func TestSecretsAreTheTenantsOwn(t *testing.T) {
	s := serve(t)
	s.tenant("other", "")
	s.do("default.secret.create", `{"metadata":{"name":"key"},"spec":{"value":"the owner's"}}`)
	s.template("t", `"scope":"PUBLISHED",`, spec(`"env":[{"name":"KEY","secret":"key"}],`, program("guest")))
	s.do("other.actor.create", createBody("a", "default/t"))
	contains(t, s.request("roost.cmd.other.actor.resume", `{"name":"a","wait":"80s"}`).at("error.message"), `secret "other/key" does not exist`)

	// A sealed value is of no use to another tenant.
	sealed := s.get("/v1/tenants/default/secrets/key").at("sealed")
	s.do("other.secret.create", `{"metadata":{"name":"key"},"spec":{"value":"its own"},"sealed":`+sealed+`}`)
	contains(t, s.fetch(http.MethodGet, s.RouterURL, "", "Roost-Actor", "other/a").body.at("Env"), "KEY=its own")
	for body, path := range map[string]string{`"spec":{}`: "spec.value", `"spec":{"value":"a\u0000"}`: "spec.value", `"sealed":` + sealed: "spec.value"} {
		equal(t, s.request("roost.cmd.other.secret.create", `{"metadata":{"name":"bad"},`+body+`}`).at("error.fields.0.path"), path)
	}
}

func TestDeletionErasesTheKeyAndWorkersCaches(t *testing.T) {
	s := serveWorkers(t)
	present, away := s.worker("present"), s.worker("away")
	for _, tenant := range []string{"gone", "kept"} {
		s.tenant(tenant, "")
		s.do(tenant+".secret.create", `{"metadata":{"name":"key"},"spec":{"value":"x"}}`)
		s.do(tenant+".template.create", `{"metadata":{"name":"t"},"spec":{"executable":`+spec("", program("guest"))+`}}`)
		for _, name := range []string{"present", "away"} {
			s.do(tenant+".actor.create", `{"metadata":{"name":"`+name+`"},"spec":{"template":"t","workerSelector":{"matchLabels":{"name":"`+name+`"}}}}`)
			s.do(tenant+".actor.resume", `{"name":"`+name+`","wait":"80s"}`)
			s.do(tenant+".actor.suspend", `{"name":"`+name+`","wait":"80s"}`)
		}
	}
	kept := s.get("/v1/tenants/kept").at("metadata.uid")
	onlyKept := func(files []string) bool { return len(files) == 1 && strings.Contains(files[0], kept) }
	must(t, away.Stop())
	s.do("_.tenant.delete", `{"name":"gone","cascade":true,"wait":"80s"}`)
	await(t, "the key and the cache to be erased", func() bool { return onlyKept(s.files("keys/*")) && onlyKept(present.files("cache/*")) })
	equal(t, s.get("/v1/tenants/gone/secrets").at("items"), "[]")
	equal(t, len(away.files("cache/*")), 2)
	away.start()
	await(t, "the other cache to be erased", func() bool { return onlyKept(away.files("cache/*")) })
}
