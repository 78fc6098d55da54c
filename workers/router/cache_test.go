package router

import (
	"fmt"
	"testing"

	"github.com/roost/roost/commands/access"
	"github.com/roost/roost/projections"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
)

var someActor = kinds.Actor.Ref("acme", "a")

func holder(uid string) access.Caller {
	return access.ForToken(&v1.Token{Metadata: &v1.Metadata{Uid: uid}})
}

func running() (*v1.Actor, error) {
	return &v1.Actor{Status: &v1.ActorStatus{State: v1.Actor_RUNNING, Worker: "w"}}, nil
}

func TestARouteIsOnlyForThoseWhoWereAdmitted(t *testing.T) {
	callers := []access.Caller{{}, access.Admin(), holder("one"), holder("two")}
	for i, admitted := range callers {
		var r routeCache
		_, _ = r.fill(someActor, admitted, running)
		for j, caller := range callers {
			if j != i {
				_, _ = r.fill(someActor, caller, func() (*v1.Actor, error) { return nil, access.ErrUnknown })
			}
			if to, known := r.lookUp(someActor, caller); known != (i == j) || known && to.worker != "w" {
				t.Errorf("caller %d was admitted, and %d gets %+v, %t", i, j, to, known)
			}
		}
	}
}

func TestAnEventEndsARouteAlsoWhileItIsFilledIn(t *testing.T) {
	for _, c := range []struct {
		event projections.Applied
		stays bool
	}{
		{event: projections.Applied{Ref: someActor}},
		{event: projections.Applied{Ref: kinds.Token.Ref("", "t")}},
		{event: projections.Applied{Ref: kinds.Template.Ref("other", "t")}},
		{event: projections.Applied{Ref: kinds.Tenant.Ref("", "acme"), Deleted: true}},
		{event: projections.Applied{Ref: kinds.Actor.Ref("acme", "b")}, stays: true},
	} {
		var after, during routeCache
		_, _ = after.fill(someActor, holder("one"), running)
		after.observe(c.event)
		_, _ = during.fill(someActor, holder("one"), func() (*v1.Actor, error) {
			during.observe(c.event)
			return running()
		})
		for _, r := range []*routeCache{&after, &during} {
			if _, known := r.lookUp(someActor, holder("one")); known != c.stays {
				t.Errorf("after an event of %s the route is known: %t", c.event.Ref, known)
			}
		}
	}
}

func TestRoutesAreBounded(t *testing.T) {
	var r routeCache
	for i := range 2 * maxCallers {
		_, _ = r.fill(someActor, holder(fmt.Sprint(i)), running)
		_, _ = r.fill(kinds.Actor.Ref("nobody", fmt.Sprint(i)), holder(""), func() (*v1.Actor, error) { return nil, access.ErrUnknown })
	}
	if len(r.known) != 1 || len(r.known[someActor].callers) != maxCallers {
		t.Errorf("%d routes, and %d callers", len(r.known), len(r.known[someActor].callers))
	}
	for i := range maxRoutes + 10 {
		_, _ = r.fill(kinds.Actor.Ref("acme", fmt.Sprint(i)), holder(""), running)
	}
	if len(r.known) != maxRoutes {
		t.Errorf("%d routes", len(r.known))
	}
}
