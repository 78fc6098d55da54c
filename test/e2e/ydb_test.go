package e2e_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"

	"github.com/roost/roost/test/internal/harness"
	"github.com/roost/roost/test/internal/ydbmock"
)

func serveCluster(t *testing.T, cluster *ydbmock.Cluster, options ...grpc.ServerOption) *ydbmock.Cluster {
	t.Helper()
	must(t, cluster.Serve(options...))
	t.Cleanup(cluster.Stop)
	return cluster
}

// serveYDB has the provisioners ydb, and gone, at whose address nothing listens.
func serveYDB(t *testing.T, cluster *ydbmock.Cluster) *server {
	t.Helper()
	serveCluster(t, cluster)
	unused, err := harness.FreeAddr()
	must(t, err)
	config := fmt.Sprintf("provisioners:\n  ydb: {ydb: {endpoint: 'grpc://%s'}}\n  gone: {ydb: {endpoint: 'grpc://%s'}}\n", cluster.Addr, unused)
	return serve(t, "--provisioner-poll", "50ms", "--provisioners", writeFile(t, "provisioners.yaml", config))
}

// inventory reads "1 made: /Root/a RUNNING map[ssd:1]". It needs the cluster's lock.
func inventory(cluster *ydbmock.Cluster, path string) string {
	if database := cluster.Databases[path]; database != nil {
		return fmt.Sprint(cluster.Created, " made, ", database.State, " ", database.Units)
	}
	return fmt.Sprint(cluster.Created, " made, absent")
}

func expectInventory(t *testing.T, cluster *ydbmock.Cluster, path, want string) {
	t.Helper()
	var got string
	cluster.With(func() { got = inventory(cluster, path) })
	equal(t, got, want)
}

// trap lets a backend have the server killed at a step of an operation, once for each step.
type trap struct {
	steps  chan string
	sprung chan bool
	over   <-chan struct{}
}

func newTrap(t *testing.T) trap {
	return trap{steps: make(chan string), sprung: make(chan bool), over: t.Context().Done()}
}

// at reports whether the server was killed.
func (k trap) at(step string) (killed bool) {
	select {
	case k.steps <- step:
		select {
		case killed = <-k.sprung:
		case <-k.over:
		}
	case <-k.over:
	}
	return killed
}

// killAtEachStep sends a command for a tenant, and returns the steps at which the server died before its operation succeeded.
func (s *server) killAtEachStep(k trap, verb, body string) string {
	s.t.Helper()
	operation := "/v1/operations/" + s.do("_.tenant."+verb, body).at("tenant.status.operation")
	seen, poll := map[string]bool{}, time.Tick(5*time.Millisecond)
	var steps []string
	for giveUp := time.After(3 * harness.Timeout); ; {
		select {
		case step := <-k.steps:
			isNew := !seen[step]
			if isNew {
				equal(s.t, s.get(operation).at("status.state"), "RUNNING")
				seen[step], steps = true, append(steps, step)
				s.Kill()
			}
			if k.sprung <- isNew; isNew {
				s.start()
			}
		case <-poll:
			if status := s.get(operation).pick("status.state", "status.message"); !strings.HasPrefix(status, "RUNNING") {
				equal(s.t, status, "SUCCEEDED ")
				return strings.Join(steps, "\n")
			}
		case <-giveUp:
			s.t.Fatal("the operation never ended:", s.get(operation))
		}
	}
}

const (
	createInYDB = `{"metadata":{"name":"a"},"spec":{"provisioner":"ydb","resources":{"storageUnits":[{"unitKind":"ssd","count":1}]}}}`
	growInYDB   = `{"name":"a","updateMask":"resources","spec":{"resources":{"storageUnits":[{"unitKind":"ssd","count":3}]}}}`
)

