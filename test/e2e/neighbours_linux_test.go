package e2e_test

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/google/go-containerregistry/pkg/v1/mutate"

	"github.com/roost/roost/test/internal/harness"
)

const neighbourSlots = 16

// in returns the user for a subtest.
func (u user) in(t *testing.T) user {
	u.s = &server{Server: u.s.Server, t: t, conn: u.s.conn}
	return u
}

// insist sends a request until it reaches the program. The tenant's own load may keep it from a slot.
func (u user) insist(actor, path string) (reply response) {
	u.s.t.Helper()
	await(u.s.t, actor+" to get a slot", func() bool {
		reply = u.route(actor, path)
		return reply.status != http.StatusServiceUnavailable
	})
	return reply
}

// crashBy repeats a request until the actor has crashed, since it may be preempted first.
func (u user) crashBy(actor, path string) (cause string) {
	u.s.t.Helper()
	await(u.s.t, actor+" to crash", func() bool {
		u.route(actor, path)
		history := u.s.get("/v1/tenants/" + u.tenant + "/actors/" + actor + "/history")
		if at := slices.Index(history.each("type"), "ActorCrashed"); at >= 0 {
			cause = history.each("event.cause")[at]
		}
		return cause != ""
	})
	return cause
}

func freeBytes(t *testing.T, path string) int64 {
	t.Helper()
	var stat syscall.Statfs_t
	must(t, syscall.Statfs(path, &stat))
	return int64(stat.Bavail) * stat.Bsize
}

// stallBodies keeps 64 requests open whose bodies never come, until ctx ends.
func stallBodies(ctx context.Context, routerURL string) {
	var callers sync.WaitGroup
	for i := range 64 {
		callers.Go(func() {
			for ctx.Err() == nil {
				conn, err := new(net.Dialer).DialContext(ctx, "tcp", harness.Addr(routerURL))
				if err != nil {
					return
				}
				keep := context.AfterFunc(ctx, func() { _ = conn.Close() })
				_, _ = fmt.Fprintf(conn, "POST /hang HTTP/1.1\r\nHost: g%d.greedy.localhost\r\nContent-Length: 10\r\n\r\n", i%neighbourSlots)
				_, _ = io.Copy(io.Discard, conn)
				keep()
				_ = conn.Close()
			}
		})
	}
	callers.Wait()
}

