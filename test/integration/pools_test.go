package integration_test

import (
	"cmp"
	"fmt"
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"
	"pgregory.net/rapid"

	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/codec"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
)

func (b *fixture) toPool(name string, verb subjects.Verb, request proto.Message) (*v1.PoolReply, error) {
	reply := &v1.PoolReply{}
	return reply, b.writer.As("test").Call(b.t.Context(), kinds.Pool.Ref("acme", name), verb, request, reply)
}

// fillPool gives pool p that many free items.
func (b *fixture) fillPool(count int) {
	b.t.Helper()
	request := &v1.SyncPoolRequest{Name: "p", Spec: &v1.PoolSpec{}}
	for i := range count {
		request.Listed = append(request.Listed, &v1.SyncPoolRequest_Listed{Name: fmt.Sprint("i", i)})
	}
	for more := true; more; {
		reply, err := b.toPool("p", subjects.Sync, request)
		must(b.t, err)
		more = reply.GetMore()
	}
}

// queueUp sends an acquire that waits, and returns once the writer has it in the queue.
func (b *fixture) queueUp(id, fields string) (reply func() string) {
	reply = b.request("acme.pool.acquire", id, `{"name":"p","wait":"80s",`+fields+`}`)
	b.request("acme.pool.delete", "", `{"name":"none"}`)() // commands are decided in order
	return reply
}

func (b *fixture) releaseItem(name string) {
	b.t.Helper()
	must(b.t, b.send("acme", kinds.Item, subjects.Release, &v1.ReleaseItemRequest{Name: name, Force: true, Dest: v1.PhaseFree}))
}

func leaseIn(t tester, reply string) *v1.PoolReply {
	t.Helper()
	parsed := &v1.PoolReply{}
	must(t, codec.UnmarshalReply([]byte(reply), parsed))
	return parsed
}

func TestWaitersAreServedInOrderInTheCommitThatFrees(t *testing.T) {
	b := readyFixture(t)
	b.fillPool(1)
	b.queueUp("", `"owner":"first"`)()
	second, retried := b.queueUp("x", `"owner":"second"`), b.queueUp("y", `"owner":"third"`)
	cancelled := b.queueUp("", `"owner":"cancelled","requestId":"c"`)
	last, retry := b.queueUp("", `"owner":"last"`), b.queueUp("y", `"owner":"third"`)

	refusal := leaseIn(t, b.request("acme.pool.acquire", "", `{"name":"p","owner":"late","wait":"1ms"}`)())
	if want := (&v1.PoolReply_Queue{Place: 5, Length: 5, Phases: map[string]uint32{"busy": 1}}); !proto.Equal(refusal.GetQueue(), want) {
		t.Fatalf("got %v, want %v", refusal, want)
	}
	b.request("acme.pool.cancel", "", `{"name":"p","requestId":"c"}`)()
	if code := codeOf(cancelled()); code != "CANCELLED" {
		t.Fatalf("a cancelled acquire got %s", code)
	}
	for _, turn := range []struct {
		owner   string
		replies []func() string
	}{{"second", []func() string{second}}, {"third", []func() string{retried, retry}}, {"last", []func() string{last}}} {
		before := b.store.Head()
		b.releaseItem("i0")
		for _, reply := range turn.replies {
			if got := leaseIn(t, reply()); got.GetItem().GetStatus().GetOwner() != turn.owner || got.GetPosition() != before.Position+2 {
				t.Fatalf("it is the turn of %s after position %d, but the reply is %v", turn.owner, before.Position, got)
			}
		}
		if commits := b.store.Head().Sequence - before.Sequence; commits != 1 {
			t.Fatalf("the release and the next lease took %d commits", commits)
		}
	}

	deleted, stopped := b.queueUp("", `"owner":"a"`), b.queueUp("", `"owner":"b"`)
	_, err := b.toPool("p", subjects.Sync, &v1.SyncPoolRequest{Name: "p"})
	must(t, err)
	if codes := codeOf(deleted()) + " " + codeOf(stopped()); codes != "FAILED_PRECONDITION FAILED_PRECONDITION" {
		t.Fatalf("those who waited for a pool that is being deleted got %s", codes)
	}
	b.fillPool(1)
	stopped = b.queueUp("", `"owner":"c"`)
	if b.stop(); codeOf(stopped()) != "UNAVAILABLE" {
		t.Fatal("a shutdown did not tell a waiter to retry")
	}
}

