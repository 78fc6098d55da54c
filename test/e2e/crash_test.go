package e2e_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/roost/roost/test/internal/harness"
)

// ledger is what clients have sent: each actor's reply, or "" if none came.
type ledger struct {
	mu      sync.Mutex
	replies map[string]doc
	acked   atomic.Int64
}

func createOnce(ctx context.Context, conn *nats.Conn, name string) doc {
	reply, err := conn.RequestMsgWithContext(ctx, &nats.Msg{
		Subject: "roost.cmd.default.actor.create", Data: []byte(createBody(name, "t")), Header: nats.Header{"Roost-Command-Id": {name}},
	})
	if err != nil {
		return ""
	}
	return doc(reply.Data)
}

// loadUntilKilled kills the server while 32 clients have commands in flight.
func (l *ledger) loadUntilKilled(s *server, round int) {
	ctx, cancel := context.WithTimeout(s.t.Context(), harness.Timeout)
	defer cancel()
	var clients sync.WaitGroup
	enough := l.acked.Load() + int64(300+137*round)
	for client := range 32 {
		clients.Go(func() {
			for i, reply := 0, doc("none yet"); reply != ""; i++ {
				name := fmt.Sprintf("r%d-c%d-%d", round, client, i)
				reply = createOnce(ctx, s.conn, name)
				l.mu.Lock()
				l.replies[name] = reply
				l.mu.Unlock()
				l.acked.Add(1)
			}
		})
	}
	await(s.t, "load", func() bool { return l.acked.Load() > enough })
	s.Kill()
	clients.Wait()
}

// follower collects changes by position.
type follower struct {
	mu      sync.Mutex
	changes map[int]doc
	last    int
	// disorder counts the changes that did not come right after the one before.
	disorder int
	faults   []string
}

func (f *follower) see(change doc) {
	f.mu.Lock()
	defer f.mu.Unlock()
	position := change.number("position")
	if earlier, repeated := f.changes[position]; position == 0 || repeated && earlier != change {
		f.faults = append(f.faults, fmt.Sprintf("%s came after %s", change, earlier))
	}
	if position != f.last+1 {
		f.disorder++
	}
	f.changes[position], f.last = change, position
}

func (f *follower) count() int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return len(f.changes)
}

func newFollower() *follower { return &follower{changes: map[int]doc{}} }

// mirror makes the durable consumer. What is unacknowledged at a crash comes again, after newer changes.
func (s *server) mirror() jetstream.Consumer {
	js, err := jetstream.New(s.conn)
	must(s.t, err)
	consumer, err := js.CreateConsumer(s.t.Context(), "ROOST_CHANGES", jetstream.ConsumerConfig{Durable: "mirror", AckWait: time.Second})
	must(s.t, err)
	return consumer
}

// follow keeps a watcher and the durable consumer going until the server or stop ends them.
func (s *server) follow(watcher, subscriber *follower) (stop func()) {
	js, err := jetstream.New(s.connect())
	must(s.t, err)
	consumer, err := js.Consumer(s.t.Context(), "ROOST_CHANGES", "mirror")
	must(s.t, err)
	consuming, err := consumer.Consume(func(message jetstream.Msg) {
		change := doc(message.Data())
		if metadata, err := message.Metadata(); err != nil || fmt.Sprint(metadata.Sequence.Stream) != change.at("position") {
			change = "a sequence that is not its position: " + change
		}
		subscriber.see(change)
		_ = message.Ack() // it comes again
	})
	must(s.t, err)
	var watching sync.WaitGroup
	watching.Go(func() {
		for _, change := range s.watch(fmt.Sprint("after=", watcher.count())) {
			watcher.see(change)
		}
	})
	return func() {
		consuming.Stop()
		watching.Wait()
	}
}

func TestKillUnderLoadLosesNothing(t *testing.T) {
	s := serve(t)
	s.template("t", "", spec("", "true"))
	s.mirror()
	sent := &ledger{replies: map[string]doc{}}
	watcher, subscriber := newFollower(), newFollower()
	for round := range *crashes {
		stop := s.follow(watcher, subscriber)
		sent.loadUntilKilled(s, round)
		stop()
		s.start()
	}
	stop := s.follow(watcher, subscriber)
	for name, reply := range sent.replies {
		if reply != "" {
			equal(t, s.request("roost.query.default.actor.get", `{"name":"`+name+`"}`), doc(reply.at("actor")))
		}
		retried := createOnce(t.Context(), s.conn, name)
		equal(t, retried.at("actor.metadata.version"), "1")
		if reply != "" {
			equal(t, retried, reply)
		}
	}
	const setUp = 6 // the worker, the default tenant with its operation, and the template
	end := setUp + len(sent.replies)
	equal(t, s.get("/v1/tenants").number("position"), end)

	await(t, "the followers", func() bool { return watcher.count() == end && subscriber.count() == end })
	s.stop()
	stop()
	equal(t, fmt.Sprint(watcher.faults, watcher.disorder, subscriber.faults), "[] 0 []")
	for i, change := range watcher.changes {
		equal(t, subscriber.changes[i], change)
	}
	equal(t, s.cli("admin", "verify").code, 0)
}

