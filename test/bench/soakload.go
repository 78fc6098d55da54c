package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/fieldmaskpb"

	"github.com/roost/roost/commands/client"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/test/internal/harness"
)

const (
	soakCounters = 15
	// windowChanges is more than the views ever keep of the change window, while the relay keeps up.
	windowChanges = 70_000
)

var longWait = durationpb.New(harness.Timeout)

// mixedLoad gives all that it makes a new name and removes it again, so what is kept for a name shows as growth.
type mixedLoad struct {
	options
	server *harness.Server
	c      *client.Client
	chores []*chore
}

type chore struct {
	name  string
	every time.Duration
	do    func(ctx context.Context, turn int) error
	done  int
}

func errorOf(_ proto.Message, err error) error { return err }

func named(name string) *v1.Metadata { return &v1.Metadata{Name: name} }

func (l *mixedLoad) prepare(ctx context.Context) error {
	err := errors.Join(
		l.counters(ctx, l.c, "counter", soakCounters, nil),
		errorOf(l.c.CreatePool(ctx, "default", &v1.CreatePoolRequest{Metadata: named("gpus")})),
		errorOf(l.c.CreateItem(ctx, "default", &v1.CreateItemRequest{Metadata: named("gpu"), Spec: &v1.ItemSpec{Pool: "gpus"}})))
	if err != nil || l.soak < shortestJudged {
		return err
	}
	var burst errgroup.Group
	burst.SetLimit(64)
	for i := range windowChanges / 4 {
		burst.Go(func() error { return l.sleepingActor(ctx, -1-i) })
	}
	return burst.Wait()
}

func (l *mixedLoad) start(ctx context.Context, group *errgroup.Group, stop <-chan struct{}) {
	l.chores = []*chore{
		{name: "actors created, updated and deleted", every: 100 * time.Millisecond, do: l.sleepingActor},
		{name: "wakes, each with a pause or a suspend", every: 500 * time.Millisecond, do: l.wake},
		{name: "actors created, woken, suspended and deleted", every: time.Second, do: l.passingActor},
		{name: "executables run and left to expire", every: time.Second, do: l.executable},
		{name: "leases", every: 200 * time.Millisecond, do: l.lease},
		{name: "tenants with a token, a subscriber and a watch", every: time.Second, do: l.tenant},
		{name: "rounds of queries", every: 500 * time.Millisecond, do: l.queries},
	}
	for _, c := range l.chores {
		group.Go(func() error {
			for tick := time.Tick(c.every); ; {
				if err := c.do(ctx, c.done); err != nil {
					return fmt.Errorf("%s, turn %d: %w", c.name, c.done, err)
				}
				c.done++
				select {
				case <-stop:
					return nil
				case <-tick:
				}
			}
		})
	}
}

func (l *mixedLoad) print() {
	for _, c := range l.chores {
		fmt.Printf("%-52s %9d\n", c.name, c.done)
	}
}

func (l *mixedLoad) createActor(ctx context.Context, name string) error {
	return failure(l.c.CreateActor(ctx, "default", &v1.CreateActorRequest{Metadata: named(name), Spec: &v1.ActorSpec{Template: "counter"}}))
}

func (l *mixedLoad) deleteActor(ctx context.Context, name string) error {
	return failure(l.c.DeleteActor(ctx, "default", &v1.DeleteActorRequest{Name: name, Wait: longWait}))
}

func (l *mixedLoad) sleepingActor(ctx context.Context, turn int) error {
	name := fmt.Sprint("s", turn)
	return errors.Join(
		l.createActor(ctx, name),
		failure(l.c.UpdateActor(ctx, "default", &v1.UpdateActorRequest{
			Name: name, Metadata: &v1.Metadata{Labels: map[string]string{"turn": name}}, UpdateMask: &fieldmaskpb.FieldMask{Paths: []string{"metadata.labels"}},
		})),
		l.deleteActor(ctx, name))
}

