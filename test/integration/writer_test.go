package integration_test

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/roost/roost/commands/decision"
	"github.com/roost/roost/events"
	"github.com/roost/roost/projections/views"
	"github.com/roost/roost/proto/kinds"
	v1 "github.com/roost/roost/proto/roost/v1"
	"github.com/roost/roost/proto/subjects"
	"github.com/roost/roost/test/internal/harness"
)

func create(name string) string {
	return `{"metadata":{"name":"` + name + `"},"spec":{"template":"t"}}`
}

func expect(t *testing.T, reply, code string) {
	t.Helper()
	if got := codeOf(reply); got != code {
		t.Fatalf("got %s, want %q", reply, code)
	}
}

// stall returns once the writer waits for a commit's ack, so that what is sent next queues up.
func (b *fixture) stall() (release func()) {
	b.t.Helper()
	appended, released := make(chan struct{}), make(chan struct{})
	var hold appendHook = func() error {
		close(appended)
		<-released
		return nil
	}
	b.log.afterAppend.Store(&hold)
	b.request("acme.actor.create", "stall", create("stall"))
	<-appended
	release = sync.OnceFunc(func() { close(released) })
	b.t.Cleanup(release)
	return release
}

func TestABatchIsOneCommitAndDecidedInOrder(t *testing.T) {
	b := readyFixture(t)
	before, release := b.store.Head(), b.stall()
	first := b.request("acme.actor.create", "one", create("a"))
	retry := b.request("acme.actor.create", "one", create("a"))
	rival := b.request("acme.actor.create", "two", create("a"))
	misuse := b.request("acme.actor.create", "one", create("z"))
	takesSlot := b.request("acme.actor.resume", "", `{"name":"a"}`)
	findsNone := b.request("acme.actor.resume", "", `{"name":"stall"}`)
	release()
	if a, again := first(), retry(); codeOf(a) != "" || a != again {
		t.Errorf("the first reply is %s, and the retry's %s", a, again)
	}
	expect(t, rival(), "ALREADY_EXISTS")
	expect(t, misuse(), "INVALID_ARGUMENT Roost-Command-Id")
	expect(t, takesSlot(), "")
	expect(t, findsNone(), "RESOURCE_EXHAUSTED")
	if head := b.store.Head(); head.Sequence != before.Sequence+2 || head.Position != before.Position+4 {
		t.Errorf("the log went from %+v to %+v", before, head)
	}
}

func TestARetryEndsAsTheFirstTryDid(t *testing.T) {
	b := readyFixture(t)
	created := b.request("acme.actor.create", "c", create("a"))()
	resumed := b.request("acme.actor.resume", "r", `{"name":"a","wait":"1h"}`)
	b.request("acme.template.delete", "", `{"name":"none"}`)()
	must(t, b.report("a", "started", 0))
	first := resumed()
	if !strings.Contains(first, `"state":"RUNNING"`) || !strings.HasSuffix(first, `"resumed":true}`) {
		t.Fatal(first)
	}
	expect(t, b.request("acme.actor.delete", "", `{"name":"a","force":true}`)(), "")
	must(t, b.report("a", "released", 0))
	b.stop()
	b.start()

	position := b.store.Head().Position
	if again := b.request("acme.actor.resume", "r", `{"wait": "30s", "name": "a"}`)(); again != first {
		t.Errorf("got %s\nwant %s", again, first)
	}
	if again := b.request("acme.actor.create", "c", create("a"))(); again != created || b.store.Head().Position != position {
		t.Errorf("got %s\nwant %s", again, created)
	}
}

// A start takes the receipts into its filter some thousands at a time, one step for each commit.
func TestReceiptsHoldWhileAStartStillReadsThem(t *testing.T) {
	const rounds, each = 40, 256
	b := readyFixture(t, func(b *fixture) { b.config.QueueLength = each })
	again := func(n int) func() string {
		return b.request("acme.actor.create", fmt.Sprint(n), create(fmt.Sprint("a", n)))
	}
	var replies []string
	for range rounds {
		var open []func() string
		for range each {
			open = append(open, again(len(replies)+len(open)))
		}
		for _, reply := range open {
			replies = append(replies, reply())
		}
	}
	b.stop()
	b.start()
	for commit := range 3 {
		for _, n := range []int{len(replies) - 1, 0, len(replies) - each*4} {
			if reply := again(n)(); codeOf(reply) != "" || reply != replies[n] {
				t.Fatalf("after %d commits, a retry got %s\nwant %s", commit, reply, replies[n])
			}
		}
		expect(t, b.request("acme.actor.create", fmt.Sprint("new", commit), create(fmt.Sprint("b", commit)))(), "")
	}
}

