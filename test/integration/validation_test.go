package integration_test

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"testing"

	"github.com/roost/roost/proto/codec"
	v1 "github.com/roost/roost/proto/roost/v1"
)

// refusesField sends a command that must be refused for exactly one field, and returns the message.
func (b *fixture) refusesField(subject, body, path string) string {
	b.t.Helper()
	text := b.request(subject, "", body)()
	var reply v1.ErrorReply
	must(b.t, codec.UnmarshalReply([]byte(text), &reply))
	refusal := reply.GetError()
	if fields := refusal.GetFields(); refusal.GetCode() != v1.Error_INVALID_ARGUMENT || len(fields) != 1 || fields[0].GetPath() != path {
		b.t.Fatalf("%.300s is not refused for %s alone: %.300s", body, path, text)
	}
	return refusal.GetMessage()
}

func TestTenantSpecsAreChecked(t *testing.T) {
	b := readyFixture(t)
	for _, c := range []struct{ spec, field, words string }{
		{`"resources":{},"sharedResources":{}`, "spec.sharedResources", "cannot be given beside spec.resources"},
		{`"sharedResources":{},"serverlessResources":{"sharedTenant":"h"}`, "spec.serverlessResources", "one kind"},
		{`"path":"/Root2/x"`, "spec.path", "outside its domain"},
		{`"domain":"Other","path":"/Root/x"`, "spec.path", `must start with "/Other/"`},
		{`"path":"/Root/../x"`, "spec.path", "each segment"},
		{`"domain":"a/b"`, "spec.domain", "letters and digits"},
		{`"serverlessResources":{"sharedTenant":"acme"}`, "spec.serverlessResources.sharedTenant", "only a shared tenant can be a host"},
		{`"serverlessResources":{"sharedTenant":"x"}`, "spec.serverlessResources.sharedTenant", "its own host"},
		{`"serverlessResources":{}`, "spec.serverlessResources.sharedTenant", "required"},
		{`"resources":{"storageUnits":[{"unitKind":"ssd"}]}`, "spec.resources.storageUnits[0].count", "from 1"},
		{`"quotas":{"snapshotBytes":"lots"}`, "spec.quotas.snapshotBytes", "a size"},
		{`"provisioner":"lokal"`, "spec.provisioner", `did you mean "local"?`},
	} {
		message := b.refusesField("_.tenant.create", `{"metadata":{"name":"x"},"spec":{`+c.spec+`}}`, c.field)
		if !strings.Contains(message, c.words) {
			t.Errorf("%s: %q is not in %q", c.spec, c.words, message)
		}
	}
}

func TestTokenSpecsAreChecked(t *testing.T) {
	b := readyFixture(t)
	hash := fmt.Sprintf(`"hash":"sha256:%x"`, sha256.Sum256([]byte("x")))
	for fields, path := range map[string]string{
		`"scope":"READ","tenant":"acme","hash":"the token itself"`: "spec.hash",
		hash + `,"tenant":"acme"`:                                  "spec.scope",
		hash + `,"scope":"WRITE"`:                                  "spec.tenant",
		hash + `,"scope":"WRITE","tenant":"acme","names":["a"]`:    "spec.names",
		hash + `,"scope":"CALL","tenant":"acme"`:                   "spec.names",
		hash + `,"scope":"LEASE","tenant":"acme","names":["A b*"]`: "spec.names[0]",
		hash + `,"scope":"WORKER","tenant":"acme","names":["w"]`:   "spec.tenant",
		hash + `,"scope":"READ","tenant":"acme","ttl":"-1s"`:       "spec.ttl",
	} {
		message := b.refusesField("_.token.create", `{"metadata":{"name":"t"},"spec":{`+fields+`}}`, path)
		if strings.Contains(message, `the token itself"`) {
			t.Errorf("the refusal quotes what may be a token: %s", message)
		}
	}
	b.do("_.token.create", `{"metadata":{"name":"t"},"spec":{`+hash+`,"scope":"READ","tenant":"acme"}}`)
	twin := b.request("_.token.create", "", `{"metadata":{"name":"twin"},"spec":{`+hash+`,"scope":"WRITE","tenant":"acme"}}`)()
	if !strings.Contains(twin, "has that hash already") {
		t.Errorf("a second token with the same hash gets %s", twin)
	}
}

func TestSandboxSpecsAreChecked(t *testing.T) {
	b := readyFixture(t)
	const sandbox = `"executable":{"executablePath":"x","executionType":"SANDBOX",`
	for fields, path := range map[string]string{
		`"executable":{"executablePath":"x","sandbox":{"image":"a"}}`:                    "spec.executable.sandbox",
		`"executable":{"executablePath":"x"},"snapshots":{"noGolden":true}`:              "spec.snapshots",
		`"resources":{"limits":{"disk":"1Gi"}},` + `"executable":{"executablePath":"x"}`: "spec.resources.limits",
		`"executable":{"executionType":"SANDBOX"}`:                                       "spec.executable.executablePath",
		sandbox + `"sandbox":{"image":"Not An Image"}}`:                                  "spec.executable.sandbox.image",
		sandbox + `"sandbox":{"image":"oci:relative"}}`:                                  "spec.executable.sandbox.image",
		sandbox + `"sandbox":{"image":"tar:/a","rootDirectory":"/b"}}`:                   "spec.executable.sandbox.rootDirectory",
		sandbox + `"sandbox":{"mounts":[{"hostPath":"/a","path":"/x/../data"}]}}`:        "spec.executable.sandbox.mounts[0].path",
		sandbox + `"sandbox":{"outbound":{"allow":["example.com"]}}}`:                    "spec.executable.sandbox.outbound.allow[0]",
		sandbox + `"sandbox":{"limits":{"memory":"1Gi"}}}`:                               "spec.executable.sandbox.limits",
		sandbox + `"envFiles":[".env"]}`:                                                 "spec.executable.envFiles[0]",
		sandbox + `"ports":[{"name":"a","protocol":"UDP"}]}`:                             "spec.executable.ports[0].protocol",
		`"resources":{"limits":{"memory":"512"}},` + sandbox + `"args":[]}`:              "spec.resources.limits.memory",
		`"snapshots":{"onPause":"DATA","onSuspend":"FULL"},` + sandbox + `"args":[]}`:    "spec.snapshots.onSuspend",
	} {
		b.refusesField("acme.template.create", `{"metadata":{"name":"box"},"spec":{`+fields+`}}`, path)
	}
}

func TestAnnotationsAreLimitedTo256KiB(t *testing.T) {
	b := readyFixture(t)
	const program = `{"executablePath":"true"}`
	for subject, spec := range map[string]string{"acme.executable.create": program, "acme.replicaset.create": `{"template":{"spec":` + program + `}}`} {
		withAnnotations := func(size int) string {
			return fmt.Sprintf(`{"metadata":{"name":"a%d","annotations":{"k":%q}},"spec":%s}`, size, strings.Repeat("v", size-1), spec)
		}
		b.do(subject, withAnnotations(256<<10))
		b.refusesField(subject, withAnnotations(256<<10+1), "metadata.annotations")
	}
}
