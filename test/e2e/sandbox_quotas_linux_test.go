package e2e_test

import (
	"strings"
	"testing"
)

func TestGoldenSnapshotsAndQuotas(t *testing.T) {
	s := serveSandboxes(t)
	s.succeeds("tenant update default --max-actors 1")
	s.prepared("first", golden, guestBox())

	s.do("default.template.create", `{"metadata":{"name":"slow"},"spec":{"snapshots":{"golden":true,"warmUp":"10m"},"executable":`+guestBox()+`}}`)
	await(t, "its actor", func() bool { return len(s.get("/v1/tenants/default/actors").each("metadata.name")) > 0 })
	s.do("default.actor.create", createBody("a", "first"))
	equal(t, s.tenantStatus("default").at("usage.actors"), "1")

	s.succeeds("tenant update default --max-snapshot-bytes 1Ki")
	s.do("default.template.create", `{"metadata":{"name":"late"},"spec":{`+golden+`"executable":`+guestBox()+`}}`)
	await(t, "the quota to be named", func() bool {
		return strings.Contains(s.get("/v1/tenants/default/templates/late").at("status.message"), "quota snapshotBytes: the limit is 1024")
	})
}