func TestRefusalsAreDecidedAfresh(t *testing.T) {
	b := readyFixture(t)
	expect(t, b.request("acme.actor.suspend", "s", `{"name":"a"}`)(), "NOT_FOUND")
	expect(t, b.request("acme.actor.create", "", create("a"))(), "")
	expect(t, b.request("acme.actor.suspend", "s", `{"name":"a"}`)(), "")
	// It changed nothing, but it was accepted: its retry must not stop the actor now.
	expect(t, b.request("acme.actor.resume", "", `{"name":"a"}`)(), "")
	expect(t, b.request("acme.actor.suspend", "s", `{"name":"a"}`)(), "")
	if state := b.actor("a").GetStatus().GetState(); state != v1.Actor_RESUMING {
		t.Errorf("the actor is %s", state)
	}
}

func TestReceiptsExpire(t *testing.T) {
	b := readyFixture(t, func(b *fixture) { b.config.ReceiptTTL = 0 })
	expect(t, b.request("acme.actor.create", "id", create("a"))(), "")
	expect(t, b.request("acme.actor.create", "", create("b"))(), "")
	expect(t, b.request("acme.actor.create", "id", create("c"))(), "")
}

func TestAFullQueueRefusesAtOnce(t *testing.T) {
	b := readyFixture(t, func(b *fixture) { b.config.QueueLength = 2 })
	release := b.stall()
	var replies []func() string
	for i := range 3 {
		replies = append(replies, b.request("acme.actor.create", "", create(fmt.Sprint("a", i))))
	}
	expectOverloaded(t, replies[2]())
	release()
	expect(t, replies[0](), "")
	expect(t, replies[1](), "")
	if b.actor("a2") != nil {
		t.Error("the refused command was applied")
	}
}

func TestACommitInDoubtIsSentAgainAndAppliesOnce(t *testing.T) {
	b := readyFixture(t)
	before := b.store.Head()
	b.log.afterAppend.Store(new(appendHook(func() error { return events.ErrInDoubt })))
	expect(t, b.request("acme.actor.create", "id", create("a"))(), "UNAVAILABLE")
	b.expectAppliedOnce(t, before)
}

// expectAppliedOnce retries the create of actor a, whose commit was in doubt, and wants one commit and one event since before.
func (b *fixture) expectAppliedOnce(t *testing.T, before events.Head) {
	t.Helper()
	var reply string
	must(t, harness.Await("the commit to be confirmed", func() (bool, error) {
		reply = b.request("acme.actor.create", "id", create("a"))()
		return codeOf(reply) != "UNAVAILABLE", nil
	}))
	expect(t, reply, "")
	if end, err := b.log.End(t.Context()); err != nil || end != before.Sequence+1 || b.store.Head().Position != before.Position+1 {
		t.Errorf("the log went from commit %d to %d: %v", before.Sequence, end, err)
	}
}

func TestAWriterThatWasReplacedStops(t *testing.T) {
	b := readyFixture(t)
	b.appendAsAnother()
	expect(t, b.request("acme.actor.create", "", create("a"))(), "UNAVAILABLE")
	if err := <-b.ended; !errors.Is(err, events.ErrFenced) || b.actor("a") != nil {
		t.Errorf("the writer ended with %v", err)
	}
}

func TestEventsThatCannotBeAppliedFailOnlyTheirCommand(t *testing.T) {
	b := readyFixture(t, func(b *fixture) {
		broken := decision.Rules[*v1.GetRequest]{
			Decide: func(_ views.State, stamp decision.Stamp, _ *v1.GetRequest) (decision.Outcome, error) {
				return stamp.Record(&v1.ActorResumeRequested{}, &v1.ActorStarted{}), nil
			},
		}.Named("break")
		for i, kind := range b.config.Registry {
			if kind.Fold.Kind == kinds.Actor {
				b.config.Registry[i].Verbs = append(b.config.Registry[i].Verbs, broken)
			}
		}
	})
	release := b.stall()
	before := b.request("acme.actor.create", "a", create("a"))
	broken := b.request("acme.actor.break", "", `{"name":"a"}`)
	after := b.request("acme.actor.create", "b", create("b"))
	release()
	expect(t, before(), "")
	expect(t, broken(), "INTERNAL")
	expect(t, after(), "")
	if _, err := b.store.Verify(t.Context()); err != nil || b.actor("a").GetMetadata().GetVersion() != 1 {
		t.Errorf("the broken command left a trace: %v, %v", b.actor("a"), err)
	}
}

func TestOneDecisionIsBounded(t *testing.T) {
	b := readyFixture(t)
	request := templateNamed("large")
	request.Spec.Executable.Args = strings.Fields(strings.Repeat(strings.Repeat("x", 100_000)+" ", 6))
	err := b.send("acme", kinds.Template, subjects.Create, request)
	if err == nil || !strings.Contains(err.Error(), "INVALID_ARGUMENT: the command is too large") {
		t.Errorf("got %v", err)
	}
}
