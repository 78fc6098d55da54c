package e2e_test

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/roost/roost/commands/client"
	"github.com/roost/roost/proto/apierr"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/test/internal/harness"
)

func (s *server) client(natsURL string) *client.Client {
	s.t.Helper()
	c, err := client.Connect(s.t.Context(), client.Config{NATSURL: natsURL, HTTPURL: s.HTTPURL, Token: s.Token, Timeout: harness.Timeout})
	must(s.t, err)
	s.t.Cleanup(c.Close)
	return c
}

func actorRequest(name string) *v1.CreateActorRequest {
	return &v1.CreateActorRequest{Metadata: &v1.Metadata{Name: name}, Spec: &v1.ActorSpec{Template: "t"}}
}

func TestTheGoClientRidesThroughAKill(t *testing.T) {
	s := serve(t)
	s.template("t", "", spec("", "true"))
	clients, start := []*client.Client{s.client(s.NATSURL), s.client("")}, uint64(s.get("/v1/tenants").number("position"))
	ctx, cancel := context.WithTimeout(t.Context(), harness.Timeout)
	defer cancel()

	const callers, each = 8, 60
	var (
		group errgroup.Group
		made  atomic.Int64
	)
	for caller := range callers {
		group.Go(func() error {
			for i := range each {
				// ALREADY_EXISTS here would be a retry that was applied twice.
				if _, err := clients[caller%2].CreateActor(ctx, "default", actorRequest(fmt.Sprintf("a%d-%d", caller, i))); err != nil {
					return err
				}
				made.Add(1)
			}
			return nil
		})
	}
	polling, err := client.Connect(ctx, client.Config{NATSURL: s.NATSURL, Token: s.Token, Timeout: harness.Timeout})
	must(t, err)
	defer polling.Close()
	for _, watcher := range []*client.Client{clients[0], polling} {
		group.Go(func() error {
			next := start + 1
			for change, err := range watcher.Watch(ctx, "default", &v1.ChangesRequest{After: &start}) {
				if err != nil || change.GetPosition() != next {
					return fmt.Errorf("at %d the watch gave %v: %w", next, change, err)
				}
				if next++; next > start+callers*each {
					break
				}
			}
			return nil
		})
	}
	await(t, "load", func() bool { return made.Load() > 50 })
	s.Kill()
	s.start()
	must(t, group.Wait())

	for _, c := range clients {
		listed := 0
		for page, err := range client.List[*v1.Actor](ctx, c, "", &v1.ListRequest{PageSize: 100}) {
			must(t, err)
			listed += len(page.Items)
		}
		equal(t, listed, callers*each)
	}
}

func TestTheGoClientsErrors(t *testing.T) {
	s := serve(t, "--start-timeout", "1h")
	s.template("t", "", spec("", "sleep", "600"))
	for _, c := range []*client.Client{s.client(s.NATSURL), s.client("")} {
		created, err := c.CreateActor(t.Context(), "default", actorRequest("a"), client.WithCommandID("once"))
		must(t, err)
		actor, err := client.Get[*v1.Actor](t.Context(), c, "default", "a")
		must(t, err)
		equal(t, actor.GetMetadata().GetUid(), created.GetActor().GetMetadata().GetUid())

		reply, err := c.ResumeActor(t.Context(), "default", &v1.ResumeActorRequest{Name: "a", Wait: durationpb.New(time.Millisecond)})
		equal(t, apierr.Code(err), v1.Error_DEADLINE_EXCEEDED)
		equal(t, reply.GetActor().GetStatus().GetState(), v1.Actor_RESUMING)

		_, err = client.Get[*v1.Tenant](t.Context(), c, "", "none")
		equal(t, apierr.Code(err), v1.Error_NOT_FOUND)
		_, err = client.Get[*v1.Tenant](t.Context(), c, "", "default/actors/a")
		equal(t, apierr.Code(err), v1.Error_INVALID_ARGUMENT)
		_, err = c.CreateActor(t.Context(), "default", actorRequest("Bad"))
		equal(t, apierr.From(err).GetFields()[0].GetPath(), "metadata.name")
	}
}
