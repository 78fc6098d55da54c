package e2e_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/roost/roost/test/internal/harness"
)

func startS3(t *testing.T) *harness.MemoryS3 {
	t.Helper()
	bucket := &harness.MemoryS3{}
	must(t, bucket.Start(t.Context()))
	t.Cleanup(func() { must(t, bucket.Stop()) })
	return bucket
}

func newServerOn(t *testing.T, bucket harness.S3, prefix string, flags ...string) *server {
	t.Helper()
	s := newServer(t, slices.Concat(bucket.Flags(prefix), flags)...)
	s.Env = bucket.Env()
	return s
}

func (s *server) refusal() string { return fmt.Sprint(s.Start(s.t.Context())) }

func TestSnapshotsInS3(t *testing.T) {
	t.Parallel()
	exerciseBucket(t, startS3(t).S3)
}

func TestSnapshotsInSeaweedFS(t *testing.T) {
	t.Parallel()
	dir, err := os.MkdirTemp("", "weed") // short, for its sockets
	must(t, err)
	weed := &harness.Seaweed{}
	t.Cleanup(func() {
		weed.Stop()
		must(t, os.RemoveAll(dir))
	})
	if err = weed.Start(t.Context(), dir); errors.Is(err, harness.ErrNoSeaweed) && os.Getenv("REQUIRE_S3") == "" {
		t.Skip(err)
	}
	must(t, err)
	forger := newServerOn(t, weed.S3, "one")
	forger.Env = append(forger.Env, "AWS_SECRET_ACCESS_KEY=another")
	contains(t, forger.refusal(), "SignatureDoesNotMatch", "check the access key")
	exerciseBucket(t, weed.S3)
}

func exerciseBucket(t *testing.T, bucket harness.S3) {
	stranger := newServerOn(t, bucket, "one")
	stranger.Env = append(stranger.Env, "AWS_ACCESS_KEY_ID=NOBODY")
	contains(t, stranger.refusal(), "InvalidAccessKeyId", "check the access key")
	contains(t, newServerOn(t, bucket, "", "--snapshot-store", "s3://no-such-bucket").refusal(), "NoSuchBucket", "create the bucket")

	s := newServerOn(t, bucket, "one/deep", "--keep-snapshots", "1", "--cache-size", "1", "--worker-label", "name=local", "--sweep-interval", "200ms",
		"--archive-after", "10ms", "--archive-interval", "200ms")
	s.start()
	far := s.worker("far", "--cache-size", "1")
	stored := func(part string) int {
		keys, err := bucket.Keys(t.Context(), "one/deep/")
		must(t, err)
		return len(slices.DeleteFunc(keys, func(key string) bool { return !strings.Contains(key, part) }))
	}

	// It is uploaded in parts, and goes both ways between the embedded worker and another.
	s.actor("big", "", "sh", "-c", `[ -e big ] || head -c 17000000 /dev/urandom >big; exec "$0"`, program("guest"))
	for i, worker := range []string{"local", "far", "local"} {
		s.pin("big", worker)
		equal(t, s.route("big", "/count"), ok(fmt.Sprint(i+1)))
		equal(t, strings.Contains(string(s.route("big", "/").body), harness.S3SecretKey), false)
		s.reach("suspend", "big")
	}
	must(t, far.Stop())
	await(t, "one snapshot to be left", func() bool { return stored(".tar.zst") == 1 })
	equal(t, len(s.files("snapshots/*")), 0)

	s.do("_.tenant.create", `{"metadata":{"name":"brief"},"wait":"80s"}`)
	area := s.get("/v1/tenants/brief").at("metadata.uid")
	s.do("brief.template.create", `{"metadata":{"name":"t"},"spec":{"executable":`+spec("", program("guest"))+`}}`)
	s.do("brief.actor.create", createBody("a", "t"))
	s.do("brief.actor.resume", `{"name":"a","wait":"80s"}`)
	s.do("brief.actor.suspend", `{"name":"a","wait":"80s"}`)
	equal(t, stored(area) > 0, true)
	s.do("_.tenant.delete", `{"name":"brief","cascade":true,"wait":"80s"}`)
	await(t, "the tenant's area to go", func() bool { return stored(area) == 0 })

	// The commands on a stopped server find the bucket by themselves.
	s.awaitArchived()
	file := s.backup()
	s.stop()
	contains(t, s.run(bucket.Env(), "", program("roost"), "admin", "rebuild", "--data-dir", s.DataDir).out, "rebuilt the views")
	contains(t, newServerOn(t, bucket, "one/deep").refusal(), "belongs to another log")

	restored := newServerOn(t, bucket, "two", "--worker-label", "name=local")
	equal(t, restored.restore(file, bucket.Flags("two")...).at("missingSnapshots"), "[]")
	restored.start()
	equal(t, restored.route("big", "/count"), ok("4"))
	contains(t, restored.events("big"), "ActorCreated")
}