func TestAGreedyTenantHurtsOnlyItself(t *testing.T) {
	hub := newPullHub(t)
	s := newServer(t, "--runsc", runsc(t), "--slots", fmt.Sprint(neighbourSlots), "--router-stall-timeout", "5s", "--router-slot-wait", "60s",
		"--registry-auth", hub.operatorsFile(), "--tenant-registries", hub.addr)
	s.onDiskOf("1g")
	s.start()
	await(t, "the reserve", func() bool { return len(s.files("reserve")) == 1 })
	modest := s.user("modest")
	modest.work("work", "", "a")
	modest.addUpTo("a", 1)
	modest.run("actor suspend a")
	freeBefore := freeBytes(t, s.DataDir)

	greedy := s.user("greedy")
	s.succeeds("tenant update greedy --default-memory 256Mi --max-snapshot-bytes 100Mi --max-image-bytes 20Mi --max-log-bytes 10Mi --max-templates 20 --max-pools 20 --max-secrets 20")
	greedy.work("work", "", "large", "sleeper", "doomed")
	// The disk is a tmpfs, whose pages count as the writer's memory.
	greedy.work("roomy", "--memory 2Gi", "hog")
	s.do("greedy.template.create", `{"metadata":{"name":"guest"},"spec":{"access":"PUBLIC","executable":`+spec("", program("guest"))+`}}`)
	for i := range neighbourSlots {
		s.do("greedy.actor.create", createBody(fmt.Sprint("g", i), "guest"))
	}
	app := codeDir(t)
	must(t, os.CopyFS(app, os.DirFS("testdata/work")))
	s.succeeds("-t greedy template create mounted --sandbox --mount " + app + ":/app -- python3 /app/app.py")
	greedy.run("template create bad --sandbox --golden --wait 0 -- sh -c", "exit 3")
	image := guestImage(t, "first")
	swollen, err := mutate.AppendLayers(image, layerOf(t, "zeros", strings.Repeat("\x00", 128<<20)))
	must(t, err)
	s.do("greedy.secret.create", `{"metadata":{"name":"hub"},"spec":{"value":"greedy:s3cret"}}`)
	greedy.run("template create swollen --pull-secret hub --image " + hub.push("team/swollen", swollen))
	private := hub.push("team/private", image)

	abuses := map[string]func(t *testing.T, u user){
		"fills the disk": func(t *testing.T, u user) {
			equal(t, u.crashBy("hog", "/flood"), "DISK_LIMIT")
		},
		"takes memory": func(t *testing.T, u user) {
			equal(t, u.crashBy("large", "/grow?mib=600"), "MEMORY_LIMIT")
		},
		"stops reading large changes": func(t *testing.T, u user) {
			for range 20 {
				conn := boundsDial(t, s.NATSURL, `CONNECT {"verbose":false,"auth_token":"`+u.token+`"}`+"\r\nSUB roost.changes.greedy.> 1\r\nPING\r\n")
				for lines := bufio.NewScanner(conn); lines.Text() != "PONG"; {
					equal(t, lines.Scan(), true)
				}
			}
			u.s.boundsChurn(u.s.as(u.token), "greedy", 1380)
			contains(t, s.Log(), "a client that does not keep up was disconnected")
		},
		"pulls images": func(t *testing.T, u user) {
			pullFails(u, "run --image "+private, "refuses access")
			pullFails(u, "run --image "+harness.Addr(s.HTTPURL)+"/v1", "is not a public address")
			u.run("actor create swollen --template swollen")
			u.refused("actor resume swollen", "it needs at least")
			equal(t, hub.byOperator.Load(), 0)
			// Full logs refuse every further run, so they come last.
			u.run("run --sandbox --name loud -- head -c 31457280 /dev/zero")
			contains(t, u.try("run", "--sandbox", "--", "true").err, "quota logBytes")
		},
		"sleeps over its quota": func(t *testing.T, u user) {
			equal(t, u.insist("sleeper", "/grow?mib=32"), ok("32"))
			for count := range 4 {
				u.run("actor suspend sleeper")
				equal(t, u.insist("sleeper", "/add"), ok(fmt.Sprint(count+1)))
			}
		},
		"makes objects": func(t *testing.T, u user) {
			own := u.s.as(u.token)
			for kind, spec := range map[string]string{"template": `{"executable":{"executionType":"SANDBOX","executablePath":"true"}}`, "pool": `{}`, "secret": `{"value":"x"}`} {
				var last doc
				for i := range 1000 {
					last = own.request("roost.cmd.greedy."+kind+".create", fmt.Sprintf(`{"metadata":{"name":"n%d"},"spec":%s}`, i, spec))
				}
				contains(t, last.at("error.message"), "quota "+kind+"s: the limit is 20")
			}
		},
		"sets a cookie for all hosts": func(t *testing.T, u user) {
			await(t, "an answer", func() bool {
				reply, err := open(t.Context(), http.MethodPost, s.RouterURL+"/add", nil, "Roost-Actor", "greedy/doomed", "Roost-Token", u.token)
				must(t, err)
				must(t, reply.Body.Close())
				if reply.StatusCode != http.StatusServiceUnavailable {
					equal(t, reply.Header.Get("Set-Cookie"), "id=1")
				}
				return reply.StatusCode == http.StatusOK
			})
			u.run("actor suspend doomed")
			digest := u.s.get("/v1/tenants/greedy/snapshots/" + u.status("doomed").at("latestSnapshot")).at("spec.content.digest")
			u.run("actor delete doomed --force --yes")
			await(t, "its snapshot to leave the cache", func() bool { return len(u.s.files("worker/cache/*"+strings.TrimPrefix(digest, "sha256:")+"*")) == 0 })
		},
		"uses the admin's template, and a failed one": func(t *testing.T, u user) {
			u.run("actor create mounted --template mounted")
			var listed outcome
			await(t, "a slot", func() bool {
				listed = u.try("actor", "exec", "mounted", "--", "ls", "/app")
				return !strings.Contains(listed.err, "no slot is free")
			})
			equal(t, listed, outcome{out: "app.py\n"})
			await(t, "the template to fail", func() bool { return u.s.get("/v1/tenants/greedy/templates/bad").at("status.state") == "FAILED" })
			u.refused("actor create late --template bad", "is FAILED")
		},
	}
	// This worker has room, and must get nothing of the other tenant.
	s.as(strings.TrimSpace(s.succeeds("token create w --worker w --tenants greedy"))).worker("w", "--slots", "2")
	s.boundsGuests("plain", "a")

	ctx, done := context.WithCancel(t.Context())
	var abusers, others sync.WaitGroup
	others.Go(func() { stallBodies(ctx, s.RouterURL) })
	others.Go(func() {
		t.Run("other tenants work", func(t *testing.T) {
			u := modest.in(t)
			for round := 1; ctx.Err() == nil; round++ {
				equal(t, u.post("a", "/add"), fmt.Sprint(round+1))
				equal(t, u.s.boundsCount("plain/a"), ok(fmt.Sprint(round)))
				if u.s.boundsStatus("plain", "a").at("worker") == "w" {
					t.Fatal("the greedy tenant's worker has another's actor")
				}
				u.run("actor create b --template work")
				u.run("actor delete b --yes")
				u.run("actor suspend a")
			}
		})
	})
	for name, abuse := range abuses {
		abusers.Go(func() { t.Run(name, func(t *testing.T) { abuse(t, greedy.in(t)) }) })
	}
	abusers.Wait()
	freeAtWorst := freeBytes(t, s.DataDir)
	s.succeeds("token revoke greedy --yes")
	s.succeeds("tenant delete greedy --cascade --yes")
	done()
	others.Wait()

	// The change window and stream keep their sixteenth of the disk, and the log and the views what they are owed.
	const kept = 1<<30/16 + 32<<20
	defer func() {
		t.Logf("free: %d MiB before, %d at the delete, %d after", freeBefore>>20, freeAtWorst>>20, freeBytes(t, s.DataDir)>>20)
	}()
	s.peaksBelow(600)
	await(t, "the disk to be given back", func() bool { return freeBytes(t, s.DataDir) > freeBefore-kept })
	equal(t, strings.Contains(s.Log(), "the disk is low"), false)
	s.succeeds("admin verify")
}
