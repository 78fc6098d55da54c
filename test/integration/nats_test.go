package integration_test

import (
	"errors"
	"net"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	natsserver "github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"go.uber.org/zap"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/roost/roost/commands/access"
	"github.com/roost/roost/events"
	"github.com/roost/roost/events/memlog"
	"github.com/roost/roost/projections/relay"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
	"github.com/roost/roost/test/internal/harness"
)

// These tests are about NATS itself, so each starts a server.

func startNATS(t *testing.T) *natsserver.Server {
	t.Helper()
	options := &natsserver.Options{DontListen: true, NoSigs: true, JetStream: true, StoreDir: t.TempDir(), MaxPayload: 8 << 20}
	server, err := natsserver.NewServer(options)
	must(t, err)
	server.Start()
	t.Cleanup(func() {
		server.Shutdown()
		server.WaitForShutdown()
	})
	return server
}

func connect(t *testing.T, server nats.InProcessConnProvider) *nats.Conn {
	t.Helper()
	conn, err := nats.Connect("", nats.InProcessServer(server))
	must(t, err)
	t.Cleanup(conn.Close)
	return conn
}

func openLog(t *testing.T, server nats.InProcessConnProvider, timeout time.Duration) *events.Log {
	t.Helper()
	log, err := events.Open(t.Context(), events.Config{Conn: connect(t, server), HighWaterPath: filepath.Join(t.TempDir(), "mark"), Timeout: timeout})
	must(t, err)
	t.Cleanup(func() { must(t, log.Close()) })
	return log
}

// The other tests are worth something only if the log in memory behaves as the real one does.
func TestBothLogsKeepTheSameRules(t *testing.T) {
	for name, log := range map[string]commitLog{"NATS": openLog(t, startNATS(t), harness.Timeout), "memory": &memlog.Log{}} {
		t.Run(name, func(t *testing.T) { checkLogRules(t, log) })
	}
}

func checkLogRules(t *testing.T, log commitLog) {
	ctx := t.Context()
	seal := func(after events.Head, epoch uint64) events.Sealed {
		commit, err := events.Seal(after, &v1.Commit{LogId: "log", Epoch: epoch, Time: timestamppb.Now()})
		must(t, err)
		return commit
	}
	first := seal(events.Head{}, 1)
	second, rival := seal(first.Head(), 1), seal(first.Head(), 2)
	for _, commit := range []events.Sealed{first, second, second, first} {
		must(t, log.Append(ctx, commit))
	}
	if err := log.Append(ctx, rival); !errors.Is(err, events.ErrFenced) {
		t.Errorf("another commit for a filled sequence gave %v", err)
	}
	if end, err := log.End(ctx); end != 2 || err != nil {
		t.Errorf("the log ends at %d: %v", end, err)
	}
	for head, want := range map[events.Head]bool{{}: true, second.Head(): true, rival.Head(): false} {
		if held, err := log.Holds(ctx, head); held != want || err != nil {
			t.Errorf("whether it holds %+v is %t: %v", head, held, err)
		}
	}
	if got, err := log.Read(ctx, 2); err != nil || !proto.Equal(got.Commit, second.Commit) {
		t.Errorf("commit 2 is %v: %v", got, err)
	}
	if _, err := log.Read(ctx, 3); !errors.Is(err, events.ErrDamaged) {
		t.Errorf("a read past the end gave %v", err)
	}
	ignore := func(events.Sealed) error { return nil }
	if head, err := log.Replay(ctx, events.Head{}, 2, ignore); head != second.Head() || err != nil {
		t.Errorf("a replay ended at %+v: %v", head, err)
	}
	if _, err := log.Replay(ctx, seal(events.Head{}, 2).Head(), 2, ignore); !errors.Is(err, events.ErrDamaged) {
		t.Errorf("a replay from another log's head gave %v", err)
	}
}

func TestACommitWhoseAckIsLostAppliesOnce(t *testing.T) {
	link := &link{server: startNATS(t)}
	b := readyFixture(t, func(b *fixture) { b.log.commitLog = openLog(t, link, 2*time.Second) })
	before, release := b.store.Head(), link.hold()
	expect(t, b.request("acme.actor.create", "id", create("a"))(), "UNAVAILABLE")
	expect(t, b.request("acme.actor.create", "", create("b"))(), "UNAVAILABLE")
	release()
	b.expectAppliedOnce(t, before)
}

func TestCommandsOverNATSKeepTheirOrderAndIDs(t *testing.T) {
	conn := connect(t, startNATS(t))
	b := readyFixture(t)
	must(t, b.endpoint.ServeNATS(conn, access.Admin(), nil))
	publish := func(subject, id, body string) *nats.Subscription {
		inbox, err := conn.SubscribeSync(nats.NewInbox())
		must(t, err)
		header := nats.Header{subjects.HeaderCommandID: {id}}
		must(t, conn.PublishMsg(&nats.Msg{Subject: subjects.CommandRoot + subject, Reply: inbox.Subject, Data: []byte(body), Header: header}))
		return inbox
	}
	for inbox, code := range map[*nats.Subscription]string{
		publish("acme.actor.resume", "", `{"name":"a"}`): "NOT_FOUND",
		publish("acme.actor.create", "one", create("a")): "",
		publish("acme.actor.create", "one", create("a")): "",
		publish("acme.actor.create", "two", create("a")): "ALREADY_EXISTS",
		publish("acme.actor.resume", "", `{"name":"a"}`): "",
		publish("acme.actor", "", ""):                    "INVALID_ARGUMENT",
	} {
		reply, err := inbox.NextMsg(harness.Timeout)
		must(t, err)
		expect(t, string(reply.Data), code)
	}
}

// checkNewChangeStream wants a change stream that is made anew to start where the window does, in step with positions.
func (b *fixture) checkNewChangeStream(t *testing.T, window uint64) {
	t.Helper()
	conn, position := connect(t, startNATS(t)), b.store.Head().Position
	config := relay.Config{Store: b.store, Conn: conn, Keep: int64(position), Timeout: harness.Timeout, Logger: zap.NewNop()}
	changes, err := relay.Open(t.Context(), config)
	must(t, err)
	must(t, changes.Flush(t.Context()))
	js, err := jetstream.New(conn)
	must(t, err)
	stream, err := js.Stream(t.Context(), subjects.ChangeStream)
	must(t, err)
	if state := stream.CachedInfo().State; state.LastSeq != position || state.Msgs != window {
		t.Errorf("the stream is %+v at position %d", state, position)
	}
}

// link is a connection to NATS whose replies a test can hold up.
type link struct {
	server *natsserver.Server
	gate   atomic.Pointer[chan struct{}]
}

// hold delays all that the server sends until release. What the client sends still arrives.
func (l *link) hold() (release func()) {
	gate := make(chan struct{})
	l.gate.Store(&gate)
	return func() { close(gate) }
}

func (l *link) InProcessConn() (net.Conn, error) {
	conn, err := l.server.InProcessConn()
	return heldConn{conn, l}, err
}

type heldConn struct {
	net.Conn
	link *link
}

func (c heldConn) Read(buffer []byte) (int, error) {
	n, err := c.Conn.Read(buffer)
	if gate := c.link.gate.Load(); gate != nil {
		<-*gate
	}
	return n, err
}