func TestKillAtEveryStepOfAYDBOperation(t *testing.T) {
	k, cluster := newTrap(t), &ydbmock.Cluster{}
	cluster.Intercept = func(method string, _ bool) bool { return k.at(method + ": " + inventory(cluster, "/Root/a")) }
	s := serveYDB(t, cluster)
	contains(t, s.killAtEachStep(k, "create", createInYDB), "GetDatabaseStatus: 0 made", "CreateDatabase: 0 made", "CreateDatabase: 1 made, CREATING", "GetOperation: 1 made, RUNNING", "GetDatabaseStatus: 1 made, RUNNING")
	expectInventory(t, cluster, "/Root/a", "1 made, RUNNING map[ssd:1]")
	equal(t, s.tenantStatus("a").at("state"), "READY")
	contains(t, s.killAtEachStep(k, "update", growInYDB), "AlterDatabase: 1 made, RUNNING map[ssd:1]", "AlterDatabase: 1 made, RUNNING map[ssd:3]")
	expectInventory(t, cluster, "/Root/a", "1 made, RUNNING map[ssd:3]")
	contains(t, s.killAtEachStep(k, "delete", `{"name":"a"}`), "RemoveDatabase: 1 made, RUNNING", "RemoveDatabase: 1 made, REMOVING", "GetOperation: 1 made, absent")
	expectInventory(t, cluster, "/Root/a", "1 made, absent")
	equal(t, s.api(http.MethodGet, "/v1/tenants/a", "").status, http.StatusNotFound)
}

func TestYDBCommitsAndDropsItsReply(t *testing.T) {
	dropped := map[string]bool{"GetDatabaseStatus": true, "GetOperation": true}
	cluster := &ydbmock.Cluster{Slow: true, NoNodes: true, Intercept: func(method string, acted bool) (drop bool) {
		drop = acted && !dropped[method]
		dropped[method] = dropped[method] || drop
		return drop
	}}
	s := serveYDB(t, cluster)
	operation := s.do("_.tenant.create", createInYDB).at("tenant.status.operation")
	equal(t, s.awaitTenant("a", "message", "YDB is creating /Root/a").at("state"), "PROVISIONING")
	await(t, "a wait to show that, and run out", func() bool {
		return strings.HasPrefix(s.cli("operation", "wait", "--timeout=300ms", operation).err, "YDB is creating /Root/a\nroost: DEADLINE_EXCEEDED")
	})
	cluster.With(func() { cluster.Slow = false })
	equal(t, s.awaitTenant("a", "message", "waits for its nodes").at("state"), "PROVISIONING")
	cluster.With(func() { cluster.Databases["/Root/a"].State = ydbmock.Running })
	contains(t, s.succeeds("operation wait "+operation), "is SUCCEEDED")
	equal(t, s.get("/v1/operations/"+operation).pick("status.attempts", "status.handle"), "2 ydb://cmsrequest/1")
	contains(t, s.succeeds("tenant history a"), "TenantClaimed", "TenantWarned", "TenantProgressed")

	s.succeeds("tenant update a --units ssd=3")
	expectInventory(t, cluster, "/Root/a", "1 made, RUNNING map[ssd:3]")
	s.succeeds("tenant delete -y a")
	expectInventory(t, cluster, "/Root/a", "1 made, absent")
	cluster.With(func() {
		equal(t, dropped["CreateDatabase"] && dropped["AlterDatabase"] && dropped["RemoveDatabase"], true)
		cluster.NoNodes = false
	})
	s.succeeds("tenant create a --provisioner ydb --units hdd=1") // under a new key
	expectInventory(t, cluster, "/Root/a", "2 made, RUNNING map[hdd:1]")
}