func TestAPoolGrowsForThoseWhoWaitOnceThereIsRoom(t *testing.T) {
	b := readyFixture(t)
	must(t, b.send("acme", kinds.Pool, subjects.Create, &v1.CreatePoolRequest{Metadata: &v1.Metadata{Name: "p"},
		Spec: &v1.PoolSpec{MaxCount: 1}}))
	first := leaseIn(t, b.request("acme.pool.acquire", "", `{"name":"p","owner":"a"}`)()).GetItem().GetMetadata().GetName()
	waiter := b.queueUp("", `"owner":"b"`)
	must(t, b.send("acme", kinds.Item, subjects.Release, &v1.ReleaseItemRequest{Name: first, Owner: "a", Dest: v1.PhaseTombstone}))
	_, err := b.toPool("p", subjects.Reconcile, &v1.ReconcilePoolRequest{Name: "p"})
	must(t, err)
	if got := leaseIn(t, waiter()).GetItem(); got.GetStatus().GetOwner() != "b" || got.GetMetadata().GetName() == first {
		t.Fatalf("the waiter got %v after %s was deleted", got, first)
	}
}

// The writer keeps the head of an ordered index in memory, in pieces. Whatever shares a commit, and however
// long the index, acquires must take the items that a plain read finds untouched for longest.
func TestTheOldestItemsGoFirst(t *testing.T) {
	checkRandom(t, 10, func(t *rapid.T) {
		b := readyFixture(t)
		b.fillPool(rapid.SampledFrom([]int{3, 128, 700}).Draw(t, "items"))
		var held []string
		for range 4 {
			free := b.freeByAge()
			taken, back := rapid.IntRange(0, min(len(free), 200)).Draw(t, "acquires"), rapid.IntRange(0, len(held)).Draw(t, "releases")
			b.exchange(t, held[:back], free[:taken])
			held = append(held[back:], free[:taken]...)
		}
		_, err := b.store.Verify(t.Context())
		must(t, err)
	})
}

// exchange releases the held items amid acquires, which must get the free ones in order.
func (b *fixture) exchange(t *rapid.T, held, free []string) {
	var releases, acquires []func() string
	for i := range max(len(held), len(free)) {
		if i < len(held) {
			releases = append(releases, b.request("acme.item.release", "", `{"name":"`+held[i]+`","owner":"o","dest":"free"}`))
		}
		if i < len(free) {
			acquires = append(acquires, b.request("acme.pool.acquire", "", `{"name":"p","owner":"o"}`))
		}
	}
	for i, reply := range acquires {
		if got := leaseIn(t, reply()).GetItem().GetMetadata().GetName(); got != free[i] {
			t.Fatalf("acquire %d got %q, want %q", i, got, free[i])
		}
	}
	for _, reply := range releases {
		if code := codeOf(reply()); code != "" {
			t.Fatalf("a release got %s", code)
		}
	}
}

func (b *fixture) freeByAge() (names []string) {
	b.read(func(s views.State) {
		touched := map[string]time.Time{}
		for _, ref := range s.ItemsNamed(kinds.Pool.Ref("acme", "p"), views.StaticItems) {
			if status := s.Item("acme", ref.Name).GetStatus(); !status.Leased() {
				names, touched[ref.Name] = append(names, ref.Name), status.GetTouchTime().AsTime()
			}
		}
		slices.SortStableFunc(names, func(x, y string) int { return touched[x].Compare(touched[y]) })
	})
	return names
}

// Random commands on a pool that is built from another, while its config changes. No decision may give
// events that a fold refuses, no part may stay leased without its parent, and a replay must agree.
func TestPartsFollowTheirParents(t *testing.T) {
	checkRandom(t, 50, func(t *rapid.T) {
		b := readyFixture(t)
		b.fillPool(4)
		for range 80 {
			if b.drawPoolStep(t)() == "INTERNAL" {
				t.Fatal("a decision gave events that its fold refuses")
			}
			var orphans []*v1.Item
			if b.read(func(s views.State) { orphans = orphansIn(s) }); len(orphans) > 0 {
				t.Fatalf("these have outlasted their pool, or the lease of their parent: %v", orphans)
			}
		}
		_, err := b.store.Verify(t.Context())
		must(t, err)
	})
}

