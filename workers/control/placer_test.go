package control

import (
	"context"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/zap"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/roost/roost/commands"
	"github.com/roost/roost/commands/decide/tenant"
	"github.com/roost/roost/commands/registry"
	"github.com/roost/roost/events/memlog"
	"github.com/roost/roost/projections"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
	"github.com/roost/roost/proto/sys/clock"
	"github.com/roost/roost/workers/protocol/ingress"
)

func TestTheTenantWithFewerAwakeActorsGoesFirst(t *testing.T) {
	queue := queueOf("a1 a2 b1 b2 b3 b4 c1")
	inFairOrder(queue, func(tenant string) int { return map[string]int{"a": 2}[tenant] })
	var got []string
	for _, w := range queue {
		got = append(got, w.ref.Name)
	}
	if want := "b1 c1 b2 a1 b3 a2 b4"; strings.Join(got, " ") != want {
		t.Fatalf("got %v, want %s", got, want)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newEnv has real views and a real writer, both in memory.
func newEnv(t *testing.T) Env {
	t.Helper()
	log, all := &memlog.Log{}, registry.New(registry.Policies{Tenants: tenant.Policy{OperationTimeout: time.Hour}})
	store, err := projections.Open(t.Context(), projections.Config{
		Dir: "/views", FS: vfs.NewMem(), Log: log, Folds: all.Folds(), Window: 1000, Clock: clock.New(clock.System), Logger: zap.NewNop(),
	})
	must(t, err)
	must(t, store.CatchUp(t.Context()))
	writer, err := commands.NewWriter(t.Context(), commands.Config{
		Log: log, Store: store, Registry: all, QueueLength: 1024, ReceiptTTL: time.Hour, ResendTimeout: time.Minute,
		Logger: zap.NewNop(), Metrics: prometheus.NewRegistry(),
	})
	must(t, err)
	writer.MarkReachable()
	ended := make(chan error)
	go func() { ended <- writer.Run(t.Context()) }()
	t.Cleanup(func() {
		must(t, <-ended)
		must(t, store.Close())
	})
	return Env{Store: store, Sender: writer.As("system"), Logger: zap.NewNop()}
}

func receive(ctx context.Context, t *testing.T, names <-chan string) (name string) {
	t.Helper()
	select {
	case name = <-names:
	case <-ctx.Done():
		t.FailNow()
	}
	return name
}

func TestThePlacerServesTenantsInTurn(t *testing.T) {
	env := newEnv(t)
	send := func(tenant string, kind kinds.Kind, verb subjects.Verb, request proto.Message) {
		t.Helper()
		must(t, env.Sender.Send(t.Context(), tenant, kind, verb, request))
	}
	for tenant := range strings.FieldsSeq("a b c") {
		send("", kinds.Tenant, subjects.Create, &v1.CreateTenantRequest{Metadata: &v1.Metadata{Name: tenant}})
		var operation string
		must(t, env.Store.Read(func(s views.State) { operation = s.Tenant(tenant).GetStatus().GetOperation() }))
		send("", kinds.Operation, subjects.Report, &v1.ReportOperationRequest{Name: operation, Attempt: 1})
		spec := &v1.TemplateSpec{Executable: &v1.ExecutableSpec{ExecutablePath: "true"}}
		send(tenant, kinds.Template, subjects.Create, &v1.CreateTemplateRequest{Metadata: &v1.Metadata{Name: "t"}, Spec: spec})
	}
	// The first letter of a name is its tenant.
	names := strings.Fields("a1 a2 a3 a4 b1 b2 c1")
	queued, placed := make(chan string, len(names)), make(chan string, len(names))
	defer env.Store.Listen(func(event projections.Applied) {
		switch event.Event.(type) {
		case *v1.ActorResumeRequested:
			queued <- event.Ref.Name
		case *v1.ActorPlaced:
			placed <- event.Ref.Name
		}
	})()
	var background sync.WaitGroup
	defer background.Wait()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()

	// There is no worker yet, so the actors queue up in the order of names.
	for _, name := range names {
		create := &v1.CreateActorRequest{Metadata: &v1.Metadata{Name: name}, Spec: &v1.ActorSpec{Template: "t"}}
		send(name[:1], kinds.Actor, subjects.Create, create)
		background.Go(func() {
			// No worker ever starts the actor, so this waits until the test ends.
			resume := &v1.ResumeActorRequest{Name: name, Wait: durationpb.New(time.Minute)}
			err := env.Sender.Send(ctx, name[:1], kinds.Actor, subjects.Resume, resume)
			if ctx.Err() == nil {
				t.Errorf("the resume of %s ended with %v", name, err)
				cancel()
			}
		})
		receive(ctx, t, queued)
	}
	const slots = 5
	worker := &v1.RegisterWorkerRequest{Metadata: &v1.Metadata{Name: "w"}, Spec: &v1.WorkerSpec{Slots: slots}}
	send("", kinds.Worker, subjects.Register, worker)

	background.Go(func() {
		if err := env.RunPlacer(ctx, func(string) ingress.Ingress { return nil }); err != nil {
			t.Error(err)
		}
	})
	var order []string
	for range slots {
		order = append(order, receive(ctx, t, placed))
	}
	if got, want := strings.Join(order, " "), "a1 b1 c1 a2 b2"; got != want {
		t.Errorf("the slots went to %s, want %s", got, want)
	}
}
