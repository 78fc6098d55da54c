package e2e_test

import (
	"fmt"
	"io"
	"log"
	"math"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	oci "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/roost/roost/test/internal/harness"
)

// pullHub is a registry that takes any user with the password s3cret.
type pullHub struct {
	t    *testing.T
	addr string
	// requests counts all, and byOperator those of the user "operator". The next outages requests for a blob fail.
	requests, byOperator, outages atomic.Int32
}

func newPullHub(t *testing.T) *pullHub {
	hub, store := &pullHub{t: t}, registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		hub.requests.Add(1)
		user, password, _ := r.BasicAuth()
		if user == "operator" {
			hub.byOperator.Add(1)
		}
		switch {
		case password != "s3cret":
			w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
			w.WriteHeader(http.StatusUnauthorized)
		case strings.Contains(r.URL.Path, "/blobs/") && hub.outages.Add(-1) >= 0:
			w.WriteHeader(http.StatusServiceUnavailable)
		default:
			store.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(server.Close)
	hub.addr = harness.Addr(server.URL)
	return hub
}

func (h *pullHub) push(repository string, image oci.Image) (reference string) {
	h.t.Helper()
	tag, err := name.NewTag(h.addr + "/" + repository)
	must(h.t, err)
	must(h.t, remote.Write(tag, image, remote.WithAuth(&authn.Basic{Username: "pusher", Password: "s3cret"})))
	return h.addr + "/" + repository
}

func (h *pullHub) operatorsFile() string {
	return writeFile(h.t, "auth.json", fmt.Sprintf(`{"auths":{%q:{"username":"operator","password":"s3cret"}}}`, h.addr))
}

// pullFails takes a run whose program must never start.
func pullFails(u user, line string, words ...string) {
	u.s.t.Helper()
	result := u.try(strings.Fields(line)...)
	equal(u.s.t, result.code, 127)
	contains(u.s.t, result.err, words...)
}

func TestATenantPullsWithItsOwnCredentialsAndWithinItsQuota(t *testing.T) {
	gvisor, hub := runsc(t), newPullHub(t)
	s := serveWorkers(t, "--registry-auth", hub.operatorsFile(), "--tenant-registries", hub.addr)
	w := s.worker("east", "--runsc", gvisor, "--registry-auth", hub.operatorsFile())
	image := guestImage(t, "first")
	reference := hub.push("team/guest", image)
	acme := s.user("acme")

	// The admin's template has the operator's credentials, in any tenant, and brings the image to the worker.
	s.succeeds("-t acme template create given --image " + reference)
	acme.run("actor create given --template given")
	equal(t, acme.post("given", "/do/read?arg=/opt/version"), "first")
	hub.byOperator.Store(0)
	acme.refused("template create bare --image "+reference, "refuses access", "--pull-secret")
	pullFails(acme, "run --image "+reference+"@"+digestOf(t, image), "refuses access", "--pull-secret")

	acme.refused("template create own --pull-secret hub --golden --image "+reference, `secret "acme/hub" does not exist`)
	s.do("acme.secret.create", `{"metadata":{"name":"hub"},"spec":{"value":"acme:s3cret"}}`)
	hub.outages.Store(2)
	acme.run("template prepare own")
	acme.run("actor create own --template own")
	if seen := acme.post("own", "/"); strings.Contains(seen, "s3cret") || acme.source("own") != "GOLDEN" {
		t.Fatalf("it started from %s, and has %s", acme.source("own"), seen)
	}
	acme.run("run --pull-secret hub --image " + reference + " -- /opt/bin/guest -exists version")
	acme.refused("secret delete hub --yes", "acme/own")
	equal(t, hub.byOperator.Load(), 0)

	large, err := mutate.AppendLayers(image, layerOf(t, "zeros", strings.Repeat("\x00", 32<<20)))
	must(t, err)
	s.do("_.tenant.update", `{"name":"acme","updateMask":"quotas","spec":{"quotas":{"imageBytes":"32Mi"}}}`)
	pullFails(acme, "run --pull-secret hub --image "+hub.push("team/large", large), "quota imageBytes is 32.0 MiB", "the admin can raise")

	kept := func() int {
		found, err := filepath.Glob(filepath.Join(w.DataDir, "*", "images", "tenants", "*", "*"))
		must(t, err)
		return len(found)
	}
	equal(t, kept(), 1)
	s.do("_.tenant.delete", `{"name":"acme","cascade":true,"wait":"80s"}`)
	await(t, "the tenant's images to go", func() bool { return kept() == 0 })
	if strings.Contains(s.Log()+string(s.get("/v1/changes?after=0")), "s3cret") {
		t.Fatal("the password is in a log")
	}
}

func TestALimitedWorkerGetsNoPullSecretOfAnotherTenant(t *testing.T) {
	gvisor, hub := runsc(t), newPullHub(t)
	s := serveWorkers(t)
	acme := s.user("acme")
	s.do("default.secret.create", `{"metadata":{"name":"hub"},"spec":{"value":"owner:s3cret"}}`)
	s.succeeds("template create shared --scope PUBLISHED --pull-secret hub --image " + hub.push("team/guest", guestImage(t, "first")))
	s.as(strings.TrimSpace(s.succeeds("token create w --worker w --tenants acme"))).worker("w", "--runsc", gvisor)
	acme.run("actor create a --template default/shared")
	acme.refused("actor resume a --wait 0", `its pull secret is of tenant "default"`)
	equal(t, acme.status("a").at("state"), "SUSPENDED")

	// It has fewer free slots, so only the secret speaks for it.
	s.as(strings.TrimSpace(s.succeeds("token create both --worker both --tenants acme,default"))).worker("both", "--runsc", gvisor, "--slots", "1")
	acme.run("actor resume a")
	equal(t, acme.status("a").at("worker"), "both")
}

func TestOnlyTrustReachesARegistryThatIsNotListed(t *testing.T) {
	hub := newPullHub(t)
	s := serveSandboxes(t, "--registry-auth", hub.operatorsFile())
	reference := hub.push("team/guest", guestImage(t, "first"))
	acme := s.user("acme")
	hub.requests.Store(0)
	acme.refused("template create own --image "+reference, "is not a public address", "--tenant-registries")
	pullFails(acme, "run --image "+reference, "is not a public address", "--tenant-registries")
	equal(t, hub.requests.Load(), 0)

	s.succeeds("tenant update acme --trusted")
	acme.run("template prepare own")
	acme.run("actor create own --template own")
	equal(t, acme.post("own", "/do/read?arg=/opt/version"), "first")
}

func TestATenantCannotPassItsImageOffAsTheAdmins(t *testing.T) {
	s := serveWorkers(t)
	acme := s.user("acme")
	set := func(image string) string {
		return fmt.Sprintf(`{"replicas":0,"template":{"spec":%s}}`, imageSpec(image, ""))
	}
	update := func(image string) string {
		s.as(acme.token).do("acme.replicaset.update", `{"name":"set","spec":`+set(image)+`}`)
		return s.get("/v1/tenants/acme/replicasets/set").at("spec.template.spec.sandbox.imageByTenant")
	}
	s.do("acme.replicaset.create", `{"metadata":{"name":"set"},"spec":`+set("127.0.0.1:1/given")+`}`)
	equal(t, update("127.0.0.1:1/given"), "")
	equal(t, update("127.0.0.1:1/own"), "true")
	equal(t, update("127.0.0.1:1/own"), "true")

	// The mark is no difference from a manifest.
	manifest := writeFile(t, "set.json", `{"kind":"ReplicaSet","metadata":{"name":"set"},"spec":`+set("127.0.0.1:1/own")+`}`)
	contains(t, acme.run("apply -f", manifest), "unchanged")
}

func TestALongOutageOfItsRegistryFailsNoActor(t *testing.T) {
	hub := newPullHub(t)
	s := serveSandboxes(t, "--tenant-registries", hub.addr, "--image-timeout", "5s")
	reference := hub.push("team/guest", guestImage(t, "first"))
	acme := s.user("acme")
	s.do("acme.secret.create", `{"metadata":{"name":"hub"},"spec":{"value":"acme:s3cret"}}`)
	hub.outages.Store(math.MaxInt32)
	acme.run("template create own --pull-secret hub --image " + reference)
	acme.run("actor create a --template own")
	acme.refused("actor resume a", "the registry is not available", "the next wake tries again")
	status := acme.status("a")
	equal(t, status.at("state")+status.at("crashes")+status.at("worker"), "SUSPENDED")

	hub.outages.Store(0)
	equal(t, acme.post("a", "/do/read?arg=/opt/version"), "first")
}
