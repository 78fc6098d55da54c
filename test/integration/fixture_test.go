// Package integration_test runs the log, the views and the writer together in one process. The log and
// Pebble's files are in memory, except in nats_test.go. No controller runs: the tests send the
// workers' reports themselves, in any order.
package integration_test

import (
	"context"
	"strings"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"
	"google.golang.org/protobuf/proto"

	"github.com/roost/roost/commands"
	"github.com/roost/roost/commands/access"
	"github.com/roost/roost/commands/api/command"
	"github.com/roost/roost/commands/api/respond"
	"github.com/roost/roost/commands/decide/actor"
	"github.com/roost/roost/commands/decide/executable"
	"github.com/roost/roost/commands/decide/pool"
	"github.com/roost/roost/commands/decide/tenant"
	"github.com/roost/roost/commands/registry"
	"github.com/roost/roost/events"
	"github.com/roost/roost/events/memlog"
	"github.com/roost/roost/projections"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
	"github.com/roost/roost/proto/sys/clock"
	"github.com/roost/roost/test/internal/harness"
)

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

// fixture is a test fixture: one server's log, views, writer and command endpoint.
type fixture struct {
	t      tester
	log    *tappedLog
	disk   *vfs.MemFS
	views  projections.Config
	config commands.Config
	// skipped is how far skip has moved the clock, in nanoseconds.
	skipped atomic.Int64

	// These are made anew at each start.
	store    *projections.Store
	writer   *commands.Writer
	endpoint *command.Service
	// ended gets what the writer's Run returned.
	ended chan error
	stop  func()
}

// readyFixture is running, and has a tenant acme, a template t, and a worker w with one slot.
func readyFixture(t tester, options ...func(*fixture)) *fixture {
	t.Helper()
	b := &fixture{t: t, log: &tappedLog{commitLog: &memlog.Log{}}, disk: vfs.NewCrashableMem(), stop: func() {}}
	all := registry.New(registry.Policies{
		Tenants:     tenant.Policy{OperationTimeout: time.Hour, UnitBytes: 100},
		Actors:      actor.Policy{KeepSnapshots: 2, CrashBackoff: time.Hour},
		Executables: executable.Policy{}, // every deadline is due at once, so a test says when time is up
		Pools:       pool.Policy{Grace: time.Hour, NeglectAfter: time.Hour, ConfigTenant: "acme", RouterDomain: "localhost:80"},
		Seal:        b.seal,
	})
	b.views = projections.Config{
		Dir: "/views", FS: b.disk, Log: b.log, Folds: all.Folds(), Window: 1000, Clock: clock.New(b.readClock), Logger: zap.NewNop(),
	}
	b.config = commands.Config{
		Log: b.log, Registry: all, QueueLength: 1024, ReceiptTTL: time.Hour, TicketTTL: time.Hour,
		ResendTimeout: harness.Timeout, Logger: zap.NewNop(),
	}
	for _, option := range options {
		option(b)
	}
	t.Cleanup(func() { b.stop() })
	b.start()
	must(t, b.send("", kinds.Tenant, subjects.Create, &v1.CreateTenantRequest{Metadata: &v1.Metadata{Name: "acme"}}))
	must(t, b.reportOperation("acme", &v1.ReportOperationRequest{}))
	must(t, b.send("acme", kinds.Template, subjects.Create, templateNamed("t")))
	must(t, b.register("w", 1))
	return b
}

func templateNamed(name string) *v1.CreateTemplateRequest {
	spec := &v1.TemplateSpec{Executable: &v1.ExecutableSpec{ExecutablePath: "true"}}
	return &v1.CreateTemplateRequest{Metadata: &v1.Metadata{Name: name}, Spec: spec}
}