func orphansIn(s views.State) []*v1.Item {
	return slices.DeleteFunc(itemsOf(s), func(item *v1.Item) bool {
		status := item.GetStatus()
		parent := s.Item("acme", status.GetParent()).GetStatus()
		return s.Pool("acme", item.GetSpec().GetPool()) != nil &&
			(status.GetParent() == "" || parent.Leased() && parent.GetFence() == status.GetFence())
	})
}

func itemsOf(s views.State) (items []*v1.Item) {
	for _, pool := range []string{"p", "q"} {
		for _, group := range []views.ItemGroup{views.StaticItems, views.DynamicItems} {
			for _, ref := range s.ItemsNamed(kinds.Pool.Ref("acme", pool), group) {
				items = append(items, s.Item("acme", ref.Name))
			}
		}
	}
	return items
}

func (b *fixture) drawPoolStep(t *rapid.T) step {
	var items []*v1.Item
	b.read(func(s views.State) { items = itemsOf(s) })
	// Dynamic names are random, so an order by age is the one that a seed repeats.
	slices.SortStableFunc(items, func(x, y *v1.Item) int { return cmp.Compare(y.GetStatus().GetFence(), x.GetStatus().GetFence()) })
	item := append(items, nil)[rapid.IntRange(0, len(items)).Draw(t, "item")]
	name, pool := cmp.Or(item.GetMetadata().GetName(), "i0"), rapid.SampledFrom([]string{"p", "q", "q"}).Draw(t, "pool")
	phase := rapid.SampledFrom([]string{"free", "free", "dirty", "toBeDeleted", "tombstone"}).Draw(t, "phase")
	spec := &v1.PoolSpec{}
	if count := rapid.Uint32Range(1, 2).Draw(t, "count"); pool == "q" {
		spec = &v1.PoolSpec{MinCount: count, MaxCount: count,
			Needs: map[string]uint32{"p": 2}, Builder: &v1.ChoreSpec{}, Cleaner: &v1.ChoreSpec{}}
	}
	steps := []struct {
		kind    kinds.Kind
		verb    subjects.Verb
		request proto.Message
	}{
		{kinds.Pool, subjects.Sync, &v1.SyncPoolRequest{Name: pool, Spec: spec}},
		{kinds.Pool, subjects.Reconcile, &v1.ReconcilePoolRequest{Name: pool}},
		{kinds.Pool, subjects.Tend, &v1.ReconcilePoolRequest{Name: "q"}},
		{kinds.Item, subjects.Report, &v1.ReportItemRequest{Name: name, Fence: item.GetStatus().GetFence()}},
		{kinds.Pool, subjects.Acquire, &v1.AcquirePoolRequest{Name: pool, Owner: "o"}},
		{kinds.Item, subjects.Release, &v1.ReleaseItemRequest{Name: name, Owner: "o", Dest: phase}},
		{kinds.Item, subjects.Report, &v1.ReportItemRequest{Name: name, Fence: item.GetStatus().GetFence(), Interrupted: true}},
		{kinds.Pool, subjects.Reset, &v1.ResetPoolRequest{Name: pool, Expire: durationpb.New(0), Dest: phase}},
		{kinds.Item, subjects.Delete, &v1.DeleteItemRequest{Name: name}},
		{kinds.Pool, subjects.Sync, &v1.SyncPoolRequest{Name: pool, Spec: spec,
			Listed: []*v1.SyncPoolRequest_Listed{{Name: name}, {Name: "other"}}}},
		{kinds.Pool, subjects.Sync, &v1.SyncPoolRequest{Name: pool, Spec: spec, Unlisted: []string{name}}},
		{kinds.Pool, subjects.Sync, &v1.SyncPoolRequest{Name: pool}},
		{kinds.Pool, subjects.Import, &v1.ImportPoolRequest{Name: pool, Type: pool,
			Records: []*v1.ImportPoolRequest_Record{{Name: name, Phase: phase, TouchTime: timestamppb.Now()}}}},
	}
	drawn := steps[rapid.IntRange(0, len(steps)-1).Draw(t, "step")]
	return func() string { return errorCode(b.send("acme", drawn.kind, drawn.verb, drawn.request)) }
}
