package e2e_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/roost/roost/test/internal/harness"
)

// awaitAbsence returns once no actor would be placed on these workers of the old log.
func (s *server) awaitAbsence(isOld func(name string) bool) {
	s.t.Helper()
	for _, name := range s.get("/v1/workers").each("metadata.name") {
		await(s.t, name+" to be missed", func() bool {
			return !isOld(name) || s.get("/v1/workers/"+name).pick("status.state", "status.unreachable") != "ACTIVE "
		})
	}
}

func TestOneServerBecomesAClusterOnS3(t *testing.T) {
	single := serve(t)
	single.do("default.secret.create", `{"metadata":{"name":"key"},"spec":{"value":"sesame"}}`)
	single.actorOf("a", "", spec(`"env":[{"name":"KEY","secret":"key"}],`, program("guest")))
	equal(t, single.route("a", "/count"), ok("1"))
	single.reach("suspend", "a")
	file := single.backup()
	single.stop()

	bucket := startS3(t)
	c := newCluster(t, 3, slices.Concat(calm, bucket.Flags("cluster"), []string{"--archive-after", "1ms", "--archive-interval", "100ms"})...)
	for _, s := range c.all {
		s.Env = bucket.Env()
	}
	c.all[0].restore(file, bucket.Flags("cluster")...)
	c.start()
	writer, followers := c.roles()
	writer.awaitAbsence(func(name string) bool { return name == "local" })
	equal(t, followers[0].route("a", "/count"), ok("2"))
	contains(t, followers[1].route("a", "/").body.at("Env"), "KEY=sesame")
	followers[0].reach("suspend", "a")

	// One falls behind what the stream still has, and another starts empty.
	for i, s := range followers {
		s.stop()
		for j := range 5 {
			writer.do("default.actor.create", createBody(fmt.Sprint("b", i, "-", j), "a"))
		}
		writer.awaitArchived()
		if i == 1 {
			must(t, os.RemoveAll(s.DataDir))
		}
		s.start()
		// Not the positions: the server's own worker may join between the two reads.
		equal(t, s.get("/v1/actors").at("items"), writer.get("/v1/actors").at("items"))
		equal(t, s.events("a"), writer.events("a"))
	}

	// The next writer goes on archiving, and any server gives a backup.
	writer.stop()
	next, rest := c.roles()
	next.do("default.actor.create", createBody("c", "a"))
	next.awaitArchived()
	back := newServer(t)
	equal(t, back.restore(rest[0].backup()).at("missingSnapshots"), "[]")
	back.start()
	back.awaitAbsence(func(name string) bool { return name != "local" })
	contains(t, back.route("a", "/").body.at("Env"), "KEY=sesame")
	equal(t, back.route("a", "/count"), ok("3"))
}

func TestAFailoverFindsNoFaultThatWasThereBefore(t *testing.T) {
	t.Parallel()
	config, imported := writeFile(t, "boskos.yaml", "resources: [{type: p, names: [p1]}]"), writeFile(t, "import.json", `{"resources":[{"name":"p1","type":"p","state":"free"}]}`)
	c := newCluster(t, 3, append([]string{"--slots", "0", "--boskos-config", config, "--boskos-import", imported}, calm...)...)
	c.start()
	writer, followers := c.roles()
	s, file := followers[0], writer.backup()
	flags := s.Flags
	s.stop()

	// A follower refuses a store that only it has, with its data directory or an empty one.
	s.Flags = slices.Concat(flags, []string{"--snapshot-store", t.TempDir()})
	contains(t, s.refusal(), "does not say that it is this log's")
	must(t, os.RemoveAll(s.DataDir))
	contains(t, s.refusal(), "does not say that it is this log's")

	// The cluster's own backup, once restored, is another log.
	must(t, os.RemoveAll(s.DataDir))
	s.restore(file, s.Flags[len(flags):]...)
	contains(t, s.refusal(), "belong to different clusters")
	must(t, os.RemoveAll(s.DataDir))
	s.Flags = flags
	s.start()

	// A file that has gone bad stops no later writer.
	must(t, os.WriteFile(imported, []byte("{"), 0o600))
	writer, _ = c.roles()
	writer.stop()
	next, _ := c.roles()
	await(t, "the fault to be logged", func() bool { return strings.Contains(next.Log(), "the cluster goes on as it is") })
	equal(t, next.insist("default/pool/acquire", `{"name":"p","owner":"me"}`).at("item.status.owner"), "me")

	// A call that is tried once passes over a server that is down, though NATS is what the CLI has connected to.
	first := slices.Index(c.all, writer)
	env := []string{"ROOST_TOKEN=" + next.Token, "ROOST_HTTP_URL=" + c.URLs(first, harness.HTTPURL), "ROOST_NATS_URL=" + c.URLs(first, harness.NATSURL)}
	contains(t, next.run(env, "", program("roost"), "status").out, "WRITER", "FOLLOWER")
}