// seal leaves a value in the clear, since the fixture has no keys.
func (b *fixture) seal(ref kinds.Ref, value string) (*v1.SealedValue, error) {
	var sealed *v1.SealedValue
	err := b.store.Read(func(s views.State) {
		if tenant := s.Tenant(ref.Tenant); tenant != nil {
			sealed = &v1.SealedValue{Box: []byte(value), TenantUid: tenant.GetMetadata().GetUid()}
		}
	})
	return sealed, err
}

func (b *fixture) readClock() clock.Reading {
	reading, skipped := clock.System(), time.Duration(b.skipped.Load())
	reading.Wall = reading.Wall.Add(skipped)
	reading.Uptime += skipped
	return reading
}

// skip moves log time forward, as if the test had slept.
func (b *fixture) skip(duration time.Duration) { b.skipped.Add(int64(max(0, duration))) }

func (b *fixture) start() {
	b.t.Helper()
	var err error
	b.store, err = projections.Open(b.t.Context(), b.views)
	must(b.t, err)
	must(b.t, b.store.CatchUp(b.t.Context()))
	b.config.Store, b.config.Metrics = b.store, prometheus.NewRegistry()
	b.writer, err = commands.NewWriter(b.t.Context(), b.config)
	must(b.t, err)
	b.writer.MarkReachable()
	b.endpoint = command.New(b.writer, harness.Timeout)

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
		must(b.t, b.store.Close())
	}
}

// crash stops the fixture, and leaves on its disk only what had been synced.
func (b *fixture) crash() {
	synced := b.disk.CrashClone(vfs.CrashCloneCfg{})
	b.stop()
	b.disk, b.views.FS = synced, synced
}

func (b *fixture) send(tenant string, kind kinds.Kind, verb subjects.Verb, request proto.Message) error {
	return b.writer.As("test").Send(b.t.Context(), tenant, kind, verb, request)
}

func (b *fixture) read(read func(views.State)) {
	b.t.Helper()
	must(b.t, b.store.Read(read))
}

// request sends a command in JSON as the admin, and returns a function that waits for its reply.
// The subject is TENANT.KIND.VERB. The command is in the writer's queue, or refused, when request returns.
func (b *fixture) request(subject, id, body string) (reply func() string) {
	return b.requestAs(access.Admin(), subject, id, body)
}

func (b *fixture) requestAs(caller access.Caller, subject, id, body string) (reply func() string) {
	replied := make(chan respond.Reply, 1)
	header := func(name string) string {
		if name == subjects.HeaderCommandID {
			return id
		}
		return ""
	}
	message := command.Message{Caller: caller, Words: strings.Split(subject, "."), Header: header, Body: []byte(body)}
	b.endpoint.Handle(message, func(reply respond.Reply) { replied <- reply })
	return func() string {
		b.t.Helper()
		select {
		case reply := <-replied:
			return string(reply.Body)
		case <-time.After(harness.Timeout):
			b.t.Fatalf("%s got no reply", subject)
			return ""
		}
	}
}

// do sends a command that must succeed.
func (b *fixture) do(subject, body string) {
	b.t.Helper()
	if reply := b.request(subject, "", body)(); codeOf(reply) != "" {
		b.t.Fatalf("%s %s: %s", subject, body, reply)
	}
}

// commitLog is what events.Log and memlog.Log share.
type commitLog interface {
	projections.Log
	commands.Log
}

// tappedLog lets a test count the reads of single commits, and step in between an append and its acknowledgement.
type tappedLog struct {
	commitLog
	reads       atomic.Int64
	afterAppend atomic.Pointer[appendHook]
}

// An appendHook is called once, when the next commit is stored. The writer gets its result.
type appendHook func() error

func (l *tappedLog) Read(ctx context.Context, sequence uint64) (events.Sealed, error) {
	l.reads.Add(1)
	return l.commitLog.Read(ctx, sequence)
}

func (l *tappedLog) Append(ctx context.Context, commit events.Sealed) error {
	if err := l.commitLog.Append(ctx, commit); err != nil {
		return err
	}
	if hook := l.afterAppend.Swap(nil); hook != nil {
		return (*hook)()
	}
	return nil
}