func (l *mixedLoad) wake(ctx context.Context, turn int) error {
	name := fmt.Sprint("counter-", turn%soakCounters)
	if err := count(ctx, l.server.RouterURL, name, turn/soakCounters+1); err != nil {
		return err
	}
	if turn%2 == 0 {
		return failure(l.c.PauseActor(ctx, "default", &v1.PauseActorRequest{Name: name, Wait: longWait}))
	}
	return failure(l.c.SuspendActor(ctx, "default", &v1.SuspendActorRequest{Name: name, Wait: longWait}))
}

func (l *mixedLoad) passingActor(ctx context.Context, turn int) error {
	name := fmt.Sprint("p", turn)
	return errors.Join(
		l.createActor(ctx, name),
		count(ctx, l.server.RouterURL, name, 1),
		failure(l.c.SuspendActor(ctx, "default", &v1.SuspendActorRequest{Name: name, Wait: longWait})),
		l.deleteActor(ctx, name))
}

func (l *mixedLoad) executable(ctx context.Context, turn int) error {
	name := fmt.Sprint("e", turn)
	return errors.Join(
		run(ctx, l.c, name, greeter),
		errorOf(l.c.StopExecutable(ctx, "default", &v1.StopExecutableRequest{Name: name, Wait: longWait})))
}

func (l *mixedLoad) lease(ctx context.Context, turn int) error {
	leased, err := l.c.Acquire(ctx, "default", &v1.AcquirePoolRequest{Name: "gpus", Owner: fmt.Sprint("job", turn), Wait: longWait})
	if err != nil {
		return err
	}
	return errorOf(l.c.Release(ctx, "default", &v1.ReleaseItemRequest{Name: "gpu", Fence: leased.GetItem().GetStatus().GetFence(), Dest: v1.PhaseFree}))
}

// tenant makes one, sees a change of it both ways with its own token, and deletes it with what it holds.
func (l *mixedLoad) tenant(ctx context.Context, turn int) error {
	name := fmt.Sprint("t", turn)
	token, err := tenantWithToken(ctx, l.c, name)
	if err != nil {
		return err
	}
	conn, err := nats.Connect(l.server.NATSURL, nats.Token(token))
	if err != nil {
		return err
	}
	defer conn.Close()
	changes, err := conn.SubscribeSync("roost.changes." + name + ".actor.>")
	if err != nil {
		return err
	}
	watch, err := open(ctx, l.server.HTTPURL+"/v1/watch?kind=actor&tenant="+name, token)
	if err != nil {
		return err
	}
	defer func() { _ = watch.Close() }()
	if err := errors.Join(conn.Flush(), createTemplate(conn, name), send(conn, "roost.cmd."+name+".actor.create", `{"metadata":{"name":"a"},"spec":{"template":"t"}}`)); err != nil {
		return err
	}
	_, unheard := changes.NextMsg(harness.Timeout)
	_, unseen := io.CopyN(io.Discard, watch, 200) // more than its opening comment
	return errors.Join(unheard, unseen, errorOf(l.c.DeleteTenant(ctx, &v1.DeleteTenantRequest{Name: name, Cascade: true, Wait: longWait})))
}

func (l *mixedLoad) queries(ctx context.Context, turn int) (err error) {
	actor := fmt.Sprint("tenants/default/actors/counter-", turn%soakCounters)
	for _, path := range []string{actor, actor + "/history?last=3", "actors?pageSize=20", "console/census"} {
		_, failed := fetch(ctx, l.server.HTTPURL+"/v1/"+path, l.server.Token)
		err = errors.Join(err, failed)
	}
	return err
}

func createTemplate(conn *nats.Conn, tenant string) error {
	return send(conn, "roost.cmd."+tenant+".template.create", `{"metadata":{"name":"t"},"spec":{"executable":{"executablePath":"true"}}}`)
}

func tenantWithToken(ctx context.Context, c *client.Client, name string) (token string, _ error) {
	token, hash := client.NewToken()
	return token, errors.Join(
		errorOf(c.CreateTenant(ctx, &v1.CreateTenantRequest{Metadata: named(name), Spec: &v1.TenantSpec{Trusted: true}, Wait: longWait})),
		errorOf(c.CreateToken(ctx, &v1.CreateTokenRequest{Metadata: named(name), Spec: &v1.TokenSpec{Scope: v1.TokenSpec_WRITE, Tenant: name, Hash: hash}})))
}