// A power cut can leave a consumer's record ahead of the change stream, which is not synced.
func TestALostTailOfTheChangeStreamIsFilledIn(t *testing.T) {
	s := serve(t)
	s.template("t", "", spec("", "true"))
	var end int
	for i := range 40 {
		end = s.do("default.actor.create", createBody(fmt.Sprint("a", i), "t")).number("position")
	}
	s.awaitMetric(fmt.Sprint("roost_change_stream_position ", end))
	// All are delivered, and none is acknowledged.
	batch, err := s.mirror().Fetch(end)
	must(t, err)
	for range end {
		<-batch.Messages()
	}
	s.stop()
	const store = "nats/jetstream/ADMIN/streams/ROOST_CHANGES/msgs/"
	block := s.files(store + "*.blk")[0]
	info, err := os.Stat(block)
	must(t, err)
	must(t, errors.Join(os.Truncate(block, info.Size()/2), os.Remove(s.files(store + "index.db")[0])))

	s.start()
	watcher, subscriber := newFollower(), newFollower()
	stop := s.follow(watcher, subscriber)
	await(t, "every change to come again", func() bool { return subscriber.count() == end })
	s.stop()
	stop()
	equal(t, fmt.Sprint(subscriber.faults), "[]")
}

func TestKillInsideEachTransition(t *testing.T) {
	s := serve(t, "--drain-timeout", "1h")
	gate, openGate := flagFile(t)
	s.actor("resuming", "", program("guest"), "-listen-after", gate)
	s.actor("suspending", "", program("guest"))
	s.actor("running", "", "sh", "-c", `"$0" & wait`, program("guest"))

	for round := range *crashes {
		count := ok(fmt.Sprint(round + 1))
		equal(t, s.route("running", "/count"), count)
		equal(t, s.route("suspending", "/count"), count)
		pids := []doc{s.route("running", "/pid").body, s.route("suspending", "/pid").body}
		s.openEcho("suspending")
		s.do("default.actor.suspend", `{"name":"suspending"}`)
		s.do("default.actor.resume", `{"name":"resuming"}`)

		s.Kill()
		s.start()
		equal(t, alive(pids[0]) || alive(pids[1]), false)
		contains(t, s.awaitState("running", "CRASHED").at("message"), "the worker stopped abruptly")
		s.awaitState("suspending", "SUSPENDED")
		equal(t, s.status("resuming").at("state"), "RESUMING")
		s.awaitMetric(`roost_worker_slots_used{worker="local"} 1`)
	}
	openGate()
	s.awaitState("resuming", "RUNNING")
	equal(t, s.route("running", "/count"), ok(fmt.Sprint(*crashes+1)))
}

func TestAShutdownFinishesRequestsAndSavesActors(t *testing.T) {
	s := serve(t, "--drain-timeout", "80s")
	s.actor("a", "", program("guest"))
	equal(t, s.route("a", "/count"), ok("1"))
	pid := s.route("a", "/pid").body
	echo, end := s.openEcho("a")

	stopped := make(chan error)
	go func() { stopped <- s.Stop() }()
	s.awaitState("a", "SUSPENDING")
	equal(t, s.fetch(http.MethodGet, s.HTTPURL+"/readyz", "").status, http.StatusServiceUnavailable)
	equal(t, s.actorVerb("resume", "a").at("error.code"), "UNAVAILABLE")
	equal(t, s.route("a", "/count").status, http.StatusServiceUnavailable)
	must(t, echo("in time"))
	end()
	must(t, <-stopped)
	equal(t, alive(pid), false)

	must(t, os.RemoveAll(filepath.Join(s.DataDir, "worker")))
	s.start()
	equal(t, s.route("a", "/count"), ok("2"))
}

func TestAClosedTerminalIsACleanShutdown(t *testing.T) {
	s := serve(t)
	s.actor("a", "", program("guest"))
	s.stop()
	logReader, logWriter, err := os.Pipe()
	must(t, err)
	server := exec.CommandContext(t.Context(), program("roost"), "serve", "--data-dir", s.DataDir,
		"--nats-addr", harness.Addr(s.NATSURL), "--http-addr", harness.Addr(s.HTTPURL), "--router-addr", harness.Addr(s.RouterURL))
	server.Env, server.Stderr = harness.Environment(), logWriter
	must(t, errors.Join(server.Start(), logWriter.Close(), logReader.Close()))
	await(t, "the server", func() bool { return s.route("a", "/count") == ok("1") })
	hangUp := syscall.SIGHUP
	if signal.Ignored(hangUp) { // the tests run under nohup, and so does the server
		hangUp = syscall.SIGTERM
	}
	must(t, errors.Join(server.Process.Signal(hangUp), server.Wait()))
	s.start()
	equal(t, s.status("a").at("state"), "SUSPENDED")
}

func TestAShutdownHasABound(t *testing.T) {
	s := serve(t, "--shutdown-timeout", "100ms", "--stop-grace-period", "1h")
	gate, openGate := flagFile(t)
	s.actor("a", "", program("guest"), "-exit-after", gate)
	pid := s.route("a", "/pid").body
	// The suspend is logged first. On a slow disk the shutdown's own might not be within its 100 ms,
	// and a program that is not being suspended gets all of its grace period.
	s.do("default.actor.suspend", `{"name":"a"}`)
	contains(t, fmt.Sprint(s.Stop())+s.Log(), "exit status 1", "1 actor not suspended in time")
	equal(t, alive(pid), false)
	openGate()
	s.start()
	s.awaitState("a", "SUSPENDED")
}