func TestAnOutageOfS3DelaysSuspendsAndLosesNothing(t *testing.T) {
	t.Parallel()
	bucket := startS3(t)
	s := newServerOn(t, bucket.S3, "", "--cache-size", "1", "--worker-label", "name=local", "--archive-after", "1ms", "--archive-interval", "100ms")
	s.start()
	s.worker("far", "--cache-size", "1")
	actors := []string{"local", "far"}
	for _, name := range actors {
		s.actor(name, "", program("guest"))
		s.pin(name, name)
		equal(t, s.route(name, "/count"), ok("1"))
	}
	s.awaitArchived()
	outage := func(verb, during, after string) {
		bucket.Down.Store(true)
		before := bucket.Refused.Load()
		for _, name := range actors {
			s.do("default.actor."+verb, `{"name":"`+name+`"}`)
		}
		s.awaitMetric("roost_log_archive_failing 1")
		await(t, "many tries", func() bool { return bucket.Refused.Load() > before+18 })
		equal(t, s.status("local").at("state")+" "+s.status("far").at("state"), during+" "+during)
		bucket.Down.Store(false)
		for _, name := range actors {
			s.awaitState(name, after)
		}
	}
	outage("suspend", "SUSPENDING", "SUSPENDED")
	outage("resume", "RESUMING", "RUNNING")
	for _, name := range actors {
		equal(t, s.route(name, "/count"), ok("2"))
		equal(t, strings.Contains(s.events(name), "ActorCrashed"), false)
		s.reach("suspend", name)
	}

	// A server that knows the bucket starts without it, and a new one does not.
	s.stop()
	bucket.Down.Store(true)
	s.start()
	contains(t, s.Log(), "starting without the snapshot store")
	equal(t, s.request("roost.query.default.template.history", `{"name":"local"}`).at("error.code"), "UNAVAILABLE")
	contains(t, newServerOn(t, bucket.S3, "new").refusal(), "is out of reach")
	bucket.Down.Store(false)
	equal(t, s.route("local", "/count"), ok("3"))
}

func TestAStoreServesOneLogOnly(t *testing.T) {
	t.Parallel()
	store := filepath.Join(t.TempDir(), "shared store")
	s := newServer(t, "--snapshot-store", store)
	s.start()
	s.actor("a", "", program("guest"))
	equal(t, s.route("a", "/count"), ok("1"))
	s.stop()

	other := newServer(t)
	other.start()
	other.stop()
	for _, flags := range [][]string{{"--snapshot-store", store}, {"--snapshot-store", store, "--adopt-store"}} {
		other.Flags = flags
		contains(t, other.refusal(), "belongs to another log")
		contains(t, newServer(t, flags...).refusal(), "belongs to another log")
	}
	contains(t, newServer(t, "--snapshot-store", filepath.Join(other.DataDir, "snapshots")).refusal(), "is not empty")
	contains(t, newServer(t, "--snapshot-store", "https://example.invalid/bucket").refusal(), "must be a directory or s3://bucket/prefix")

	// A flag that is forgotten, or a disk that is not mounted, is no empty store.
	s.Flags = nil
	contains(t, s.refusal(), "keeps its snapshots in "+store)
	s.Flags = []string{"--snapshot-store", t.TempDir()}
	contains(t, s.refusal(), "--adopt-store")
	must(t, os.Rename(store, store+" moved"))
	s.Flags = []string{"--snapshot-store", store + " moved", "--cache-size", "1"}
	s.start()
	equal(t, s.route("a", "/count"), ok("2"))

	other.Flags = []string{"--snapshot-store", store, "--adopt-store"}
	must(t, os.Rename(filepath.Join(other.DataDir, "snapshots"), store))
	other.start()
	other.stop()
	other.Flags = other.Flags[:2]
	other.start()
}

func TestAWakeThatOutlastsItsTimeoutInAnOutageOfS3CrashesNoActor(t *testing.T) {
	t.Parallel()
	bucket := startS3(t)
	s := newServerOn(t, bucket.S3, "", "--cache-size", "1", "--snapshot-timeout", "10s")
	s.start()
	s.actor("a", "", program("guest"))
	equal(t, s.route("a", "/count"), ok("1"))
	s.reach("suspend", "a")

	bucket.Down.Store(true)
	refusal := s.actorVerb("resume", "a")
	equal(t, refusal.at("error.code")+" "+s.status("a").at("state"), "RESOURCE_EXHAUSTED SUSPENDED")
	contains(t, refusal.at("error.message"), "the next wake tries again")
	bucket.Down.Store(false)
	equal(t, s.route("a", "/count"), ok("2"))
	equal(t, strings.Contains(s.events("a"), "ActorCrashed"), false)
}