func TestACorrectedSpecGoesOn(t *testing.T) {
	cluster := &ydbmock.Cluster{}
	s := serveYDB(t, cluster)
	s.refuses("tenant create a --provisioner ydb", "spec.resources.storageUnits: is required")
	s.succeeds("tenant create a --provisioner gone --shared --units tape=1 --wait 0")
	s.awaitTenant("a", "message", "connection refused")
	s.refuses("tenant update a --provisioner ydb", "FAILED", "BAD_REQUEST: the request failed: unsupported storage unit kind")
	cluster.With(func() { cluster.Broken = true })
	s.refuses("tenant update a --units ssd=2", "INTERNAL_ERROR", "its storage pool could not be made")
	cluster.With(func() { cluster.Broken = false })
	s.succeeds("operation retry " + s.tenantStatus("a").at("operation"))
	expectInventory(t, cluster, "/Root/a", "2 made, RUNNING map[ssd:2]")

	s.refuses("tenant update a --units ssd=1", "can only be added")
	s.refuses("tenant update a --path /Root/b", "spec.path: cannot be changed")
	s.refuses("tenant update a --units ssd=2,tape=1", "is READY with the units that it had", "only units of the kinds that it has")
	equal(t, s.tenantStatus("a").pick("state", "conditions.0.status", "conditions.0.reason"), "READY FALSE ChangeFailed")
	s.succeeds("tenant update a --units ssd=2")

	s.refuses("tenant create b --host a", `spec.provisioner: must be "ydb"`)
	s.refuses("tenant create b --host a --provisioner ydb --path /Root/a", `spec.path: "/Root/a" belongs to tenant "a"`)
	s.succeeds("tenant create b --host a --provisioner ydb")
	cluster.With(func() { equal(t, cluster.Databases["/Root/b"].Host, "/Root/a") })
	s.succeeds("tenant delete -y b --abandon")
	s.refuses("tenant delete -y a", "FAILED", "it has serverless tenants")
	cluster.With(func() { delete(cluster.Databases, "/Root/b") })
	s.succeeds("operation retry " + s.tenantStatus("a").at("operation"))
	expectInventory(t, cluster, "/Root/a", "3 made, absent")
}

func TestAnothersDatabaseIsNeverTakenOrRemoved(t *testing.T) {
	cluster := &ydbmock.Cluster{Full: true}
	s := serveYDB(t, cluster)
	// It appears while the tenant's own create has no outcome yet.
	operation := s.do("_.tenant.create", createInYDB).at("tenant.status.operation")
	s.awaitTenant("a", "message", "UNAVAILABLE")
	s.succeeds("operation cancel " + operation)
	s.refuses("operation retry --timeout 1ms "+operation, "the deadline passed", "the quota of tenants is used up")
	cluster.With(func() { cluster.Databases["/Root/a"] = &ydbmock.Database{State: ydbmock.Running} })
	s.succeeds("tenant delete -y a")

	s.refuses("tenant create a --provisioner ydb --units ssd=1", "a database at /Root/a that is not this tenant's")
	var calls int
	cluster.With(func() { calls = cluster.Calls })
	s.succeeds("tenant update a --skip-initialization")
	equal(t, s.tenantStatus("a").pick("state", "conditions.0.reason"), "READY Skipped")
	contains(t, string(s.get("/v1/tenants/a/history")), "initialization is skipped")
	s.succeeds("tenant delete -y a")
	cluster.With(func() { equal(t, cluster.Calls, calls) })
	expectInventory(t, cluster, "/Root/a", "0 made, RUNNING map[]")
}

func TestACancelledCreateIsTakenUpOrRemoved(t *testing.T) {
	cluster := &ydbmock.Cluster{Slow: true}
	s := serveYDB(t, cluster)
	operations := map[string]string{}
	for _, name := range []string{"a", "b"} {
		s.succeeds("tenant create --provisioner ydb --units ssd=1 --wait 0 " + name)
		operations[name] = s.awaitTenant(name, "message", "YDB is creating").at("operation")
		s.succeeds("operation cancel " + operations[name])
	}
	s.refuses("operation wait "+operations["a"], "is CANCELLED")
	s.refuses("tenant update a --path /Root/c", "its database may exist already")
	cluster.With(func() {
		cluster.Slow = false
		cluster.Finish()
	})
	s.succeeds("tenant update a --units ssd=2")
	expectInventory(t, cluster, "/Root/a", "2 made, RUNNING map[ssd:2]")
	s.refuses("operation retry "+operations["a"], "has taken the place of")
	s.succeeds("tenant delete -y b")
	expectInventory(t, cluster, "/Root/b", "2 made, absent")
}
