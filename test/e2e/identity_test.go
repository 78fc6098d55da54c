package e2e_test

import (
	"net/http"
	"testing"
)

func TestTheSigningKeyOutlastsTheEraserAndARestore(t *testing.T) {
	publicKeys := func(s *server) doc { return s.fetch(http.MethodGet, s.HTTPURL+"/.well-known/jwks.json", "").body }
	s := serve(t)
	keys := publicKeys(s)
	equal(t, keys.at("keys.0.alg"), "ES256")
	s.tenant("brief", "")
	s.do("brief.secret.create", `{"metadata":{"name":"key"},"spec":{"value":"sesame"}}`)
	own := "keys/" + s.get("/v1/tenants/brief").at("metadata.uid") + ".key"
	equal(t, len(s.files(own)), 1)
	s.do("_.tenant.delete", `{"name":"brief","cascade":true,"wait":"80s"}`)
	await(t, "the tenant's key to be erased", func() bool { return len(s.files(own)) == 0 })

	restored := newServer(t)
	restored.restore(s.backup())
	restored.start()
	equal(t, publicKeys(restored), keys)
}
