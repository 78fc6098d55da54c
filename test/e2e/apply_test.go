package e2e_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// piped runs a command line with text on its standard input.
func (s *server) piped(input, line string, env ...string) outcome {
	return s.run(append(env, "ROOST_DATA_DIR="+s.DataDir), input, program("roost"), strings.Fields(line)...)
}

func (s *server) logPosition() string { return s.get("/v1/changes").at("position") }

func writeTree(t *testing.T, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for name, text := range files {
		must(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
		must(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	return dir
}

func shopDocument(kind, name, spec string) string {
	return fmt.Sprintf("kind: %s\nmetadata: {tenant: acme, name: %s, labels: {app: shop}}\nspec: %s\n---\n", kind, name, spec)
}

func TestApplyChecksAllBeforeItWritesAnything(t *testing.T) {
	s := serve(t)
	const tenant = "kind: Tenant\nmetadata: {name: acme}\nspec: {quotas: {actors: 2}}\n---\n"
	template := shopDocument("Template", "t", "{executable: {executablePath: sh, env: [{name: P, secret: pw}]}}")
	secret, actor := shopDocument("Secret", "pw", "{value: hunter2}"), shopDocument("Actor", "a", "{template: t}")
	good, before := actor+template+secret+tenant, s.logPosition()
	for faulty, want := range map[string]string{
		shopDocument("Actor", "b", "{template: u}"):                                               `stdin:19: spec.template: template "acme/u" does not exist`,
		shopDocument("Item", "i", "{pool: p}"):                                                    `stdin:19: spec.pool: pool "acme/p" does not exist`,
		shopDocument("ReplicaSet", "r", "{replicas: -1}"):                                         "stdin:19: spec.replicas: is -1",
		shopDocument("Executable", "e", "{executablePath: sh, env: [{name: P, secret: other}]}"):  `stdin:19: spec.env[0].secret: secret "acme/other" does not exist`,
		shopDocument("Actor", "b", "{template: t}") + shopDocument("Actor", "c", "{template: t}"): "stdin:21: RESOURCE_EXHAUSTED",
		shopDocument("Actor", "a", "{template: u}"):                                               "stdin:18: metadata.name: actor \"acme/a\" is described in another way at stdin:1",
		"kind: Pool\nmetadata: {name: p, tenant: nowhere}":                                        `stdin:18: metadata.tenant: tenant "nowhere" does not exist`,
		"kind: Worker\nmetadata: {name: w}":                                                       "only the server makes workers",
	} {
		got := s.piped(good+faulty, "apply -f -")
		equal(t, got.code, 1)
		contains(t, got.err, want, "Nothing was changed.")
	}
	equal(t, s.piped(good, "apply -f - --dry-run"), outcome{out: "tenant \"acme\" created (dry run)\nsecret \"acme/pw\" created (dry run)\ntemplate \"acme/t\" created (dry run)\nactor \"acme/a\" created (dry run)\n"})
	equal(t, s.piped(good, "diff -f -").code, 1)
	equal(t, s.piped("kind: 3", "diff -f -").code, 2)
	equal(t, s.logPosition(), before)

	dir := writeTree(t, map[string]string{"a.yml": actor + secret, "empty.yaml": "# later\n", "more/b.YAML": template + tenant, "notes.txt": "{", ".a.yaml": "{"})
	contains(t, s.cli("apply", "-f", dir).err, `tenant "acme" does not exist`)
	equal(t, strings.Count(s.cli("apply", "-Rf", dir).out, " created\n"), 4)
	equal(t, s.piped(good, "diff -f -"), outcome{})
	changed := s.piped(strings.NewReplacer("hunter2", "hunter3", "actors: 2", "actors: 3").Replace(good), "diff -f -")
	contains(t, changed.out, "--- live/tenant/acme\n+++ stdin:13\n", "-    actors: 2\n+    actors: 3\n", "--- live/acme/secret/pw\n")
	equal(t, strings.Contains(changed.out, "hunter"), false)

	// A tenant's token is held to its rights in a dry run too.
	token := "ROOST_TOKEN=" + strings.TrimSpace(s.cli("token", "create", "w", "--write", "-t", "acme").out)
	contains(t, s.piped(shopDocument("Executable", "e", "{executablePath: sh}"), "apply -f - --dry-run", token).err, "stdin:1: PERMISSION_DENIED", "not trusted")
	const steps = `{"steps":[{"tenant":"default","kind":"pool","verb":"create","request":{"metadata":{"name":"p"}}},
		{"tenant":"default","kind":"item","verb":"create","request":{"metadata":{"name":"i"},"spec":{"pool":"p"}}},{"kind":"operation","verb":"report"}]}`
	dryRun := s.request("roost.cmd._.commands.rehearse", steps)
	equal(t, dryRun.pick("outcomes.0.changes", "outcomes.1.changes", "outcomes.2.error.code"), "true true PERMISSION_DENIED")
	foreign := s.fetch(http.MethodPost, s.HTTPURL+"/v1/commands/_/commands/rehearse", steps, "Authorization", "Bearer "+strings.TrimPrefix(token, "ROOST_TOKEN="))
	equal(t, foreign.body.pick("outcomes.0.error.code", "outcomes.1.error.code"), "PERMISSION_DENIED PERMISSION_DENIED")
	equal(t, len(s.get("/v1/pools").each("spec")), 0)
}

func TestWhatIsPrintedAppliesAgain(t *testing.T) {
	s := serve(t)
	s.actorOf("a", "", spec("", program("guest")))
	for _, line := range []string{
		"actor resume a", "actor suspend a", "tag create v1 --actor a", "actor create b --template a --from-tag v1", "token create r --read",
		"exe create job -- true", "exers create web --replicas 2 -- sleep 600", "pool create p --items x,y", "application create app -c actor/a",
	} {
		s.succeeds(line)
	}
	equal(t, s.piped("v", "secret create s").code, 0)
	var all []string
	for kind := range strings.FieldsSeq("tenant operation worker token template actor snapshot tag secret executable replicaset pool item application") {
		list := s.cli(kind, "list", "-o", "yaml").out
		contains(t, list, "- kind: ")
		all = append(all, list, s.cli(kind, "get", doc(s.cli(kind, "list", "-o", "json").out).at("items.0.metadata.name"), "-o", "yaml").out)
	}
	got := s.piped(strings.Join(all, "---\n"), "apply -f -")
	equal(t, got, outcome{out: got.out})
	equal(t, strings.Count(got.out, " unchanged\n"), strings.Count(got.out, "\n"))
	equal(t, strings.Count(got.out, "\n"), strings.Count(strings.Join(all, ""), "\n  - kind: "))

	s.succeeds("exers scale web 0")
	s.succeeds("wait exers/web --for status.observedReplicas=0")
	await(t, "the replicas to go", func() bool { return len(s.get("/v1/executables").each("spec")) == 1 })
	equal(t, strings.Count(s.piped(all[18], "apply -f -").out, " skipped\n"), 2)
}

func TestPruneTakesOnlyWhatApplyCreated(t *testing.T) {
	s := serve(t)
	s.succeeds("tenant create acme")
	kept := shopDocument("Template", "kept", "{executable: {executablePath: sh}}") + shopDocument("Actor", "kept", "{template: kept}") +
		shopDocument("ReplicaSet", "web", "{template: {labels: {app: shop}, spec: {executablePath: sleep, args: [600]}}}")
	old := shopDocument("Template", "old", fmt.Sprintf("{executable: {executablePath: %q}}", program("guest"))) + shopDocument("Actor", "old", "{template: old}")
	apart := strings.Replace(shopDocument("Pool", "labelled", "{}"), "shop", "other", 1) + strings.Replace(shopDocument("Pool", "elsewhere", "{}"), "acme", "default", 1)
	equal(t, s.piped(kept+old+apart, "apply -f -").code, 0)
	for _, line := range []string{"actor resume old", "actor fork kept fork", "pool create manual -l app=shop"} {
		s.succeeds("-t acme " + line)
	}

	const prune = "apply -f - --prune -l app=shop"
	contains(t, s.piped(kept, "apply -f - --prune -l !trial").err, "--prune needs -l")
	contains(t, s.piped(kept, "apply -f - --prune -l app=other -y").err, `stdin:2: metadata.labels: do not match "app=other"`)
	contains(t, s.piped("items: []", prune+" -y").err, "--prune needs a document")
	needed := s.piped(shopDocument("Actor", "old", "{template: old}"), prune+" --dry-run")
	contains(t, needed.err, `not pruned yet: template "acme/old" is in use`, `not pruned yet: template "acme/kept" is in use`)
	equal(t, strings.Contains(needed.out, "template"), false)
	contains(t, s.piped(kept, prune+" --dry-run").out, `actor "acme/old" pruned (dry run)`)
	refused := s.piped(kept, prune)
	equal(t, refused.code, 2)
	contains(t, refused.err, "actor \"acme/old\" would be pruned\ntemplate \"acme/old\" would be pruned\n", "--yes", `apply did not create them: 1 actor in tenant "acme"`)
	equal(t, s.get("/v1/tenants/acme/actors/old").at("status.state"), "RUNNING")

	done := s.typed("y\n", "apply", "--prune", "-l", "app=shop", writeFile(t, "kept.yaml", kept))
	equal(t, done.code, 0)
	equal(t, strings.Count(done.out, "\" pruned"), 2)
	for path, want := range map[string]string{"actors": "fork kept", "templates": "kept", "pools": "labelled manual elsewhere"} {
		equal(t, strings.Join(s.get("/v1/"+path).each("metadata.name"), " "), want)
	}
}

func TestPruneLeavesTheTagThatAPoolNeeds(t *testing.T) {
	s := serve(t)
	s.actorOf("a", "", spec("", program("guest")))
	s.succeeds("actor resume a")
	snapshot := s.actorVerb("suspend", "a").at("actor.status.latestSnapshot")
	inDefault := strings.NewReplacer("acme", "default")
	tag := inDefault.Replace(shopDocument("Tag", "v1", "{scope: TENANT, snapshot: "+snapshot+"}"))
	pool := inDefault.Replace(shopDocument("Pool", "p", "{maxCount: 1, actors: {tag: {name: v1}}}"))
	equal(t, s.piped(pool+tag, "apply -f -"), outcome{out: "tag \"default/v1\" created\npool \"default/p\" created\n"})
	contains(t, s.piped(pool, "apply -f - --prune -l app=shop -y").err, `stdin:3: spec.actors.tag: tag "default/v1" would be pruned`, "Nothing was changed.")
	s.succeeds("tag get v1")
}

func TestPruneLeavesAPoolsSecretUntilItHasGone(t *testing.T) {
	s := serve(t)
	s.succeeds("tenant create acme")
	flag, raise := flagFile(t)
	cleaner := fmt.Sprintf("{executablePath: sh, args: [-c, %q], env: [{name: KEY, secret: key}]}", awaitFlag(flag))
	kept := shopDocument("Secret", "kept", "{value: v}")
	old := shopDocument("Secret", "key", "{value: v}") + shopDocument("Pool", "p", "{minCount: 1, maxCount: 1, cleaner: {executable: "+cleaner+"}}")
	equal(t, s.piped(kept+old, "apply -f -").err, "")
	await(t, "an item", func() bool { return len(s.get("/v1/items").each("spec")) == 1 })

	const prune = "apply -f - --prune -l app=shop -y"
	equal(t, s.piped(kept, prune), outcome{
		out: "secret \"acme/kept\" unchanged\npool \"acme/p\" pruned\n", err: "not pruned yet: secret \"acme/key\" is named by pool \"acme/p\"\n",
	})
	raise()
	s.succeeds("wait -t acme pool/p --for delete")
	contains(t, s.piped(kept, prune).out, `secret "acme/key" pruned`)
}

func TestApplyOfMoreThanACommandHolds(t *testing.T) {
	s := serve(t)
	s.template("t", "", spec("", "true"))
	var all strings.Builder
	for i := range 300 {
		fmt.Fprintf(&all, `{"kind":"Actor","metadata":{"name":"a%d","annotations":{"a":%q}},"spec":{"template":"t"}}`+"\n", i, strings.Repeat("x", 4000))
	}
	contains(t, s.piped(all.String()+`{"kind":"Actor","metadata":{"name":"z"},"spec":{"template":"u"}}`, "apply -f -").err, "stdin:301: spec.template")
	equal(t, len(s.get("/v1/actors").each("spec")), 0)
	equal(t, doc(s.piped(all.String(), "apply -f - -o json").out).pick("items.299.name", "items.299.outcome"), "a299 created")
	s.succeeds("wait tenant/default --for status.usage.actors=300 --timeout 0")
}

func TestApplyShipsCodeAndMovesActors(t *testing.T) {
	s := serve(t)
	dir := writeTree(t, map[string]string{"code/run.sh": "exec " + program("guest") + " one\n"})
	apply := func(version, quota string, flags ...string) outcome {
		text := "kind: Tenant\nmetadata: {name: acme}\nspec: {quotas: {snapshotBytes: " + quota + "}}\n---\n" +
			shopDocument("Template", version, "{code: {from: ./code}, executable: {executablePath: sh, args: [$ROOST_CODE_DIR/run.sh]}}") +
			shopDocument("Actor", "a", "{template: "+version+", env: [{name: V, value: "+version+"}]}") +
			shopDocument("Application", "shop", "{components: [{kind: actor, name: a}]}")
		must(t, os.WriteFile(filepath.Join(dir, "shop.yaml"), []byte(text), 0o600))
		return s.cli(append([]string{"apply", "-f", dir, "--prune", "-l", "app=shop", "-y"}, flags...)...)
	}
	before := s.logPosition()
	contains(t, apply("v1", "100").err, "shop.yaml:5: RESOURCE_EXHAUSTED")
	equal(t, apply("v1", "0", "--dry-run").code, 0)
	equal(t, s.logPosition(), before)
	equal(t, strings.Count(apply("v1", "0").out, " created\n"), 4)
	s.succeeds("wait -t acme application/shop --for ready")
	contains(t, s.succeeds("-t acme actor call a"), `"Args":["one"]`, `"V=v1"`)
	equal(t, s.cli("diff", "-f", dir), outcome{})

	must(t, os.WriteFile(filepath.Join(dir, "code/run.sh"), []byte("exec "+program("guest")+" two\n"), 0o600))
	contains(t, apply("v1", "0").err, "shop.yaml:7: spec.code.from: differs", "use a new name")
	moved := apply("v2", "0")
	contains(t, moved.out, "template \"acme/v2\" created\nactor \"acme/a\" updated\n")
	contains(t, moved.err, `not pruned yet: template "acme/v1"`)
	s.succeeds("-t acme actor restart a")
	contains(t, s.succeeds("-t acme actor call a"), `"Args":["two"]`, `"V=v2"`)
	contains(t, s.piped(shopDocument("Application", "b", "{core: none}"), "apply -f -").err, `stdin:3: spec.core: executable "acme/none" does not exist, so application "acme/b" will not be READY`)
}
