// Package spine_test runs the log, the views and the writer together in one
// process, on real NATS and Pebble. No controller runs: the tests send the
// workers' reports themselves, in any order.
package spine_test

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	natsserver "github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"
	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/commands"
	"github.com/roost/roost/commands/access"
	"github.com/roost/roost/commands/decide/actor"
	"github.com/roost/roost/commands/decide/executable"
	"github.com/roost/roost/commands/decide/pool"
	"github.com/roost/roost/commands/decide/tenant"
	"github.com/roost/roost/commands/registry"
	"github.com/roost/roost/events"
	"github.com/roost/roost/projections"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
	"github.com/roost/roost/test/internal/harness"
)

func TestMain(m *testing.M) {
	// The command line, which is parsed later, can ask for more.
	if err := flag.Set("rapid.checks", fmt.Sprint(harness.Sized(8, 20))); err != nil {
		panic(err)
	}
	m.Run()
}

// tester is what *testing.T and *rapid.T share.
type tester interface {
	Helper()
	Fatal(...any)
	Fatalf(string, ...any)
	Cleanup(func())
	Context() context.Context
}

func must(t tester, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type bed struct {
	t      tester
	dir    string
	nats   *natsserver.Server
	caller *nats.Conn
	// link carries the log's connection.
	link   *link
	log    *events.Log
	views  projections.Config
	config commands.Config

	store  *projections.Store
	writer *commands.Writer
	// ended gets what the writer's Run returned.
	ended chan error
	stop  func()
}

// newBed opens a log. Start runs views and a writer on it.
func newBed(t tester, logTimeout time.Duration) *bed {
	t.Helper()
	dir, err := os.MkdirTemp("", "roost-spine")
	must(t, err)
	b := &bed{t: t, dir: dir, stop: func() {}}
	b.nats, err = natsserver.NewServer(&natsserver.Options{DontListen: true, NoSigs: true, JetStream: true, StoreDir: dir, MaxPayload: 8 << 20})
	must(t, err)
	b.nats.Start()
	b.link = &link{server: b.nats}
	b.caller = b.connect()
	t.Cleanup(func() {
		b.stop()
		b.nats.Shutdown()
		b.nats.WaitForShutdown()
		must(t, os.RemoveAll(dir))
	})
	conn, err := nats.Connect("", nats.InProcessServer(b.link))
	must(t, err)
	t.Cleanup(conn.Close)
	b.log, err = events.Open(t.Context(), events.Config{Conn: conn, MarkPath: filepath.Join(dir, "mark"), Timeout: logTimeout})
	must(t, err)

	var dueAtOnce executable.Policy // no timer runs here, so a test says when time is up
	pools := pool.Policy{Grace: time.Hour, NeglectAfter: time.Hour, ConfigTenant: "acme", RouterDomain: "localhost:80"}
	tenants := tenant.Policy{OperationTimeout: time.Hour, UnitBytes: 100}
	actors := actor.Policy{KeepSnapshots: 2, CrashBackoff: time.Hour}
	all := registry.New(registry.Policies{Tenants: tenants, Actors: actors, Executables: dueAtOnce, Pools: pools, Seal: b.seal})
	b.views = projections.Config{Dir: filepath.Join(dir, "views"), Log: b.log, Folds: all.Folds(), Window: 1000, Logger: zap.NewNop()}
	b.config = commands.Config{Log: b.log, Registry: all, QueueLength: 1024, ReceiptTTL: time.Hour, TicketTTL: time.Hour, Patience: harness.Patience, Logger: zap.NewNop()}
	return b
}

// seal leaves a value in the clear, since the bed has no keys.
func (b *bed) seal(ref kinds.Ref, value string) (*v1.SealedValue, error) {
	sealed := &v1.SealedValue{Box: []byte(value)}
	return sealed, b.store.Read(func(s views.State) { sealed.TenantUid = s.Tenant(ref.Tenant).GetMetadata().GetUid() })
}

// readyBed has a tenant acme, a template t, and a worker w with one slot.
func readyBed(t tester, prepare ...func(*bed)) *bed {
	t.Helper()
	b := newBed(t, harness.Patience)
	for _, change := range prepare {
		change(b)
	}
	b.start()
	b.furnish()
	return b
}

func (b *bed) furnish() {
	b.t.Helper()
	must(b.t, b.send("", kinds.Tenant, subjects.Create, &v1.CreateTenantRequest{Metadata: &v1.Metadata{Name: "acme"}}))
	must(b.t, b.reportOperation("acme", &v1.ReportOperationRequest{}))
	must(b.t, b.send("acme", kinds.Template, subjects.Create, templateNamed("t")))
	must(b.t, b.register("w", 1))
}

func templateNamed(name string) *v1.CreateTemplateRequest {
	return &v1.CreateTemplateRequest{Metadata: &v1.Metadata{Name: name}, Spec: &v1.TemplateSpec{Executable: &v1.ExecutableSpec{ExecutablePath: "true"}}}
}

func (b *bed) connect() *nats.Conn {
	b.t.Helper()
	conn, err := nats.Connect("", nats.InProcessServer(b.nats))
	must(b.t, err)
	b.t.Cleanup(conn.Close)
	return conn
}

func (b *bed) start() {
	b.t.Helper()
	var err error
	b.store, err = projections.Open(b.t.Context(), b.views)
	must(b.t, err)
	must(b.t, b.store.CatchUp(b.t.Context()))
	b.config.Store, b.config.Metrics = b.store, prometheus.NewRegistry()
	b.writer, err = commands.NewWriter(b.t.Context(), b.config)
	must(b.t, err)
	b.writer.Opened()
	door := b.connect()
	must(b.t, commands.NewDoor(b.writer, harness.Patience).ServeNATS(door, access.Admin(), nil))
	must(b.t, door.Flush())

	ctx, cancel := context.WithCancel(context.WithoutCancel(b.t.Context()))
	ended := make(chan error, 1)
	b.ended = ended
	go func() {
		ended <- b.writer.Run(ctx)
		close(ended)
	}()
	b.stop = func() {
		b.stop = func() {}
		cancel()
		must(b.t, <-b.ended)
		_ = door.Flush() // the last replies; at cleanup it is closed already
		door.Close()
		must(b.t, b.store.Close())
	}
}

func (b *bed) send(tenant string, kind kinds.Kind, verb subjects.Verb, request proto.Message) error {
	return b.writer.As("test").Send(b.t.Context(), tenant, kind, verb, request)
}

func (b *bed) read(read func(views.State)) {
	b.t.Helper()
	must(b.t, b.store.Read(read))
}

func (b *bed) actor(name string) (actor *v1.Actor) {
	b.read(func(s views.State) { actor = s.Actor("acme", name) })
	return actor
}

func (b *bed) register(name string, slots uint32) error {
	return b.send("", kinds.Worker, subjects.Register, &v1.RegisterWorkerRequest{
		Metadata: &v1.Metadata{Name: name, Labels: map[string]string{"name": name}}, Spec: &v1.WorkerSpec{Slots: slots, MaxExecutables: 3 * slots},
	})
}

func (b *bed) reportWorker(name string, state v1.Worker_State) error {
	return b.send("", kinds.Worker, subjects.Report, &v1.ReportWorkerRequest{Name: name, State: state})
}

// reportOperation reports on the next attempt of a tenant's newest operation.
func (b *bed) reportOperation(tenant string, report *v1.ReportOperationRequest) error {
	report.Name = "none"
	b.read(func(s views.State) {
		if operation := s.Operation(s.Tenant(tenant).GetStatus().GetOperation()); operation != nil {
			report.Name, report.Attempt = operation.GetMetadata().GetName(), operation.GetStatus().GetAttempts()+1
		}
	})
	return b.send("", kinds.Operation, subjects.Report, report)
}

// onOperation sends a verb for the newest operation of a template or, without one, of a tenant.
func (b *bed) onOperation(verb, tenant, template string) string {
	var name string
	b.read(func(s views.State) {
		name = cmp.Or(s.Template(tenant, template).GetStatus().GetOperation(), s.Tenant(tenant).GetStatus().GetOperation(), "none")
	})
	return codeOf(b.knock("_.operation."+verb, "", `{"name":"`+name+`"}`)())
}

// report sends a worker's report on an actor, for an attempt that many before the current one.
// No failure in it is INTERNAL, which a waiting command would pass on and the random tests take for a bug.
func (b *bed) report(name, outcome string, behind uint64) error {
	current := b.actor(name)
	request := &v1.ReportActorRequest{Name: name, Uid: current.GetMetadata().GetUid(), Attempt: current.GetStatus().GetAttempt() - behind}
	switch outcome {
	case "started":
		request.Outcome = &v1.ReportActorRequest_Started{Started: &v1.ActorStarted{}}
	case "lossy":
		request.Outcome = &v1.ReportActorRequest_Started{Started: &v1.ActorStarted{DataLoss: "its memory is lost"}}
	case "crashed":
		request.Outcome = &v1.ReportActorRequest_Crashed{Crashed: &v1.ActorCrashed{Code: v1.Error_FAILED_PRECONDITION, Cause: v1.ActorCrashed_EXITED, Message: "it broke"}}
	case "uploaded":
		result := &v1.ReportActorRequest_Snapshotted{Snapshot: current.GetStatus().GetSalvageUpload().GetSnapshot(), Content: &v1.SnapshotContent{Digest: "d", SizeBytes: 60}}
		request.Attempt, request.Outcome = v1.SalvageAttempt, &v1.ReportActorRequest_Snapshotted_{Snapshotted: result}
	case "recovered":
		request.Outcome = &v1.ReportActorRequest_Stopped_{Stopped: &v1.ReportActorRequest_Stopped{Recovered: true, DataLoss: "it crashed"}}
	case "stopped", "killed":
		request.Outcome = &v1.ReportActorRequest_Stopped_{Stopped: &v1.ReportActorRequest_Stopped{Content: &v1.SnapshotContent{Digest: "d", SizeBytes: 60}, Killed: outcome == "killed"}}
	case "released":
		request.Outcome = &v1.ReportActorRequest_Released_{Released: &v1.ReportActorRequest_Released{}}
	case "idle", "dozing":
		request.Outcome = &v1.ReportActorRequest_Idle_{Idle: &v1.ReportActorRequest_Idle{Cause: v1.Sleep_IDLE, Pause: outcome == "dozing"}}
	case "paused":
		request.Outcome = &v1.ReportActorRequest_Paused{Paused: &v1.ActorPaused{}}
	case "snapshotted", "checkpointed", "unsnapshotted":
		result := &v1.ReportActorRequest_Snapshotted{Snapshot: current.GetStatus().GetPendingSnapshot(), Content: &v1.SnapshotContent{Digest: "d", SizeBytes: 60}}
		if outcome == "checkpointed" {
			result.Content.Scope = v1.SnapshotSpec_FULL
		}
		if request.Outcome = (&v1.ReportActorRequest_Snapshotted_{Snapshotted: result}); outcome == "unsnapshotted" {
			result.Content, result.Failure = nil, &v1.Error{Code: v1.Error_RESOURCE_EXHAUSTED, Message: "the disk is full"}
		}
	case "unsaved":
		request.Outcome = &v1.ReportActorRequest_Crashed{Crashed: &v1.ActorCrashed{Code: v1.Error_RESOURCE_EXHAUSTED, Cause: v1.ActorCrashed_SAVE_FAILED}}
	case "salvaged":
		request.Outcome = &v1.ReportActorRequest_Salvaged{Salvaged: &v1.Salvage{Worker: append(current.GetStatus().GetStrandedOn(), "")[0], Path: "p"}}
	}
	return b.send("acme", kinds.Actor, subjects.Report, request)
}

// knock sends a command through the NATS door, and returns a function that waits for its reply.
func (b *bed) knock(subject, id, body string) (reply func() string) {
	b.t.Helper()
	inbox, err := b.caller.SubscribeSync(nats.NewInbox())
	must(b.t, err)
	must(b.t, inbox.AutoUnsubscribe(1))
	must(b.t, b.caller.PublishMsg(&nats.Msg{
		Subject: subjects.CommandRoot + subject, Reply: inbox.Subject, Data: []byte(body), Header: nats.Header{subjects.HeaderCommandID: {id}},
	}))
	return func() string {
		b.t.Helper()
		message, err := inbox.NextMsg(harness.Patience)
		must(b.t, err)
		return string(message.Data)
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
